"""From bytes to text, in whichever encoding they were saved."""

import codecs
import re
from itertools import islice

import chardet

from unlearnscope.errors import UserError


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise UserError(
            f"--encoding: {encoding!r} is no text encoding. Name one such as utf-8, cp1250 or shift_jis."
        ) from None


def decode(content: bytes, source: str, notes: list[str], given: str | None = None) -> str:
    if given:
        _check_encoding(given)
    detected = chardet.detect(content, max_bytes=len(content) + 1, prefer_superset=True)["encoding"]
    # chardet names no encoding for a text with control characters, as it names none for an image.
    encoding = codecs.lookup(given or detected or "utf-8").name
    if not given and not encoding.startswith("utf") and _is_mostly_utf8(content):
        encoding = "utf-8"  # and so refused: for one stray byte, a code page would garble every accent
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        _refuse_binary(not given and not detected, source)
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UserError(
            f"{source}, row {line}: the text is damaged{'' if given else ' or mixes encodings'}, "
            f"or is not {given or encoding}. "
            "Name its encoding with --encoding, or save the file as UTF-8."
        ) from None
    # Nearly any bytes decode in a code page, so a file that is plainly Unicode would turn into nonsense.
    evident = "ascii" if content.isascii() and not content.count(0) else (detected or "").lower()
    is_wide = encoding.startswith(("utf-16", "utf-32"))
    if given and evident.startswith(("utf", "ascii") if is_wide else "utf") and evident[:5] != encoding[:5]:
        raise UserError(
            f"{source} is {evident.removesuffix('-sig')}, not {given}. "
            "Leave out --encoding, or save all the files in one encoding."
        )
    if (nul := text.find("\0")) >= 0:
        _refuse_binary(nul < 8 or text.count("\0") > len(text) / 20, source)
        line = text.count("\n", 0, nul) + 1
        raise UserError(f"{source}, row {line} holds a NUL character. Delete it, or save the file as UTF-8.")
    if not given and not encoding.startswith("utf") and not text.isascii():
        words = islice(re.finditer(r"[A-Za-z]{0,20}+[^\0-\x7f][\w\x80-\xff]{0,20}", text), 4)
        notes.append(
            f"{source} is not UTF-8 and was read as {encoding}, which is a guess. "
            f"If {', '.join(repr(word[0]) for word in words)} looks wrong, "
            "name the encoding with --encoding, or save the file as UTF-8."
        )
    # Files that were joined keep a byte-order mark each, and DOS tools end a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _is_mostly_utf8(content: bytes) -> bool:
    text = content.decode(errors="replace")
    invalid = text.count("\ufffd")
    return 0 < 2 * invalid <= len(text) - len(text.encode("ascii", "ignore"))


def _refuse_binary(is_binary: bool, source: str) -> None:
    if is_binary:
        raise UserError(
            f"{source} is not text. Unpack it if it is compressed, or give it the suffix of its format, "
            "such as .xlsx or .parquet. If it is text, name its encoding with --encoding."
        )
