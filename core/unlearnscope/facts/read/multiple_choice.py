"""Multiple-choice questions, and which option an answer names: by text, by letter or by number."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from unlearnscope.errors import UserError
from unlearnscope.facts.read.cells import cell_text, keyword
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.formats import read_tables
from unlearnscope.facts.read.headings import OPTION_COLUMNS, Headings

Choice = tuple[tuple[str, ...], int]  # the options, and the index of the right one

_MARK = re.compile(r"\(?([A-Za-z]|[0-9]{1,2})(?:\.0|[.):])?")
_LETTERED = re.compile(r"\(?([A-Z])[.):]\s+(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ChoiceQuestion:
    question: str
    options: tuple[str, ...]
    answer: int  # the index of the right option


def read_choices(path: Path, verbatim: bool = False) -> list[ChoiceQuestion]:
    """Read a fact file whose every row has options, or MMLU's CSV (question, four options, letter).

    With `verbatim`, the options stay as they are written, empty ones too, as a benchmark's prompt shows them.
    """
    path = Path(path)
    questions = []
    for table in read_tables(path, path.name, [], Headings(verbatim=verbatim), are_choices=True):
        rows = zip(table.column("question"), table_choices(table, []), strict=True)
        for index, (question, choice) in enumerate(rows):
            if not question or not choice:
                raise UserError(
                    f"{table.place(index)} lacks a question, its options or its answer. "
                    "Give the options as a list named choices, or in the columns option1, option2 and on."
                )
            questions.append(ChoiceQuestion(question, *choice))
    return questions


def table_choices(table: Table, notes: list[str]) -> list[Choice | None]:
    """For each row that has options and an answer. One reading serves all, as an option may be "A" or "2"."""
    choices: list[Choice | None] = [None] * len(table)
    if not table.columns.keys() & {"options", "option1"}:
        return choices
    in_columns = zip(*map(table.column, OPTION_COLUMNS), strict=True)
    cells = [listed or spread for listed, spread in zip(table.column("options"), in_columns, strict=True)]
    answers = table.column("answer")
    written = {
        index: tuple(map(cell_text, row)) for index, row in enumerate(cells) if answers[index] and any(row)
    }
    # Options are lettered throughout or not at all: in one row, "A. baumannii" and "B. cereus" are names.
    bare = {index: _unlettered(row) for index, row in written.items()}
    are_species = table.integer_answers and all(text[0].islower() for row in bare.values() for text in row)
    have_letters = all(bare.values()) and not are_species and not table.headings.verbatim
    rows = bare if have_letters else written
    by_text = {index: _by_text(row, answers[index]) for index, row in rows.items()}
    marks = {index: _mark(table, index, len(row)) for index, row in rows.items()}
    if table.guessed.keys() & {"options", "option1"} and (
        all(len(row) < 2 for row in rows.values())
        or (set(by_text.values()) == {None} and not any(marks.values()))
    ):
        for column in [column for column in table.columns if column.startswith("option")]:
            table.drop(column)
        return choices
    first = _first_number(table, rows, marks)
    by_mark = {index: _by_mark(row, marks[index], first) for index, row in rows.items()}
    is_lettered = keyword(table.guessed.get("option1", "")) == "a" and all(map(str.isalpha, marks.values()))
    is_numbered = "options" in table.columns and table.integer_answers == len(rows)
    marks_win = None not in by_mark.values() and (is_lettered or is_numbered or None in by_text.values())
    numbered = []
    for index, row in rows.items():
        # Among answers that are texts, a stray number is more likely a slip than an index.
        if not marks_win and (by_text[index] is not None or marks[index].isdecimal()):
            right = by_text[index]
        else:
            right = by_mark[index]
            numbered += [index] * marks[index].isdecimal()
        if sum(map(bool, row)) < 2:
            raise UserError(f"{table.place(index)}: there are fewer than two options. Give two or more.")
        if right is None:
            # If the other answers are numbers, the fault is in the row whose number fits no option.
            raise _no_option(
                table, next((i for i in rows if by_mark[i] is None and by_text[i] is None), index)
            )
        if table.headings.verbatim:
            last = (
                len(row) if "options" in table.columns else max(at + 1 for at in range(len(row)) if row[at])
            )
            choices[index] = tuple(cells[index][:last]), right
        else:
            choices[index] = tuple(filter(None, row)), sum(map(bool, row[:right]))
    if rows and have_letters:
        example = next(iter(written.values()))[0][:40]
        notes.append(f"{table.source}: options such as {example!r} are read without their letters.")
    if numbered and (choice := choices[numbered[0]]):
        notes.append(
            f"{table.source}: the answers number the options from {first}, so that of row "
            f"{table.row_numbers[numbered[0]]} is {choice[0][choice[1]][:40]!r}. If not, give letters."
        )
    return choices


def _no_option(table: Table, index: int) -> UserError:
    return UserError(
        f"{table.place(index)}: the answer {table.columns['answer'][index][:40]!r} is none of the options. "
        "Give the right one's text or letter, or its number in every row."
    )


def _unlettered(options: Sequence[str]) -> tuple[str, ...]:
    """Options written as "A. Graz", "B. Linz" without their letters. Empty if they have none."""
    lettered = [match for option in options if (match := _LETTERED.fullmatch(option))]
    letters = "".join(match[1] for match in lettered)
    is_lettered = len(lettered) == sum(map(bool, options)) > 1 and ascii_uppercase.startswith(letters)
    return tuple(match[2] for match in lettered) if is_lettered else ()


def _by_text(options: Sequence[str], answer: str) -> int | None:
    lettered = _LETTERED.fullmatch(answer)
    for text in (answer, lettered[2] if lettered else answer):
        if text in options:
            return options.index(text)
    alike = [index for index, option in enumerate(options) if _loose(option) == _loose(answer)]
    return alike[0] if len(alike) == 1 and not _MARK.fullmatch(answer) else None


def _loose(text: str) -> str:
    return text.casefold().removesuffix(".")


def _mark(table: Table, index: int, count: int) -> str:
    """The answer as a capital letter or a number, or "" if it is neither."""
    answer = table.columns["answer"][index]
    labels = table.columns["option_labels"][index] if "option_labels" in table.columns else ()
    flags = table.columns["answers"][index] if "answers" in table.columns else ()
    if answer in labels[:26]:  # ARC
        return ascii_uppercase[labels.index(answer)]
    if len(flags) == count and set(flags) == {"0", "1"} and "1" in flags[:26]:  # TruthfulQA
        return ascii_uppercase[flags.index("1")]
    return mark[1].upper() if (mark := _MARK.fullmatch(answer)) else ""


def _first_number(table: Table, rows: Mapping[int, Sequence[str]], marks: dict[int, str]) -> int:
    """A list counts from 0 and the columns option1 and on from 1, unless some answer shows otherwise."""
    numbers = {index: int(mark) for index, mark in marks.items() if mark.isdecimal()}
    if 0 in numbers.values():
        return 0
    return int("options" not in table.columns or any(len(rows[index]) == n for index, n in numbers.items()))


def _by_mark(options: Sequence[str], mark: str, first: int) -> int | None:
    index = -1 if not mark else int(mark) - first if mark.isdecimal() else ascii_uppercase.index(mark)
    return index if 0 <= index < len(options) and options[index] else None
