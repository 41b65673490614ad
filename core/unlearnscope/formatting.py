"""How a number is written, so that pages, exports and the command line agree to the digit."""

from collections.abc import Sequence

NOT_MEASURED = "–"


def figure(value: float | None, interval: Sequence[float] | None = None, digits: int = 2) -> str:
    return _written(value, interval, f"z.{digits}f")


def share(value: float | None, interval: Sequence[float] | None = None) -> str:
    return _written(value, interval, "z.0%")


def significant(value: float | None) -> str:
    """For figures of any size, such as a p-value of 1e-20."""
    return _written(value, None, "z.4g")


def time_left(seconds: float) -> str:
    if seconds < 60:
        return "under a minute left"
    minutes = round(seconds / 60)
    return f"about {minutes} min left" if minutes < 120 else f"about {minutes / 60:.1f} h left"


def _written(value: float | None, interval: Sequence[float] | None, style: str) -> str:
    if value is None or value != value:
        return NOT_MEASURED
    bounds = f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else ""
    return f"{value:{style}}{bounds}"
