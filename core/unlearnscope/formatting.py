"""How a number is written, so that pages, exports and the command line agree to the digit."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # it imports scipy, which the command line must not wait for
    from unlearnscope.stats import Estimate

NOT_MEASURED = "–"


def figure(value: Estimate | float | None, interval: Sequence[float] | None = None, digits: int = 2) -> str:
    """An estimate is written with its interval."""
    return styled(value, f"z.{digits}f", interval)


def share(value: Estimate | float | None, interval: Sequence[float] | None = None) -> str:
    return styled(value, "z.0%", interval)


def number(value: Estimate | float | None) -> float | None:
    """Without its interval."""
    return value.value if value is not None and hasattr(value, "value") else value


def number_or_nan(value: Estimate | float | None) -> float:
    return nan if (bare := number(value)) is None else bare


def brackets(interval: Sequence[float] | None, style: str = "z.2f") -> str:
    return f"[{interval[0]:{style}}, {interval[1]:{style}}]" if interval else ""


def significant(value: float | None) -> str:
    """For figures of any size, such as a p-value of 1e-20."""
    return styled(value, "z.4g")


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def time_left(seconds: float) -> str:
    return "under a minute left" if seconds < 60 else f"about {duration(seconds)} left"


def styled(given: Estimate | float | None, style: str, interval: Sequence[float] | None = None) -> str:
    if (value := number(given)) is None or value != value:
        return NOT_MEASURED
    return f"{value:{style}} {brackets(getattr(given, 'interval', interval), style)}".rstrip()
