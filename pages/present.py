"""Step through the pinned views in large type, and export the study."""

from functools import partial
from html import escape as escape_html
from typing import Any

import pandas as pd
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.stages.results import StudyResults
from unlearnscope.store.pins import Pin, Pins
from unlearnscope.views.export import files
from unlearnscope.views.export.stamp import stamp

STYLE = """<style>
.st-key-slide .headline { font-size: clamp(1.6rem, 2.4vw, 2.8rem); margin: 0; padding: 0; }
.st-key-slide p { line-height: 1.25; }
.st-key-slide .subject { font-size: clamp(1.1rem, 1.3vw, 1.5rem); margin: 0.3rem 0 0; opacity: 0.8; }
.st-key-slide .figures table { font-size: clamp(1rem, 1.25vw, 1.5rem); }
</style>"""
PROJECTING = """<style>
[data-testid="stSidebar"], [data-testid="stHeader"] { display: none; }
[data-testid="stMainBlockContainer"] { padding-top: 1rem !important; max-width: none !important; }
</style>"""
ZOOMS = (100, 130, 160, 200)


def enlarged(spec: dict[str, Any], zoom: float) -> dict[str, Any]:
    config, size = dict(spec.get("config", {})), 8 + 8 * zoom
    for part in ("axis", "legend", "header"):
        labels = {"labelFontSize": size, "titleFontSize": size, "labelLimit": 24 * size, "titleLimit": 0}
        config[part] = {**config.get(part, {}), **labels}
    return {**taller(spec, zoom), "config": config}


def taller(part: Any, zoom: float) -> Any:
    """Heights and the type of text marks grow. Widths follow the screen by themselves."""
    if isinstance(part, list):
        return [taller(one, zoom) for one in part]
    if not isinstance(part, dict):
        return part
    grown = {
        key: value * zoom for key in ("height", "fontSize") if isinstance(value := part.get(key), int | float)
    }
    return {
        key: value if key in ("datasets", "data") else taller(value, zoom) for key, value in part.items()
    } | grown


def slide(pin: Pin, exhibit: dict[str, Any], results: StudyResults, zoom: float) -> None:
    with st.container(key="slide", gap="xsmall"):
        subject = f'<p class="subject">{escape_html(exhibit["title"])}</p>' if pin.caption else ""
        st.html(f'<h1 class="headline">{escape_html(pin.caption or exhibit["title"])}</h1>{subject}')
        if exhibit.get("spec"):
            st.vega_lite_chart(spec=enlarged(exhibit["spec"], zoom), width="stretch", alt=exhibit["title"])
        else:
            dashboard.table(pd.DataFrame(exhibit["table"]))
        dashboard.prose(exhibit["caption"])
    if pin.is_of(results.record):
        dashboard.note(
            " · ".join(f"{label}: {text}" for label, text in stamp(results).items() if label != "Versions")
        )
    else:
        st.info("This view was pinned from an earlier study of this name. The report leaves it out.")


def arrange(board: Pins, pins: list[Pin], pin: Pin, exhibit: dict[str, Any]) -> None:
    def move(steps: int) -> None:
        board.move(pin.id, steps)
        order = [one.id for one in board.list(pin.study) for _ in one.exhibits]
        dashboard.address.write("slide", order.index(pin.id) + 1 if pin.id in order else 1)

    key = f"caption-{pin.id}"
    with st.popover("Arrange", icon=":material/edit:"):
        st.text_input(
            "Caption",
            pin.caption,
            max_chars=300,
            key=key,
            on_change=lambda: board.edit(pin.id, caption=st.session_state[key]),
        )
        with st.container(horizontal=True):
            st.button("Move earlier", on_click=move, args=(-1,), disabled=pin is pins[0])
            st.button("Move later", on_click=move, args=(1,), disabled=pin is pins[-1])
        with st.container(horizontal=True):
            st.button("Remove this view", on_click=board.remove, args=(pin.id,), help="With all its slides.")
            if others := [one for one in pin.exhibits if one is not exhibit]:
                st.button("Remove this slide", on_click=partial(board.edit, pin.id, exhibits=others))


def presentation(board: Pins, pins: list[Pin], results: StudyResults) -> None:
    slides = [(pin, exhibit) for pin in pins for exhibit in pin.exhibits]
    number = dashboard.address.read("slide", range(1, len(slides) + 1))
    pin, exhibit = slides[number - 1]
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, shortcut, target in (("Previous", "Left", number - 1), ("Next", "Right", number + 1)):
            st.button(
                label,
                shortcut=shortcut,
                disabled=not 1 <= target <= len(slides),
                on_click=dashboard.address.write,
                args=("slide", target),
            )
        dashboard.prose(f"Slide {number} of {len(slides)}")
        dashboard.address.toggle(
            "Slides only", "project", help="Hide the menu and the rest of this page, for a projector."
        )
        zoom = dashboard.address.select(
            "Size of figures",
            "zoom",
            ZOOMS,
            format_func="{}%".format,
            label_visibility="collapsed",
            width=100,
        )
        if st.button("Open the live view", icon=":material/open_in_new:"):
            dashboard.open_page(pin.page, **pin.params)
        if not dashboard.read_only():
            arrange(board, pins, pin, exhibit)
    slide(pin, exhibit, results, zoom / 100)


def downloads(results: StudyResults) -> None:
    offers = {
        "html": (
            "HTML report",
            "One file that works offline: verdicts, pinned views, all figures and tables.",
        ),
        "csv": ("Tables as CSV", "A zip with a file for each table."),
        "latex": ("Tables as LaTeX", "A zip with a booktabs table in each file."),
        "bundle": ("Bundle", "All results, without weights. Import it on another machine's Run page."),
    }
    st.subheader("Take it with you", anchor=False)
    for (kind, (label, meaning)), column in zip(offers.items(), st.columns(len(offers)), strict=True):
        with column:
            st.download_button(
                label,
                partial(files.download_bytes, results, kind),
                files.download_name(results, kind),
                icon=":material/download:",
                on_click="ignore",
                width="stretch",
            )
            dashboard.note(meaning)


results, board = dashboard.picked_study(), Pins(dashboard.store().home)
pins = [pin for pin in board.list(results.name) if pin.exhibits] if results else []
if results and pins and dashboard.address.read("project", (0, 1)):
    st.html(STYLE + PROJECTING)
    presentation(board, pins, results)
    st.stop()

results = dashboard.study_page(
    "Present", "Step through the views you pinned, and export the study.", pin=False
)
st.html(STYLE)
if pins:
    presentation(board, pins, results)
elif dashboard.read_only():
    st.info("No view of this study has been pinned.")
else:
    st.info("Nothing is pinned yet. Set up a view on any results page, then press Pin at its top right.")
st.divider()
downloads(results)
