"""Numbers in an exhibit's table, which stay numbers until a page or a file writes them.

A cell is a text, a whole number, a `Number` or missing.
"""

import json
from dataclasses import dataclass

import pandas as pd

from unlearnscope.formatting import NOT_MEASURED, styled
from unlearnscope.stats import Estimate

TextRow = dict[str, str | int | float]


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
    numbers = {suffix: None if _is_missing(value) else value for suffix, value in pieces.items()}
    return {**numbers, **({" remark": cell.remark.lstrip(", ")} if cell.remark else {})}


def _is_missing(cell: object) -> bool:
    return cell is None or cell != cell or cell == NOT_MEASURED
