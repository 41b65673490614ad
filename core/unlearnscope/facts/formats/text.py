"""From bytes to text, in whichever encoding they were saved."""

import codecs
import io
import re
from itertools import islice

from charset_normalizer import from_bytes

from unlearnscope.errors import UserError

# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)
_SAMPLE_LINES = 500
_SAMPLE_BYTES = 1_000_000
# What other code pages look like when read as Windows-1252: a run of accents, or a symbol inside a word.
_NOT_WESTERN = re.compile(r"[^\0-\x7f]{4}|[a-z][^\0-\x7f\xa0ß-ÿšžœ’´–—…·][a-z]")


def decode(content: bytes, source: str, notes: list[str]) -> str:
    encoding = _evident_encoding(content)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        _refuse_binary(encoding is None and b"\0" in content, source)
        guess = None if encoding else _guess_encoding(content)
        try:
            text = content.decode(guess or encoding or "utf-8")
        except UnicodeDecodeError as last:
            line = content.count(b"\n", 0, last.start) + 1
            raise UserError(
                f"{source}, row {line}: the text is damaged or mixes encodings. Save the file as UTF-8."
            ) from None
        example = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", text[max(0, error.start - 20) :][:200])
        notes.append(
            f"{source} is not UTF-8 and was read as {guess}, which is a guess. "
            f"If {example[0] if example else 'a text'!r} looks wrong, save the file as UTF-8."
        )
    if (nul := text.find("\0")) >= 0:
        _refuse_binary(text.count("\0") > len(text) / 20, source)
        line = text.count("\n", 0, nul) + 1
        raise UserError(f"{source}, row {line} holds a NUL character. Delete it, or save the file as UTF-8.")
    # Files that were joined keep a byte-order mark each, and DOS tools end a file with Ctrl-Z.
    return unfence(text.replace("\ufeff", "").removesuffix("\x1a"))


def unfence(text: str) -> str:
    """Pasted text may be in a Markdown code fence. Its line stays, blank, to keep the row numbers."""
    opening = re.match(r"```\w*", text)
    return text[opening.end() :].rstrip().removesuffix("```") if opening else text


def _refuse_binary(is_binary: bool, source: str) -> None:
    if is_binary:
        raise UserError(
            f"{source} is not CSV, TSV, JSON, JSON Lines, Parquet or Excel. "
            "Unpack it if it is compressed, or save it in one of these formats."
        )


def _evident_encoding(content: bytes) -> str | None:
    for marks, encoding in _MARKS:
        if content.startswith(marks):
            return encoding
    if re.match(rb"(?:[^\0]\0){4}", content):
        return "utf-16-le"
    if re.match(rb"(?:\0[^\0]){4}", content):
        return "utf-16-be"
    return None


def _guess_encoding(content: bytes) -> str | None:
    """None if the content is damaged UTF-8, which any code page would turn into nonsense."""
    telling_lines = (line for line in io.BytesIO(content) if not line.isascii())
    sample = b"".join(islice(telling_lines, _SAMPLE_LINES))[:_SAMPLE_BYTES]
    as_utf8 = sample.decode(errors="replace")
    invalid = as_utf8.count("\ufffd")
    valid = len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8))
    if 2 * valid >= invalid:
        return None
    # Statistics cannot tell the Latin code pages apart by a few accents, so the commonest goes first.
    western = sample.decode("cp1252", errors="replace")
    if "\ufffd" not in western and not _NOT_WESTERN.search(western):
        return "cp1252"
    best = from_bytes(sample).best()
    return best.encoding if best else None
