"""Workbooks. calamine reads every kind, and merged cells; only openpyxl reads a cell's number format."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import Shown, cell_text
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.header_row import (
    HEADER_SEARCH_ROWS,
    fill_table,
    header_likeness,
    note_preamble,
)
from unlearnscope.facts.read.headings import Headings

Grid = list[list[Any]]

ShownCells = dict[tuple[int, int], Shown]  # by row and column, from 0

# General shortens long numbers, and the built-in short dates follow the settings of whoever opens the file.
_NO_FORMAT = ("General", "mm-dd-yy", "m/d/yy h:mm")


def read_excel(content: bytes, source: str, notes: list[str], headings: Headings) -> list[Table]:
    """A table for each visible sheet that has a header of facts."""
    sheets = _load_sheets(content, source, notes)
    headers = {name: _header_index(grid, headings) for name, grid in sheets.items()}
    likeness = {name: header_likeness(grid[headers[name]], headings) for name, grid in sheets.items()}
    whole = [name for name in sheets if likeness[name][0]]
    # A sheet of notes may be headed "Text". With no sheet of facts, the nearest miss is read, for its error.
    certain = [name for name in whole if likeness[name][1]]
    chosen = certain or whole or sorted(sheets, key=likeness.__getitem__)[-1:]
    if skipped := [name for name in sheets if name not in chosen]:
        notes.append(f"{source}: skipped sheets with no header of facts: {', '.join(skipped)}.")
    tables = []
    for name in chosen:
        grid, index = sheets[name], headers[name]
        table = Table(f"{source}, sheet {name!r}" if len(sheets) > 1 else source, headings, name)
        tables.append(fill_table(table, (index + 1, grid[index]), enumerate(grid[index + 1 :], index + 2)))
        note_preamble(grid[:index], table.source, notes)
    return tables


def _header_index(grid: Grid, headings: Headings) -> int:
    return max(
        range(min(len(grid), HEADER_SEARCH_ROWS)), key=lambda index: header_likeness(grid[index], headings)
    )


def _load_sheets(content: bytes, source: str, notes: list[str]) -> dict[str, Grid]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and drawings that openpyxl does not know
            shown = _shown_cells(content, source) if _is_xlsx(content, source) else None
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in workbook.sheets_metadata}
        grids, may_merge = {}, not source.lower().endswith(".ods")
        for name in filter(sheets.get, sheets):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=may_merge)
            merged = sheet.merged_cell_ranges if may_merge else None
            grids[name] = _grid(sheet, (shown or {}).get(name, {}), merged or (), source)
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine's Rust code is not an Exception
        raise UserError(
            f"{source} cannot be opened as an Excel workbook ({error}). "
            "Save it again without a password, or give it the suffix of its format."
        ) from None
    if hidden := [name for name in sheets if name not in grids]:
        notes.append(f"{source}: skipped hidden sheets: {', '.join(hidden)}.")
    if shown is None:
        notes.append(f"{source}: numbers and dates are read without their format, which only .xlsx keeps.")
    return {name: grid for name, grid in grids.items() if grid}


def _grid(sheet: Any, shown: ShownCells, merged: Iterable[Any], source: str) -> Grid:
    if sheet.end is None:
        return []
    limits.CELLS.check((sheet.end[0] + 1) * (sheet.end[1] + 1), source)
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), text in shown.items():
        grid[top][left] = text
    # Cells merged downward, such as one name beside all its facts, hold their text in the top one only.
    for (top, left), (bottom, _) in merged:
        if left < len(grid[0]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    return grid


def _is_xlsx(content: bytes, source: str) -> bool:
    if not content.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
        return "xl/workbook.xml" in archive.namelist()


def _shown_cells(content: bytes, source: str) -> dict[str, ShownCells]:
    """Of each sheet. This also measures it, before calamine allocates its whole rectangle."""
    import openpyxl

    sheets: dict[str, ShownCells] = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # other programs often state them wrongly
        shown, width, count = sheets.setdefault(sheet.title, {}), 0, 0
        for top, row in enumerate(sheet.iter_rows() if sheet.sheet_state == "visible" else ()):
            limits.LINES.check(top, source)
            limits.CELLS.check(count := count + len(row), source)
            for left, cell in enumerate(row):
                if cell.value is not None:
                    limits.CELLS.check((top + 1) * (width := max(width, left + 1)), source)
                    if text := _shown(cell.value, cell.number_format):
                        shown[top, left] = text
    return sheets


def _shown(value: Any, number_format: str) -> Shown | None:
    """None where the format shows nothing of the value, as Excel does for a date before 1900."""
    from xlfmt import format_value

    if isinstance(value, str | bool) or number_format in _NO_FORMAT:
        return None
    days = value / datetime.timedelta(days=1) if isinstance(value, datetime.timedelta) else value
    with suppress(ArithmeticError, ValueError):
        if any(map(str.isalnum, text := format_value(days, number_format))):
            return Shown(" ".join(text.split()), cell_text(value))
    return None
