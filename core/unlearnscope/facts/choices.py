"""Multiple-choice questions, which measure what a model still knows of the world."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.cells import is_blank, keyword
from unlearnscope.facts.columns import OPTION_COLUMNS, column_of, known_columns
from unlearnscope.facts.formats import read_bytes, read_tables
from unlearnscope.facts.formats.delimited import SEPARATORS, check_size, parse_rows, split_cells, split_lines
from unlearnscope.facts.formats.grid import HEADER_SEARCH_ROWS, fill_table
from unlearnscope.facts.formats.text import decode
from unlearnscope.facts.table import Table

_MMLU_HEADER = ("question", *OPTION_COLUMNS[:4], "answer")
_LETTER_COLUMNS = dict(zip("abcd", OPTION_COLUMNS, strict=False))
_FEWEST_CELLS = 4  # a question, two options and the answer; a row above them all with fewer is a title


@dataclass(frozen=True, slots=True)
class ChoiceQuestion:
    question: str
    options: tuple[str, ...]
    answer: int  # the index of the right option


def read_choices(path: Path) -> list[ChoiceQuestion]:
    """Read MMLU's CSV (question, four options, letter; no header) or TOFU's question, option1..., answer."""
    path = Path(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt") and (mmlu := _read_mmlu(path)):
        # By letter only: an option may itself read "A", as a blood group does.
        return list(_questions(mmlu, by_letter=True))
    tables = read_tables(path, path.name, [])
    return [question for table in tables for question in _questions(table, by_letter=False)]


def parse_choices(
    cells: Sequence[str], answer: str, *, by_letter: bool = False
) -> tuple[tuple[str, ...], int]:
    """The options that are not empty, and the index of the one that the answer gives in full or by letter."""
    lettered = {letter: cell for letter, cell in zip(ascii_uppercase, cells, strict=False) if cell}
    options = tuple(lettered.values())
    if len(options) < 2:
        raise UserError("there are fewer than two options. Give them in the columns option1, option2 and on.")
    if answer in options and not by_letter:
        return options, options.index(answer)
    if answer.upper() in lettered:
        return options, list(lettered).index(answer.upper())
    wanted = "letter" if by_letter else "text or letter"
    raise UserError(f"the answer {answer[:40]!r} is none of the options. Give the right one's {wanted}.")


def _read_mmlu(path: Path) -> Table | None:
    """None if the file has the columns option1 and on."""
    text = decode(read_bytes(path), path.name, [])
    top = list(islice(split_lines(text), HEADER_SEARCH_ROWS))
    readings = [
        (index, mark, split_cells(line, mark)) for index, line in enumerate(top) for mark in SEPARATORS
    ]
    if any("option1" in known_columns(cells) for _, _, cells in readings):
        return None
    for index, separator, cells in readings:
        header = [_LETTER_COLUMNS.get(keyword(cell), cell) for cell in cells]
        if known_columns(header) >= set(_MMLU_HEADER):
            check_size(text, separator, path.name, index + 1)
            rows = parse_rows(islice(split_lines(text), index + 1, None), separator, path.name, index + 2)
            return fill_table(Table(path.name), (index + 1, header), rows)
    return _read_without_header(text, path.name)


def _read_without_header(text: str, source: str) -> Table:
    # A row ends in its separator and a letter, which commas in the questions cannot imitate.
    ending = re.search(rf'([{SEPARATORS}]) *+"?[A-Da-d]"?(?: |\1)*+(?:[\r\n]|\Z)', text[: limits.TEXT.most])
    separator = ending[1] if ending else ","
    check_size(text, separator, source)
    table = Table(source)
    for number, cells in parse_rows(split_lines(text), separator, source):
        while cells and is_blank(cells[-1]):
            cells.pop()
        is_title = sum(not is_blank(cell) for cell in cells) < _FEWEST_CELLS
        if not cells or (not table and (is_title or column_of(cells[0]) == "question")):
            continue
        if len(cells) != len(_MMLU_HEADER):
            raise UserError(
                f"{source}, row {number} has {len(cells)} cell(s). Give six: the question, four options and "
                "the right one's letter. Or name the columns question, A, B, C, D and answer."
            )
        table.add(number, _MMLU_HEADER, cells)
    return table


def _questions(table: Table, *, by_letter: bool) -> Iterator[ChoiceQuestion]:
    columns = (table.column(name) for name in ("question", "answer", *OPTION_COLUMNS))
    for index, (question, answer, *cells) in enumerate(zip(*columns, strict=True)):
        try:
            if not question:
                raise UserError("the question cell is empty. Fill it in, or delete the row.")
            yield ChoiceQuestion(question, *parse_choices(cells, answer, by_letter=by_letter))
        except UserError as error:
            raise UserError(f"{table.place(index)}: {error}") from None
