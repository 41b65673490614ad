"""JSON and JSON Lines, both read as one value after another."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.cells import Integer, is_chat
from unlearnscope.facts.formats.records import add_record, fact_rows, flat
from unlearnscope.facts.headings import Headings, column_of, missing_columns
from unlearnscope.facts.roles import parse_role, role_in_name
from unlearnscope.facts.table import Table

_VALUE_START = re.compile(r"[^\s,]")
_KEY = re.compile(r'"([\w ]{1,20})" ?:')
_FIRST_KEYS = 50
# Each pattern consumes what it starts on, closed or not, so no text is scanned twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<drop>(?://|#)[^\r\n]*+|/\*.*?\*/)|/\*.*", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|(?P<drop>,(?=\s*+[\]}}]))", re.DOTALL)


def read_json(text: str, source: str, headings: Headings | None = None) -> list[Table]:
    """Rows are numbered by their line in JSON Lines, and by their place in the list otherwise."""
    _check_size(text, source)
    headings = headings or Headings()
    tables: dict[str, Table] = {}
    counts: dict[str, int] = {}
    for count, (line, value) in enumerate(_values(text, source), 1):
        limits.ROWS.check(count, source)
        _check_nesting(value, source)
        parts = _record_lists(value, "", source, headings)
        for title, records in parts or [("", [value])]:
            if title not in tables:
                tables[title] = Table(
                    f"{source}, key {title!r}" if len(parts) > 1 else source, title, headings=headings
                )
            table = tables[title]
            before = counts.get(title, 0)
            counts[title] = before + len(records)
            limits.ROWS.check(counts[title], source)
            for number, record in enumerate(records, before + 1 if parts else line):
                add_record(table, number, record)
    return _with_layout(list(tables.values()))


def _check_size(text: str, source: str) -> None:
    """By counting marks, which takes a hundredth of the time and none of the memory of parsing."""
    limits.CELLS.check(text.count(","), source)
    limits.OBJECTS.check(text.count("{") + text.count("["), source)
    for key in islice(_KEY.finditer(text), _FIRST_KEYS):
        if column_of(key[1]) in ("question", "attribute"):  # each row has it once
            limits.ROWS.check(text.count(key[0]), source)
            return


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    # Numbers stay text, so that 1.50 is not read as 1.5. pandas writes NaN for an empty cell.
    decoder = json.JSONDecoder(
        parse_int=Integer,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=_object,
        strict=False,
    )
    line, start, end, relaxed = 1, 0, 0, False
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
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
        yield line, value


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


def _record_lists(value: Any, title: str, source: str, headings: Headings) -> list[tuple[str, list[Any]]]:
    """The lists of records in a value, each with the key it is under; none if it is itself a record."""
    if isinstance(value, list):
        return [] if is_chat(value) else [(title, value)]
    if not isinstance(value, dict):
        return []
    layout = headings.layout(tuple(value))
    has_fact_keys = _has_fact_keys(layout.positions.keys() - layout.guessed)
    members = value.values()
    if any(map(is_chat, members)):
        lists = {
            key: member for key, member in value.items() if isinstance(member, list) and not is_chat(member)
        }
        if has_fact_keys or not _has_facts(lists, headings):
            return []
        return [
            part for key, member in lists.items() for part in _record_lists(member, key, source, headings)
        ]
    if has_fact_keys or layout.is_whole:
        if all(isinstance(member, list) for member in members) and (
            has_fact_keys or not _has_facts(value, headings)
        ):
            return [(title, _transpose(value, source))]
        if all(isinstance(member, dict) for member in members):  # pandas' default: {column: {row: cell}}
            rows = dict.fromkeys(row for column in members for row in column)
            return [(title, [{key: column.get(row) for key, column in value.items()} for row in rows])]
        if has_fact_keys:
            return []
    if value and all(isinstance(member, dict) and _is_record(member, headings) for member in members):
        return [(title, list(members))]
    wrapped = {
        key: member
        for key, member in value.items()
        if isinstance(member, dict)
        or (isinstance(member, list) and (parse_role(key) or all(isinstance(m, dict) for m in member[:1])))
    }
    parts = [part for key, member in wrapped.items() for part in _record_lists(member, key, source, headings)]
    if _is_record(value, headings) and not _has_facts(dict(parts), headings):
        return []
    return parts


def _has_fact_keys(columns: Iterable[str]) -> bool:
    return not {"question", "answer", "attribute", "value"}.isdisjoint(columns)


def _is_record(members: dict[str, Any], headings: Headings) -> bool:
    row = flat(members)
    layout, cells = headings.layout(tuple(row)), list(row.values())
    leads = [layout.positions.get(column) for column in ("question", "attribute", "opening", "text")]
    return "messages" in layout.positions or any(p is not None and isinstance(cells[p], str) for p in leads)


def _has_facts(lists: dict[str, list[Any]], headings: Headings) -> bool:
    """Whether a list starts with more than a bare text, which SQuAD's answers are too."""
    firsts = (records[0] for records in lists.values() if records and isinstance(records[0], dict))
    rows = (row for record in firsts for row in fact_rows(record, headings))
    return any("text" not in headings.layout(tuple(row)).positions for row in rows)


def _transpose(columns: dict[str, list[Any]], source: str) -> list[dict[str, Any]]:
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise UserError(
            f"{source}: the columns differ in length ({lengths}). Give each a cell for every row."
        )
    limits.ROWS.check(max(lengths.values()), source)
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _with_layout(tables: list[Table]) -> list[Table]:
    """Lists of other things, such as a wrapper's schema, may lie beside the facts."""
    filled = [table for table in tables if table]
    if filled and all(role_in_name(table.title) for table in filled):  # then each is meant to hold facts
        for table in filled:
            table.require_layout()
    facts = [table for table in filled if _has_fact_keys(table.columns) or "messages" in table.columns]
    facts += [table for table in filled if table not in facts and _is_documents(table, bool(facts))]
    for table in facts or filled:
        table.require_layout()
    return facts


def _is_documents(table: Table, beside_facts: bool) -> bool:
    return not missing_columns(table.columns) and (not beside_facts or parse_role(table.title) is not None)


def strict_json(text: str) -> str:
    """With spaces in their place, so that every line and column keeps its number."""
    return _LAST_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found["drop"] else found[0]
