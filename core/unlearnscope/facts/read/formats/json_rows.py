"""JSON and JSON Lines, both read as one value after another."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import Integer, is_chat
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.record_tables import RecordTables
from unlearnscope.facts.read.headings import column_of

_VALUE_START = re.compile(r"[^\s,]")
_ANOTHER_VALUE = re.compile(r'(?:[\s,]|(?://|#).*+)*+[\[{"]')
_KEY = re.compile(r'"([\w ]{1,20})" ?:')
_FIRST_KEYS = 50
# Each pattern consumes what it starts on, closed or not, so no text is scanned twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<drop>(?://|#)[^\r\n]*+|/\*.*?\*/)|/\*.*", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(?P<drop>,(?=\s*+[\]}}]))", re.DOTALL)


def read_json(text: str, records: RecordTables) -> list[Table]:
    """Rows are numbered by their line in JSON Lines, and by their place in the list otherwise."""
    source, listed = records.source, 0
    _check_size(text, source)
    for count, (line, value, is_last) in enumerate(_values(text, source), 1):
        limits.ROWS.check(count, source)
        _check_nesting(value, source)
        if isinstance(value, list) and not is_chat(value):
            limits.ROWS.check(listed + len(value), source)
            for number, record in enumerate(value, listed + 1):
                records.add(number, record)
            listed += len(value)
        else:
            records.add(line, value, is_whole_file=is_last and count == 1)
    return records.tables()


def _check_size(text: str, source: str) -> None:
    """By counting marks, which takes a hundredth of the time and none of the memory of parsing."""
    limits.CELLS.check(text.count(","), source)
    limits.OBJECTS.check(text.count("{") + text.count("["), source)
    for key in islice(_KEY.finditer(text), _FIRST_KEYS):
        if column_of(key[1]) in ("question", "attribute"):  # each row has it once
            limits.ROWS.check(text.count(key[0]), source)
            return


def _values(text: str, source: str) -> Iterator[tuple[int, Any, bool]]:
    """Each value with its line, and whether it is the last."""
    # Numbers stay text, so that 1.50 is not read as 1.5. pandas writes NaN for an empty cell.
    decoder = json.JSONDecoder(
        parse_int=Integer,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=_object,
        strict=False,
    )
    line, start, end, relaxed = 1, 0, 0, False
    while opening := _VALUE_START.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not relaxed:
                text, relaxed = strict_json(text), True
                continue
            raise UserError(
                f"{source}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                "Mend it there: keys and texts take double quotes, with a comma between members."
            ) from None
        except RecursionError:
            raise limits.NESTING.error(source) from None
        except UserError as error:
            raise UserError(f"{source}, from line {line}: {error}") from None
        yield line, value, not _ANOTHER_VALUE.match(text, end)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if seen.setdefault(key, value) is not value:
                raise UserError(f"an object has the key {key!r} twice. Delete one.")
    return members


def _check_nesting(value: Any, source: str) -> None:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        limits.NESTING.check(depth, source)
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if not isinstance(child, str)
        ]


def strict_json(text: str) -> str:
    """Comments and last commas become spaces, so that every line and column keeps its number."""
    return _LAST_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0]) if match["drop"] else match[0]
