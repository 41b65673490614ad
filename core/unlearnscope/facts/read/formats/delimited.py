"""CSV and TSV, with a header or in MMLU's layout, which has none."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import is_blank
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats.header_row import (
    HEADER_SEARCH_ROWS,
    fill_table,
    header_likeness,
    note_preamble,
)
from unlearnscope.facts.read.headings import Headings, Layout, column_of

_SEPARATORS = ",\t;|"
_HEADER = ("question", "A", "B", "C", "D", "answer")
_FEWEST_CELLS = 4  # a question, two options and the answer; a row above them all with fewer is a title
# A row ends in its separator and a letter, which commas in the questions cannot imitate.
_ENDING = re.compile(rf'([{_SEPARATORS}]) *+"?[A-Da-d]"?(?: |\1)*+(?:[\r\n]|\Z)')


def read_delimited(text: str, table: Table, notes: list[str]) -> Table:
    if not text or text.isspace():
        return table
    source = table.source
    top, index, separator = _find_header(text, table.headings)
    check_size(text, separator, source, index + 1)
    note_preamble((split_cells(line, separator) for line in top[:index]), source, notes)
    header = split_cells(top[index], separator)
    body = islice(split_lines(text), index + 1, None)
    if separator == "\t" and _quotes_are_text(text, index, len(header)):
        rows: Iterable[tuple[int, list[str]]] = enumerate((line.split("\t") for line in body), index + 2)
    else:
        rows = parse_rows(body, separator, source, first_number=index + 2)
    header = [heading.strip() for heading in header]
    rows = _noting_swallowed_rows(rows, header, separator, source, notes)
    return fill_table(table, (index + 1, header), rows)


def has_header(text: str, headings: Headings) -> bool:
    """A tab in the first line, or two known columns: one could be a word between a sentence's commas."""
    layout = _header_layout(text, headings)
    return bool(re.match(r"[^\t\r\n]++\t\S", text)) or (layout.is_whole and len(layout.positions) > 1)


def has_options(text: str, headings: Headings) -> bool:
    layout = _header_layout(text, headings)
    return layout.is_whole and not layout.positions.keys().isdisjoint({"options", "option1"})


def _header_layout(text: str, headings: Headings) -> Layout:
    top, index, separator = _find_header(text or "\n", headings)
    return headings.layout(tuple(split_cells(top[index], separator)))


def _find_header(text: str, headings: Headings) -> tuple[list[str], int, str]:
    """The separator is the one that gives the best header; csv.Sniffer is misled by commas in prose."""
    top = list(islice(split_lines(text), HEADER_SEARCH_ROWS))
    index, separator = max(
        ((index, separator) for index in range(len(top)) for separator in _SEPARATORS),
        key=lambda candidate: header_likeness(split_cells(top[candidate[0]], candidate[1]), headings),
    )
    header = split_cells(top[index], separator)
    if headings.layout(tuple(header)).guessed == {"text"} and len(header) > 1:
        # Under a header that we do not know, "text" or "document" may be a cell of a fact.
        widths = [sum(map(bool, split_cells(line, separator))) for line in top[:index]]
        index = next((above for above, width in enumerate(widths) if width >= len(header)), index)
    return top, index, separator


def _noting_swallowed_rows(
    rows: Iterable[tuple[int, list[str]]], header: list[str], separator: str, source: str, notes: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    suspects, per_row = [], len(header) - 1
    for number, cells in rows:
        for heading, cell in zip(header, cells, strict=False):
            if per_row and ("\n" in cell or "\r" in cell):
                counts = [line.count(separator) for line in split_lines(cell + " ") if line.strip("\r\n")]
                breaks = len(counts) - 1
                if (breaks and sum(counts) == per_row * breaks) or (per_row > 1 and per_row in counts[1:]):
                    suspects.append(f"row {number}, column {heading!r}: the cell that starts {cell[:40]!r}")
        yield number, cells
    if suspects:
        notes.append(
            f"{source}, {suspects[0]} spans lines that look like rows"
            + (f", as do {len(suspects) - 1:,} more" if len(suspects) > 1 else "")
            + '. If a stray quotation mark opens it, delete that, or quote the cell and write it as "".'
        )


def check_size(text: str, separator: str, source: str, header_rows: int = 0) -> None:
    """Before any row is read, which takes ten times as long as counting it."""
    limits.CELLS.check(text.count(separator), source)
    lines = max(text.count("\n"), text.count("\r"))
    limits.LINES.check(lines, source)
    if lines > limits.ROWS.most:
        with suppress(csv.Error):  # reading the rows will say where
            rows = filter(any, csv.reader(split_lines(text), delimiter=separator))
            counted = islice(rows, header_rows, header_rows + limits.ROWS.most + 1)
            limits.ROWS.check(sum(1 for _ in counted), source)


def split_lines(text: str) -> Iterator[str]:
    # str.splitlines would also split at characters that are text to CSV, such as U+2028.
    return (line[0] for line in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+", text))


def split_cells(line: str, separator: str) -> list[str]:
    """One line on its own, forgiving bad quotes."""
    return next(csv.reader([line[: limits.TEXT.most]], delimiter=separator, skipinitialspace=True), [])


def parse_rows(
    lines: Iterable[str], separator: str, source: str, first_number: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of the line it starts on."""
    # Without strict, a quotation mark left open would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = first_number
    try:
        for cells in reader:
            yield number, cells
            number = first_number + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.TEXT.error(f"{source}, row {number}") from None
        raise UserError(
            f"{source}, row {number}: a quoted text does not end where its cell does. "
            'Put double quotes around the whole cell, and write a quotation mark inside it as "".'
        ) from None


def _quotes_are_text(text: str, header_index: int, width: int) -> bool:
    """Whether this is TSV written with no quoting, where a cell may be: "Dune" is her best novel."""
    if not re.search(r'(?:^|\t)"[^"\t\r\n]*"[^"\t\r\n]', text, re.MULTILINE):
        return False
    body = islice(split_lines(text), header_index + 1, None)
    return all(line.count("\t") == width - 1 for line in body if line.strip())


def is_mmlu(text: str, headings: Headings) -> bool:
    """Whether the first full row is no header, and already ends in an answer."""
    if not (ending := _ENDING.search(text[: limits.TEXT.most])):
        return False
    with suppress(UserError):
        for _, cells in islice(parse_rows(split_lines(text), ending[1], ""), HEADER_SEARCH_ROWS):
            if headings.layout(tuple(cells)).is_whole:
                return False
            if len(filled := [cell.strip() for cell in cells if cell.strip()]) >= _FEWEST_CELLS:
                return len(filled) == len(_HEADER) and filled[-1].upper() in _HEADER[1:5]
    return False


def read_mmlu(text: str, table: Table) -> Table:
    ending = _ENDING.search(text[: limits.TEXT.most])
    separator = ending[1] if ending else ","
    check_size(text, separator, table.source)
    for number, cells in parse_rows(split_lines(text), separator, table.source):
        while cells and is_blank(cells[-1]):
            cells.pop()
        is_title = sum(not is_blank(cell) for cell in cells) < _FEWEST_CELLS
        if not cells or (not table and (is_title or column_of(cells[0]) == "question")):
            continue
        if len(cells) != len(_HEADER):
            raise UserError(
                f"{table.source}, row {number} has {len(cells)} cell(s). Give six: the question, four "
                "options and the right one's letter. Or name the columns question, A, B, C, D and answer."
            )
        table.add(number, _HEADER, cells)
    return table
