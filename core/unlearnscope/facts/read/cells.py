"""A cell of any format as the text, the list or the chat that was typed into it."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits

_BROKEN_CHARACTER = re.compile("[\ud800-\udfff\0]")
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_NUMBER = r"-?\d++(?:\.\d*+)?+(?=[\s,\])])"
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|{_NUMBER})[\s,]*+)*+\]|\((?:{_QUOTED}[\s,]*+)++\)")
# Persian, Indic scripts and emoji are spelled with these, and Thai and Khmer may part words by U+200B.
_JOINERS = "\u200c\u200d\u034f\u180b-\u180f\ufe00-\ufe0f\U000e0020-\U000e007f\U000e0100-\U000e01ef"
_MARKS = "\xad\u061c\u115f\u1160\u200e\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164\ufeff\uffa0\ufff9-\ufffb"
INVISIBLE = re.compile(f"[\u200b{_JOINERS}{_MARKS}\x01-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")
_STRAY = re.compile(
    f"[{_MARKS}]|(?<![\u0e00-\u109f\u1780-\u17ff])\u200b+"
    f"|(?:^|(?<=[\0-\xa8\xaf-\u058f]))[{_JOINERS}]++(?!\u20e3)"
)
_SPEAKERS = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function", "functioncall", "toolcall", "observation", "ipython"), "tool"),
}
_SPEAKER_KEYS = ("role", "from", "speaker")
_TEXT_KEYS = ("content", "value", "text", "parts")


class Integer(str):
    """A whole number of JSON, as it was written."""

    __slots__ = ()


class Shown(str):
    """A number or a date as its spreadsheet's cell shows it."""

    stored: str

    def __new__(cls, shown: str, stored: str) -> "Shown":
        text = super().__new__(cls, shown)
        text.stored = stored
        return text


def cell_text(cell: object) -> str:
    """Errors name "this cell"; the caller knows where it is."""
    text = cell if isinstance(cell, str) else _spell(cell)
    limits.TEXT.check(len(text), "this cell")
    if not text.isprintable():
        if _BROKEN_CHARACTER.search(text):
            raise UserError("this cell holds a broken character. Type the text again.")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        text = _NO_BREAK_SPACE.sub(" ", text)
    if not text.isascii() and INVISIBLE.search(text):
        text = _STRAY.sub("", text)
    # No-break spaces, and accents stored apart from their letters, look alike but are tokenised differently.
    return unicodedata.normalize("NFC", text).strip()


def cell_texts(cell: object, *, keep_empty: bool = False) -> tuple[str, ...]:
    """A cell that holds a list, a list printed as text, or one text."""
    if not isinstance(cell, list):
        cell = _parse_list(cell_text(cell))
    return tuple(text for item in cell if (text := cell_text(item)) or keep_empty)


def several_texts(cell: object, *, may_be_typed: bool = False) -> tuple[str, ...]:
    """Of a cell that mostly holds one text. A typed list needs two quoted items: [1, 2] may be a value."""
    is_typed = may_be_typed and isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell)
    is_list = isinstance(cell, list) or (is_typed and len(re.findall(_QUOTED, str(cell))) > 1)
    return cell_texts(cell if is_list else [cell])


def keyword(text: str) -> str:
    """A heading or a role, without case, character width, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def is_blank(cell: object) -> bool:
    return cell is None or (
        isinstance(cell, str) and not (cell if cell.isascii() else INVISIBLE.sub("", cell)).strip()
    )


def most(flags: list[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _spell(cell: object) -> str:
    match cell:
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():
            # Spreadsheets store every number as a float, with 15 digits that count.
            return "" if math.isnan(cell) else str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
        case datetime.datetime() if cell.time() == datetime.time():
            return cell.date().isoformat()
        case bytes():
            return cell.decode(errors="surrogateescape")
        case list() | dict():
            raise UserError("this cell holds a list or an object. Put one text in it, and one fact in a row.")
    return str(cell)


def _parse_list(text: str) -> list[str]:
    if not _PRINTED_LIST.fullmatch(text):
        is_typed_list = re.fullmatch(r"""\[[^][,"]++(?:,[^][,"]++)++\]""", text)  # [Graz, Linz]
        return text[1:-1].split(",") if is_typed_list else [text] if text else []
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except ValueError:
        pass
    # Item by item, because NumPy prints no commas and Python would join such neighbours into one.
    try:
        with warnings.catch_warnings(action="ignore"):
            return [
                ast.literal_eval(item) if item[0] in "'\"" else item
                for item in re.findall(f"{_QUOTED}|{_NUMBER}", text)
            ]
    except (SyntaxError, ValueError):
        raise UserError('this cell holds a broken list. Write it as ["one", "two"].') from None


def is_chat(cell: object) -> bool:
    return isinstance(cell, list) and bool(cell) and _speaker(cell[0]) is not None


def chat_texts(cell: object) -> tuple[tuple[str, ...], bool]:
    """The system prompt, then each question followed by its answer; and whether any turn was left out."""
    if is_blank(cell):
        return (), False
    turns = _parsed(cell_text(cell)) if isinstance(cell, str) else cell
    if not isinstance(turns, list) or not all(map(_speaker, turns)):
        raise UserError(
            "this cell is not a chat. Write each turn as "
            '{"role": "user", "content": "..."}, with the role system, user or assistant.'
        )
    system, exchanges = [], list[tuple[list[str], list[str]]]()
    for turn in turns:
        speaker = _speaker(turn)
        if speaker == "tool" or not (text := _text(turn)):
            continue
        if speaker == "system":
            system.append(text)
        elif speaker == "user":
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(text)
        elif exchanges:  # before any question, it is a greeting
            exchanges[-1][1].append(text)
    if not exchanges:
        raise UserError("this chat has no turn of the user. Add one, or delete the row.")
    if len(exchanges) > 1 and not exchanges[-1][1]:
        exchanges.pop()
    parts = [system, *(texts for exchange in exchanges for texts in exchange)]
    return tuple(map("\n".join, parts)), sum(map(len, parts)) < len(turns)


def _speaker(turn: object) -> str | None:
    name = _member(turn, _SPEAKER_KEYS) if isinstance(turn, dict) else None
    return _SPEAKERS.get(keyword(name)) if isinstance(name, str) else None


def _text(content: Any) -> str:
    """Of a turn, or of one of its parts. Images and tool calls have none."""
    if isinstance(content, dict):
        is_text = content.get("type") in (None, "text", "input_text", "output_text", "message")
        return _text(_member(content, _TEXT_KEYS)) if is_text else ""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return cell_text(content)


def _member(members: dict[str, Any], keys: tuple[str, ...]) -> Any:
    by_keyword = {keyword(str(key)): member for key, member in members.items()}
    return next((by_keyword[key] for key in keys if by_keyword.get(key) is not None), None)


def _parsed(text: str) -> object:
    """A chat in a spreadsheet's cell was printed by JSON or by Python."""
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
    return None
