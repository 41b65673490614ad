"""Show a Plotly figure whose points can be clicked or lassoed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from unlearnscope.dashboard.display import framed
from unlearnscope.views.exhibit import Exhibit

_SELECTIONS: dict[str, tuple[Literal["lasso", "points", "box"], ...]] = {
    "click": ("points",),
    "lasso": ("points", "box", "lasso"),
}


@dataclass
class _OnScreen:
    given: go.Figure
    sent: go.Figure  # with the points marked that were selected when it was sent
    selected: set[int]  # in the browser now
    key: str


def explore(
    exhibit: Exhibit,
    figure: go.Figure,
    *,
    selected: Sequence[int] = (),
    on_select: Callable[[list[int]], None] | None = None,
    by: Literal["click", "lasso"] = "click",
    with_table: bool = False,
) -> None:
    """As `show`, with `figure` in the chart's place. The exhibit is what is saved and pinned.

    A point's id is the whole number in its trace's `customdata`. `on_select` gets the ids that the visitor
    picked (none when the selection is cleared) and should write them to the address, from where they come
    back as `selected`. The zoom outlasts a selection if the figure comes from `cached`.
    """
    with framed(exhibit, with_table):
        if on_select is None:
            st.plotly_chart(figure, key=f"figure-{exhibit.name}", alt=exhibit.title)
            return
        screen = _on_screen(exhibit.name, figure, set(selected))

        def report() -> None:
            points = st.session_state[screen.key].selection.points
            traces = [trace.customdata for trace in figure.data]
            screen.selected = {
                int(ids[point["point_index"]])
                for point in points
                if (ids := traces[point["curve_number"]]) is not None
            }
            on_select(sorted(screen.selected))

        st.plotly_chart(
            screen.sent, key=screen.key, on_select=report, selection_mode=_SELECTIONS[by], alt=exhibit.title
        )


def _on_screen(name: str, figure: go.Figure, selected: set[int]) -> _OnScreen:
    """Any change to a figure resets its zoom, so it is sent anew only if the browser shows something else."""
    state = st.session_state
    last: _OnScreen | None = state.get(f"explored-{name}")
    if last and last.given is figure and last.selected == selected and last.key in state:
        return last
    sent = go.Figure(figure)
    for trace in sent.data:
        if selected and trace.customdata is not None:
            trace.selectedpoints = np.flatnonzero(np.isin(trace.customdata, list(selected))).tolist()
    state["figures-sent"] = state.get("figures-sent", 0) + 1
    state[f"explored-{name}"] = _OnScreen(figure, sent, selected, f"figure-{state['figures-sent']}")
    return state[f"explored-{name}"]
