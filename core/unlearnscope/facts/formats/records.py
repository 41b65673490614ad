"""From the nested objects of JSON, Parquet and Arrow to rows."""

from collections.abc import Iterator
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.cells import is_chat, keyword
from unlearnscope.facts.headings import ROLE_COLUMNS, Headings, column_of
from unlearnscope.facts.table import Table

Record = dict[str, Any]


def add_record(table: Table, number: int, record: Any) -> None:
    if isinstance(record, str) and table.columns.keys() <= {"text"}:
        record = {"text": record}
    elif is_chat(record):
        record = {"messages": record}
    if isinstance(record, dict):
        for row in list(fact_rows(record, table.headings)) or [flat(record)]:
            _refuse_hidden_column(record, row, table, number)
            table.add(number, tuple(row), list(row.values()))
    elif record is not None:
        raise UserError(
            f"{table.source}, row {number} is not an object. "
            'Write each fact as {"question": "...", "answer": "..."}, or with identity, attribute and value.'
        )


def fact_rows(record: Record, headings: Headings) -> Iterator[Record]:
    """The record itself if it is a fact, or else the facts in its lists, as in SQuAD's paragraphs."""
    row = flat(record)
    layout = headings.layout(tuple(row))
    lists = [member for member in record.values() if _is_objects(member)]
    cells = list(row.values())
    lead = next((cells[layout.positions[c]] for c in ("question", "opening") if c in layout.positions), None)
    is_fact = layout.is_whole and not isinstance(lead, list)
    # A text beside a list of questions is what they ask about.
    if lists and (not is_fact or "text" in layout.guessed):
        inner = [fact for members in lists for member in members for fact in fact_rows(member, headings)]
        if inner := [
            fact for fact in inner if "text" not in headings.layout(tuple(fact)).positions or not is_fact
        ]:
            shared = {key: cell for key, cell in record.items() if _is_shared(key, cell, headings)}
            yield from (shared | fact for fact in inner)
            return
    if layout.is_whole:
        yield row


def _is_shared(key: str, cell: object, headings: Headings) -> bool:
    column = headings.given(key) or column_of(key) or keyword(key)
    is_about = column in ("identity", "name", "subject", "language", "title", *ROLE_COLUMNS)
    return is_about and not isinstance(cell, list | dict)


def _is_objects(cell: object) -> bool:
    return (
        isinstance(cell, list) and bool(cell) and all(isinstance(c, dict) for c in cell) and not is_chat(cell)
    )


def flat(record: Record, prefix: str = "") -> Record:
    """{"a": {"b": 1}} is {"a.b": 1}, and {"a": [{"b": 1}, {"b": 2}]} is {"a.b": [1, 2]}."""
    if not prefix and all(isinstance(cell, str) for cell in record.values()):
        return record
    row: Record = {}
    for key, cell in record.items():
        if is_chat(cell) and column_of(key) in ("question", "answer"):  # TRL keeps the last turn apart
            turns = row["messages"] if is_chat(row.get("messages")) else []
            row["messages"] = cell + turns if column_of(key) == "question" else turns + cell
        elif isinstance(cell, dict):
            row |= flat(cell, f"{prefix}{key}.")
        elif _is_objects(cell) and keyword(key) not in ("messages", "conversations"):
            names = dict.fromkeys(name for member in cell for name in member)
            row |= {f"{prefix}{key}.{name}": [member.get(name) for member in cell] for name in names}
        else:
            row[prefix + key] = cell
    return row


def _refuse_hidden_column(record: Record, row: Record, table: Table, number: int) -> None:
    """An answer that is an object of unknown parts must not pass for no answer."""
    if row is record:
        return
    found = table.headings.layout(tuple(row)).positions.keys()
    for key in row:
        outer, dot, _ = key.partition(".")
        column = dot and key not in record and (table.headings.given(outer) or column_of(outer))
        stand_ins = {"answer": {"answers", "value"}, "question": {"opening"}}.get(column or "", set())
        if column and column != "unused" and not found & {column, *stand_ins}:
            raise UserError(
                f"{table.source}, row {number}, column {outer!r}: this cell holds a list or an object. "
                f"Put one text in it, or name the part to read, as in --columns {key}={column}."
            )
