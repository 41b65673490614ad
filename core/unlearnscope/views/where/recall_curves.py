"""The chart of recall against a number of parts."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import pandas as pd

from unlearnscope.stats import Estimate
from unlearnscope.views import drawing


def recall_curves(
    curves: Mapping[str, Mapping[int, Estimate]], palette: dict[str, str], counted: str, marked: int
) -> Any:
    """`counted` says what the numbers of parts are. The `marked` one gets an upright line."""
    points = pd.DataFrame(
        {"size": size, "group": group, **vars(recall)}
        for group, curve in reversed(list(curves.items()))  # the first is drawn on top
        for size, recall in curve.items()
    )
    across = alt.X("size:O", title=counted, axis=alt.Axis(labelAngle=0))
    base = alt.Chart(points).encode(across, drawing.colours("group", palette))
    down = alt.Y("value:Q", title="Recall", scale=alt.Scale(domain=(0, 1)), axis=alt.Axis(format=".0%"))
    chart = alt.layer(
        base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q"),
        alt.Chart(pd.DataFrame({"size": [marked]}))
        .mark_rule(color=drawing.MARKED, strokeWidth=2)
        .encode(across),
        base.mark_line(point=True, strokeWidth=2.5).encode(
            down, tooltip=["group:N", "size:O", alt.Tooltip("value:Q", title="Recall", format=".0%")]
        ),
        height=240,
    )
    return drawing.themed(chart)
