"""From the nested objects of JSON, Parquet, Arrow and tables in memory to rows."""

from collections.abc import Iterable
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read.cells import is_blank
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.nesting import FactFinder, JsonObject, flat, is_objects
from unlearnscope.facts.read.headings import Headings, column_of


class RecordTables:
    """The tables of one file, filled record by record."""

    def __init__(self, source: str, headings: Headings, title: str = "") -> None:
        self.source, self.headings, self._title = source, headings, title
        self._tables: dict[str, Table] = {}
        self._finder = FactFinder(source, headings)
        self._without_facts: list[tuple[int, JsonObject]] = []

    def add(self, number: int, record: Any, *, is_whole_file: bool = False) -> None:
        if isinstance(record, str) and all(set(table.columns) == {"text"} for table in self._tables.values()):
            record = {"text": record}
        rows = self._finder.rows(record, is_whole_file)
        has_several = len({row.title for row in rows}) > 1
        for row in rows:
            if row.title not in self._tables:
                source = f"{self.source}, key {row.title!r}" if has_several else self.source
                self._tables[row.title] = Table(source, self.headings, row.title or self._title)
            table = self._tables[row.title]
            place = (row.place or len(table) + 1) if is_whole_file else number
            if row.is_fact:
                self._refuse_hidden_column(row.cells, f"{table.source}, row {place}")
                table.add(place, tuple(row.cells), list(row.cells.values()), row.follows)
            elif isinstance(row.cells, dict) and [] in row.cells.values():
                self._without_facts.append((place, row.cells))
            else:
                self._refuse(row.cells, f"{table.source}, row {place}")

    def leave_unused(self, headings: Iterable[str]) -> None:
        self._finder.unused |= dict.fromkeys(headings)

    def tables(self) -> list[Table]:
        tables = [table for table in self._tables.values() if table]
        for number, record in self._without_facts:
            if tables:
                tables[0].leave_out("record(s) with an empty list and no facts", number)
            elif any(record.values()):
                self._refuse(record, f"{self.source}, row {number}")
        for table in tables:
            table.require_layout()
        self.headings.seen |= self._finder.unused
        if tables:
            tables[0].unused_headings |= self._finder.unused
        return tables

    def _refuse(self, record: Any, where: str) -> None:
        """Unless it is blank."""
        if isinstance(record, dict) and not all(map(is_blank, record.values())):
            self._refuse_hidden_column(flat(record), where)
            # The headings to name with --columns are those of the innermost rows.
            self.headings.require_layout(tuple(flat(record)), where, shown=_nested_headings(record))
        elif not (record is None or isinstance(record, dict)):
            raise UserError(
                f"{where} is not an object. Write each fact as "
                '{"question": "...", "answer": "..."}, or with identity, attribute and value.'
            )

    def _refuse_hidden_column(self, cells: JsonObject, where: str) -> None:
        """An answer that is an object of unknown parts must not pass for no answer."""
        columns = self.headings.layout(tuple(cells)).positions.keys()
        for key in (key for key in cells if "." in key):
            outer = key.partition(".")[0]
            column = self.headings.given(outer) or column_of(outer)
            stand_ins = {"answer": {"answers", "value"}, "question": {"opening"}}.get(column or "", set())
            if column in ("question", "answer", "value") and columns.isdisjoint({column, *stand_ins}):
                raise UserError(
                    f"{where}, column {outer!r}: this cell holds a list or an object. "
                    f"Put one text in it, or name the part to read, as in --columns {key}={column}."
                )


def _nested_headings(record: JsonObject) -> list[str]:
    lists = (member for member in record.values() if is_objects(member))
    return [heading for members in lists for heading in _nested_headings(members[0]) or members[0]]
