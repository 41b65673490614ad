"""Draw an exhibit: its chart or a figure to explore, its table and its downloads."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from html import escape as escape_html
from typing import Any, Literal

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from unlearnscope.dashboard.escaping import escape, note
from unlearnscope.dashboard.glossary import GLOSSARY
from unlearnscope.dashboard.navigation import picked_study
from unlearnscope.dashboard.pinning import remember_shown
from unlearnscope.export.masked_views import masked_exhibit, private_studies, shown_studies
from unlearnscope.stages.masking.masked_study import shareable
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.drawing import BLUE, ORANGE
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.table_cells import Brief, as_text, column_groups, group_and_heading
from unlearnscope.views.terms import COLUMN_NOTES

Mark = Mapping[str, str]  # the fields of a mark that was clicked

REVEAL = "Reveal names and texts"
REVEAL_HELP = "While this is off, people have pseudonyms, and their values and texts are masked."
_FIGURES = {"SVG": "svg", "PNG": "png", "PDF": "pdf"}
_TABLES = {"CSV": ("csv", "csv"), "LaTeX": ("latex", "tex")}
_LONG_TABLE = 40  # rows; a longer one scrolls and sorts
_SELECTIONS: dict[str, tuple[Literal["lasso", "points", "box"], ...]] = {
    "click": ("points",),
    "lasso": ("points", "box", "lasso"),
}


def show(
    exhibit: Exhibit,
    *,
    with_table: bool = False,
    on_click: Callable[[Mark], None] | None = None,
) -> None:
    """A chart's table is folded away unless `with_table`."""
    if exhibit.spec:
        with _framed(exhibit, with_table):
            _chart(exhibit, on_click)
        return
    remember_shown(exhibit)
    with st.container(key=f"exhibit-{exhibit.name}", gap="xsmall"):
        heading(exhibit)
        table(exhibit.table)


def show_finding(
    exhibit: Exhibit | None,
    absence: str = "",
    *,
    figure: go.Figure | None = None,
    on_click: Callable[[Mark], None] | None = None,
) -> None:
    """Under its headline, or else how to fill its place. `figure` takes the chart's place on the page."""
    if exhibit is None:
        st.info(escape(absence))
        return
    if figure:
        explore(exhibit.headed, figure)
    else:
        show(exhibit.headed, on_click=on_click)
    remember_shown(exhibit)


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
    with _framed(exhibit, with_table):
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
        if by == "click":
            _mark_in_every_panel(screen)


def _mark_in_every_panel(screen: _OnScreen) -> None:
    """Plotly moves the mark only in the panel that was clicked, and a new figure would lose the zoom."""
    marks = _marks(screen.given, screen.selected)
    figures = f'document.querySelectorAll(".st-key-{screen.key} .js-plotly-plot")'
    move = f"Plotly.restyle(figure, {{selectedpoints: {list(marks.values())}}}, {list(marks)})"
    st.html(f"<script>{figures}.forEach(figure => {move})</script>", unsafe_allow_javascript=True)


def _marks(figure: go.Figure, selected: set[int]) -> dict[int, list[int]]:
    """For each trace that has ids, the places of the selected ones."""
    return {
        place: np.flatnonzero(np.isin(trace.customdata, list(selected))).tolist()
        for place, trace in enumerate(figure.data)
        if trace.customdata is not None
    }


def _on_screen(name: str, figure: go.Figure, selected: set[int]) -> _OnScreen:
    """Any change to a figure resets its zoom, so it is sent anew only if the browser shows something else."""
    state = st.session_state
    last: _OnScreen | None = state.get(f"explored-{name}")
    if last and last.given is figure and last.selected == selected and last.key in state:
        return last
    sent = go.Figure(figure)
    for place, points in _marks(figure, selected).items() if selected else ():
        sent.data[place].selectedpoints = points
    state["figures-sent"] = state.get("figures-sent", 0) + 1
    state[f"explored-{name}"] = _OnScreen(figure, sent, selected, f"figure-{state['figures-sent']}")
    return state[f"explored-{name}"]


@contextmanager
def _framed(exhibit: Exhibit, with_table: bool) -> Iterator[None]:
    """The place of a picture: its title above, and its caption and table below."""
    remember_shown(exhibit)
    with st.container(key=f"exhibit-{exhibit.name}", gap="xsmall"):
        _title(exhibit)
        yield
        note(exhibit.caption)
        if with_table:
            table(exhibit.table)
            return
        numbers = st.expander("The numbers", key=f"numbers-{exhibit.name}", on_change="rerun", type="compact")
        if numbers.open:
            with numbers:
                table(exhibit.table)


def heading(exhibit: Exhibit) -> None:
    with st.container(gap=None):
        _title(exhibit)
        if exhibit.caption:
            note(exhibit.caption)


def _title(exhibit: Exhibit) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.subheader(escape(exhibit.title), anchor=False)
        downloads(exhibit)


def table(rows: pd.DataFrame) -> None:
    """Cells stay text, which those of `st.table` do not. Terms of the glossary explain themselves."""
    texts, groups = as_text(rows), column_groups(rows)
    if len(rows) > _LONG_TABLE and not groups:
        columns = {
            name: st.column_config.Column(help=_meaning(name) or COLUMN_NOTES.get(name)) for name in rows
        }
        st.dataframe(texts, hide_index=True, column_config=columns)
        return
    head = "".join(
        f'<th scope="col">{term(name)}<small>{"" if groups else COLUMN_NOTES.get(name, "")}</small></th>'
        for _, name in map(group_and_heading, rows.columns)
    )
    if groups:
        above = (f'<th scope="colgroup" colspan="{span}">{escape_html(name)}</th>' for name, span in groups)
        head = f"{''.join(above)}</tr><tr>{head}"
    body = "".join(
        f"<tr><td>{term(first)}</td>{''.join(map(_cell, cells[1:], others))}</tr>"
        for cells, (first, *others) in zip(*(t.itertuples(index=False) for t in (rows, texts)), strict=True)
    )
    look = f"figures{' grouped' * bool(groups)}"
    st.html(f'<div class="{look}"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>')


def tile(label: str, value: str, small: str, is_main: bool) -> None:
    """One figure in large type."""
    st.html(
        f'<div class="tile{" own" * is_main}"><div>{term(label)}</div>'
        f"<b>{escape_html(value)}</b> <small>{escape_html(small)}</small></div>"
    )


def term(word: object) -> str:
    """As HTML, with its meaning on hover if the glossary has it."""
    meaning, text = _meaning(word), escape_html(str(word))
    return f'<abbr title="{escape_html(meaning)}">{text}</abbr>' if meaning else text


def _meaning(word: object) -> str | None:
    """Terms such as "F1, retain", "own wording 2" and "loss after gates" are looked up by their start."""
    start = re.split(r",| \(| \d+$|(?<=^loss after) ", str(word).lower())[0]
    return GLOSSARY.get(start.removeprefix("recovery by "))


def _cell(cell: object, written: object) -> str:
    text, look = str(written), ""
    if isinstance(cell, Brief):
        look = f' title="{escape_html(cell.in_full)}"'
        if shade := cell.shade:
            look += f' style="background: {BLUE if shade > 0 else ORANGE}{round(255 * abs(shade)):02x}"'
    return f"<td{' class=short' * (len(text) < 24)}{look}>{escape_html(text)}</td>"


def _chart(exhibit: Exhibit, on_click: Callable[[Mark], None] | None) -> None:
    # A chart that kept its selection would not report a second click on the same mark.
    clicks = st.session_state.get("chart-clicks", 0)
    key = f"chart-{exhibit.name}-{clicks if on_click else 0}"

    def clicked() -> None:
        st.session_state["chart-clicks"] = clicks + 1
        for points in st.session_state[key].selection.values():
            if on_click and points:
                on_click(points[0])

    st.vega_lite_chart(
        spec=exhibit.spec,
        width="stretch",
        key=key,
        on_select=clicked if on_click else "ignore",
        alt=exhibit.title,
    )


def downloads(exhibit: Exhibit, title: str = "Save") -> None:
    results = picked_study()
    assert results
    kinds = {f"Figure as {label}": (kind, kind) for label, kind in _FIGURES.items() if exhibit.spec}
    kinds |= {f"Table as {label}": kind_and_suffix for label, kind_and_suffix in _TABLES.items()}
    with st.popover(title, icon=":material/download:", type="tertiary"):
        is_private = bool(private_studies(exhibit, results))
        reveal = is_private and st.toggle(
            REVEAL, key=f"reveal-{results.name}-{exhibit.name}", help=REVEAL_HELP
        )
        # Only the first word of an exhibit's name is certain to be no person's.
        stem = f"{exhibit.name.partition('-')[0]}-masked" if is_private and not reveal else exhibit.name
        for label, (kind, suffix) in kinds.items():
            make, key = partial(_file, exhibit, kind, results, reveal), f"save-{exhibit.name}.{suffix}"
            st.download_button(label, make, f"{stem}.{suffix}", key=key, on_click="ignore", type="tertiary")


def _file(exhibit: Exhibit, kind: Any, results: StudyResults, reveal: bool) -> bytes | str:
    from unlearnscope.export import figure_bytes, table_text

    studies = shown_studies(exhibit, results)
    if not reveal:
        exhibit, studies = masked_exhibit(exhibit, results), list(map(shareable, studies))
    return (figure_bytes if kind in _FIGURES.values() else table_text)(exhibit, kind, *studies)
