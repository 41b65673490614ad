"""What CSV files and sheets share: a header somewhere near the top, and rows under it."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import is_blank
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.headings import Headings

HEADER_SEARCH_ROWS = 50

NumberedRow = tuple[int, Sequence[object]]


def header_likeness(cells: Sequence[object], headings: Headings) -> tuple[bool, int, int]:
    """Highest for the header; a title above it may hold a column's name too, but fewer of them."""
    layout = headings.layout(tuple(cells))
    # A row of facts may well hold "a", "b" or "text", so what is certain counts first.
    return (
        layout.is_whole,
        len(layout.positions) - len(layout.guessed),
        len(layout.guessed) + (not all(map(is_blank, cells))),
    )


def fill_table(table: Table, header_row: NumberedRow, rows: Iterable[NumberedRow]) -> Table:
    header = tuple(header_row[1])
    table.headings.require_layout(header, f"{table.source}, row {header_row[0]}")
    unheaded = [position for position, heading in enumerate(header) if is_blank(heading)]
    for count, (number, cells) in enumerate(row for row in rows if row[1]):
        limits.CELLS.check(count * len(header), table.source)  # short rows count in full
        if tuple(cells) == header:  # files that were joined repeat it
            continue
        if not all(map(is_blank, cells[len(header) :])):
            raise UserError(
                f"{table.source}, row {number} has {len(cells)} cells, but the header has {len(header)}. "
                "Put double quotes around a text that holds the separator."
            )
        for position in takewhile(len(cells).__gt__, unheaded):
            if not is_blank(cells[position]):
                table.unused_headings[f"column {position + 1}, which has no heading"] = None
        table.add(number, header, cells)
    return table


def note_preamble(above_header: Iterable[Sequence[object]], source: str, notes: list[str]) -> None:
    if count := sum(not all(map(is_blank, cells)) for cells in above_header):
        notes.append(f"{source}: skipped {count} row(s) above the header.")
