"""Parts of 0.2.0's readers that today's do not call."""

from collections.abc import Collection, Iterable, Sequence
from string import ascii_uppercase

from unlearnscope.errors import UserError
from unlearnscope.facts.headings import Headings, column_of, missing_columns, refuse_doubled
from unlearnscope.facts.multiple_choice import Choice


def known_columns(header: Iterable[object]) -> set[str]:
    return {column for heading in header if (column := column_of(heading))}


def locate_columns(header: Iterable[object], where: str) -> dict[str, int]:
    positions, doubled = Headings().known_positions(tuple(header))
    refuse_doubled(doubled, where)
    return positions


def require_layout(header: Collection[object], where: str) -> None:
    if missing := missing_columns(known_columns(header)):
        raise Headings().no_column(missing, header, where)


def parse_choices(cells: Sequence[str], answer: str, *, by_letter: bool = False) -> Choice:
    """One question on its own, whose answer is an option's text or letter."""
    lettered = {letter: cell for letter, cell in zip(ascii_uppercase, cells, strict=False) if cell}
    options = tuple(lettered.values())
    if len(options) < 2:
        raise UserError("there are fewer than two options. Give two or more.")
    if answer in options and not by_letter:
        return options, options.index(answer)
    if answer.upper() in lettered:
        return options, list(lettered).index(answer.upper())
    wanted = "letter" if by_letter else "text or letter"
    raise UserError(f"the answer {answer[:40]!r} is none of the options. Give the right one's {wanted}.")
