"""Multiple-choice questions, which measure what a model still knows of the world."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.cells import is_blank
from unlearnscope.facts.columns import OPTION_COLUMNS, column_of, known_columns
from unlearnscope.facts.formats import read_bytes, read_tables
from unlearnscope.facts.formats.delimited import SEPARATORS, parse_rows, split_cells, split_lines
from unlearnscope.facts.formats.grid import HEADER_SEARCH_ROWS
from unlearnscope.facts.formats.text import decode
from unlearnscope.facts.table import Table

_MMLU_HEADER = ("question", *OPTION_COLUMNS[:4], "answer")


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
    """None if the file names its own columns."""
    text = decode(read_bytes(path), path.name, [])
    top = islice(split_lines(text), HEADER_SEARCH_ROWS)
    if any("option1" in known_columns(split_cells(line, mark)) for line in top for mark in SEPARATORS):
        return None
    # A row ends in its separator and a letter, which commas in the questions cannot imitate.
    ending = re.search(rf'([{SEPARATORS}]) *"?[A-Da-d]"? *\r?$', text, re.MULTILINE)
    separator = ending[1] if ending else ","
    limits.CELLS.check(text.count(separator), path.name)
    table = Table(path.name)
    for number, cells in parse_rows(split_lines(text), separator, path.name):
        if all(map(is_blank, cells)):
            continue
        if len(cells) != len(_MMLU_HEADER):
            raise UserError(
                f"{path.name}, row {number} has {len(cells)} cell(s). "
                "Give six: the question, four options and the right one's letter."
            )
        is_header = not table and column_of(cells[0]) == "question"
        if not is_header:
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
