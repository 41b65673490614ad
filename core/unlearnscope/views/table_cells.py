"""Numbers in an exhibit's table, which stay numbers until a page or a file writes them.

A cell is a text, a whole number, a `Number` or missing.
"""

import json
from dataclasses import dataclass
from itertools import groupby
from math import nan

import pandas as pd

from unlearnscope.formatting import NOT_MEASURED, number, number_or_nan, styled
from unlearnscope.stats import Estimate

TextRow = dict[str, str | int | float]

_DARKEST_CHANGE = 0.15
_UNDER = " › "


@dataclass(frozen=True)
class Number:
    amount: Estimate | float | None
    style: str = "z.2f"  # as `format` takes it
    remark: str = ""  # written straight after it

    def __str__(self) -> str:
        return styled(self.amount, self.style) + self.remark


@dataclass(frozen=True)
class Share(Number):
    """Between 0 and 1, and written as a percentage."""

    style: str = "z.0%"


@dataclass(frozen=True)
class Absent(Number):
    """A figure that is missing, with the reason in its place."""

    amount: None = None

    def __str__(self) -> str:
        return self.remark


@dataclass(frozen=True)
class Brief(Number):
    """For a table with no room for intervals, which its CSV and a page's tooltip then hold."""

    change: Estimate | float | None = None  # from another cell

    def __str__(self) -> str:
        text = styled(number(self.amount), self.style) + self.remark
        if (change := self.change) is None:
            return text
        is_clear = isinstance(change, Estimate) and not change.low <= 0 <= change.high
        return f"{text} ({styled(number(change), f'+{self.style}')}{'*' * is_clear})"

    @property
    def in_full(self) -> str:
        change = "" if self.change is None else f", a change of {styled(self.change, f'+{self.style}')}"
        return styled(self.amount, self.style) + change

    @property
    def shade(self) -> float:
        """The opacity of its background: of blue above 0, and of orange below."""
        return 0.6 * max(min((number(self.change) or 0) / _DARKEST_CHANGE, 1), -1)


def grouped(group: str, heading: str) -> str:
    """The name of a column that shares a heading above it with its neighbours."""
    return f"{group}{_UNDER}{heading}"


def group_and_heading(column: object) -> tuple[str, str]:
    group, _, heading = str(column).rpartition(_UNDER)
    return group, heading


def column_groups(table: pd.DataFrame) -> list[tuple[str, int]]:
    """Each heading above the columns, with how many it spans. Empty if there is none."""
    spans = [(group, len([*run])) for group, run in groupby(group_and_heading(name)[0] for name in table)]
    return spans if any(group for group, _ in spans) else []


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """As it is read on a page, in the report or in LaTeX. Whole numbers stay, so that a column sorts."""
    return table.map(_written)


def as_rows(table: pd.DataFrame) -> list[TextRow]:
    """As JSON, for a pin or a slide. They only show a table, so they hold it as it is read."""
    return json.loads(as_text(table).to_json(orient="records"))


def as_numbers(table: pd.DataFrame) -> list[dict[str, object]]:
    """For programs: unrounded, with `X low`, `X high` and `X remark` beside a column X that has them."""
    rows = table.astype(object).to_numpy().tolist()
    return [
        {
            f"{column}{suffix}": value
            for column, cell in zip(table.columns, row, strict=True)
            for suffix, value in _unpacked(cell).items()
        }
        for row in rows
    ]


def with_interval(name: str, figure: Estimate | float | None) -> dict[str, float]:
    """Three columns of a table for programs. NaN marks what was not measured."""
    bounds = figure.interval if isinstance(figure, Estimate) else (nan, nan)
    return dict(zip((name, f"{name}_low", f"{name}_high"), (number_or_nan(figure), *bounds), strict=True))


def _written(cell: object) -> object:
    if isinstance(cell, Number):
        return str(cell)
    return NOT_MEASURED if _is_missing(cell) else cell


def _unpacked(cell: object) -> dict[str, object]:
    """By the suffix of the column that each piece goes in."""
    if not isinstance(cell, Number):
        return {"": None if _is_missing(cell) else cell}
    pieces: dict[str, float | None]
    if isinstance(cell.amount, Estimate):
        pieces = {"": cell.amount.value, " low": cell.amount.low, " high": cell.amount.high}
    else:
        pieces = {"": cell.amount}
    numbers: dict[str, object] = {
        suffix: None if _is_missing(value) else value for suffix, value in pieces.items()
    }
    if isinstance(cell, Brief) and cell.change is not None:
        numbers |= {f" change{suffix}": part for suffix, part in _unpacked(Number(cell.change)).items()}
    return {**numbers, **({" remark": cell.remark.lstrip(", ")} if cell.remark else {})}


def _is_missing(cell: object) -> bool:
    return cell is None or cell != cell or cell == NOT_MEASURED
