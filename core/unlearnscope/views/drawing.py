"""Colours and marks that the charts share. All read on light and dark, and to colour-blind eyes."""

from collections.abc import Sequence
from itertools import count
from typing import Any, Literal

import altair as alt
import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import Part

BLUE, ORANGE, GREEN, GREY = "#2a7fc1", "#e07415", "#1a9e77", "#8590a0"
MARKED = "#e6007e"  # what the visitor picked
INK = "#1b2430"  # on light cells, which stay light in a dark theme
QUIET = "#4a5565"  # for notes on slides and in files
SEQUENTIAL = ["#f1f6fb", "#9cc5e3", "#3f8fc5", "#14569b", "#082a5a"]
DIVERGING = ["#14569b", "#7fb4d9", "#f4f4f2", "#f3b069", "#b34f06"]
ROLE_COLOURS: dict[str, str] = dict(zip(ROLES, (BLUE, ORANGE, GREY), strict=True))
CONTROL_SHAPES = {
    Part.ORIGINAL.value: "triangle-up",
    Part.RETRAINED.value: "diamond",
    Part.BASE.value: "square",
}

Point = dict[str, str | float | None]

alt.data_transformers.disable_max_rows()  # a map of 80 x 64 heads has more rows than Altair expects


def themed(chart: Any) -> Any:
    """As wide as its place, in type that a projector can show.

    It is changed in place: Altair's `configure` methods each copy and check the whole chart.
    """
    lettering = {"labelFontSize": 13, "titleFontSize": 13, "titleFontWeight": "normal", "labelLimit": 300}
    chart.autosize = {"type": "fit-x", "contains": "padding"}
    chart.padding = {"left": 4, "right": 12, "top": 6, "bottom": 4}
    chart.config = {
        "axis": {**lettering, "labelFlush": False, "titlePadding": 8},
        "legend": {**lettering, "offset": 6},
        "view": {"stroke": None},
    }
    return chart


def finding_colour(convicts: bool) -> str:
    return ORANGE if convicts else BLUE


def colours(field: str, palette: dict[str, str], legend: bool = True) -> Any:
    scale = alt.Scale(domain=list(palette), range=list(palette.values()))
    shown = alt.Legend(title=None, orient="top", symbolOpacity=1) if legend else None
    return alt.Color(f"{field}:N", scale=scale, legend=shown)


def point(
    label: str,
    value: Estimate | float | None,
    interval: Sequence[float | None] | None = None,
    **others: str | float,
) -> Point:
    """A row for `intervals`."""
    if isinstance(value, Estimate):
        interval, value = value.interval, value.value
    low, high = interval or (value, value)
    return {"label": label, "value": value, "low": low, "high": high, **others}


def intervals(
    points: Sequence[Point],
    title: str,
    palette: dict[str, str],
    *,
    domain: tuple[float, float] | None = (0, 1),
    dodge: bool = False,
    legend: bool = True,
    style: str = ".2f",
) -> Any:
    """A dot with its interval for each point, coloured by its "group". `dodge` sets the groups apart."""
    rows = pd.DataFrame(points).dropna(subset="value")
    scale = alt.Scale(domain=domain) if domain else alt.Scale(zero=True)
    base = alt.Chart(rows).encode(
        y=label_axis(list(dict.fromkeys(str(row["label"]) for row in points))),
        color=colours("group", palette, legend),
        tooltip=[
            alt.Tooltip("label:N", title="Row"),
            alt.Tooltip("group:N", title="Kind"),
            alt.Tooltip("value:Q", title=title, format=style),
            alt.Tooltip("low:Q", title="From", format=style),
            alt.Tooltip("high:Q", title="To", format=style),
        ],
    )
    if dodge:
        base = base.encode(yOffset=alt.YOffset("group:N", sort=list(palette)))
    axis = (share_axis if style.endswith("%") else alt.Axis)(tickCount=6, grid=False)
    whiskers = base.mark_rule(strokeWidth=2.5).encode(
        alt.X("low:Q", title=title, scale=scale, axis=axis), x2="high:Q"
    )
    dots = base.mark_circle(size=110, opacity=1).encode(x="value:Q")
    row_height = 14 + 14 * len(palette) if dodge else 27
    return (whiskers + dots).properties(height=row_height * len({row["label"] for row in points}))


def share_axis(**look: Any) -> Any:
    """With as many decimals as keep its labels apart. A fixed number would give 0%, 1%, 1%."""
    return alt.Axis(format="%", **look)


def whole_axis(last: int, most_labels: int = 12, **look: Any) -> Any:
    """For layers, heads and steps, from 0. Vega's own ticks can fall between whole numbers."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if last < step * most_labels)
    return alt.Axis(values=list(range(0, last + 1, step)), format="d", **look)


def label_axis(labels: Sequence[str]) -> Any:
    axis = alt.Axis(ticks=False, domain=False, labelPadding=10, labelOverlap=False)
    return alt.Y("label:N", title=None, scale=alt.Scale(domain=labels), axis=axis)


def control_marks(points: Sequence[Point], legend_side: Literal["top", "bottom"] = "top") -> Any:
    """Hollow marks for what the control models score. A point has a label, a value and a "control"."""
    shapes = {
        name: shape for name, shape in CONTROL_SHAPES.items() if any(p["control"] == name for p in points)
    }
    scale = alt.Scale(domain=list(shapes), range=list(shapes.values()))
    legend = (
        alt.Legend(title=None, orient=legend_side, symbolStrokeColor=GREY, symbolStrokeWidth=1.5)
        if shapes
        else None
    )
    return (
        alt.Chart(pd.DataFrame(points, columns=["label", "value", "control"]))
        .mark_point(size=75, color=GREY, strokeWidth=1.5, opacity=1)
        .encode(
            x="value:Q",
            y="label:N",
            shape=alt.Shape("control:N", scale=scale, legend=legend),
            tooltip=[alt.Tooltip("control:N", title="Control"), alt.Tooltip("value:Q", format=".2f")],
        )
    )


def guide(value: float, channel: str = "x") -> Any:
    """A dashed line, as at chance."""
    rule = alt.Chart(pd.DataFrame({"level": [value]})).mark_rule(
        strokeDash=[5, 4], color=GREY, strokeWidth=1.5
    )
    return rule.encode(**{channel: "level:Q"})


def ticks(points: Sequence[Point]) -> Any:
    """An upright dash at each label's value."""
    mark = alt.Chart(pd.DataFrame(points)).mark_tick(color=GREY, thickness=2, size=26, opacity=1)
    return mark.encode(x="value:Q", y="label:N")
