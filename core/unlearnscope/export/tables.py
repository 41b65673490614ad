"""Tables as CSV and LaTeX, in which whatever a user or a model wrote stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Literal

import pandas as pd

from unlearnscope.export.latex import latex
from unlearnscope.export.stamp import stamp, stamp_line
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.table_cells import as_numbers, as_text

TableFormat = Literal["csv", "latex"]


def table_text(exhibit: Exhibit, kind: TableFormat, *studies: StudyResults) -> str:
    return joined_csv([exhibit], *studies) if kind == "csv" else latex(exhibit, stamp_line(*studies))


def joined_csv(exhibits: Sequence[Exhibit], *studies: StudyResults) -> str:
    """One rectangle that any CSV reader takes as it is: each row names its table and its origin."""
    origin = {f"source_{label.lower()}": text for label, text in stamp(*studies).items()}
    rows = [(exhibit, row) for exhibit in exhibits for row in as_numbers(exhibit.table)]
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    header = ["source_table", *columns, *origin, "source_caption"]
    lines = [
        [exhibit.title, *map(row.get, columns), *origin.values(), exhibit.caption] for exhibit, row in rows
    ]
    return csv_text([header, *lines])


def csv_text(lines: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_spreadsheet_cell, line) for line in lines)
    return text.getvalue()


def cells(table: pd.DataFrame) -> list[list[str]]:
    """The header, then the rows."""
    rows = [list(table.columns), *as_text(table).astype(object).to_numpy().tolist()]
    return [list(map(str, row)) for row in rows]


def _spreadsheet_cell(cell: object) -> object:
    """With an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
