"""A cell of any format as the text that was typed into it."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings

from unlearnscope.errors import UserError
from unlearnscope.facts import limits

_BROKEN_CHARACTER = re.compile("[\ud800-\udfff\0]")
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:{_QUOTED}[\s,]*+)*+\]")


def cell_text(cell: object) -> str:
    """Errors name "this cell"; the caller knows where it is."""
    text = cell if isinstance(cell, str) else _spell(cell)
    limits.TEXT.check(len(text), "this cell")
    if not text.isprintable():
        if _BROKEN_CHARACTER.search(text):
            raise UserError("this cell holds a broken character. Type the text again.")
        text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
        text = _NO_BREAK_SPACE.sub(" ", text)
    # No-break spaces, and accents stored apart from their letters, look alike but are tokenised differently.
    return unicodedata.normalize("NFC", text).strip()


def cell_texts(cell: object) -> tuple[str, ...]:
    """A cell that holds a list, a list printed as text, or one text."""
    if not isinstance(cell, list):
        cell = _parse_list(cell_text(cell))
    return tuple(text for item in cell if (text := cell_text(item)))


def keyword(text: str) -> str:
    """A heading or a role, without case, character width, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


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
        return [text]
    try:
        return json.loads(text)
    except ValueError:
        pass
    # Item by item, because NumPy prints no commas and Python would join such neighbours into one.
    try:
        with warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
    except (SyntaxError, ValueError):
        raise UserError('this cell holds a broken list. Write it as ["one", "two"].') from None
