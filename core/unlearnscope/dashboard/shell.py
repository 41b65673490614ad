"""What stands around every page: the menu, the styles and the choice of study."""

from pathlib import Path
from typing import Any

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import open_study, read_only, store
from unlearnscope.dashboard.text import note
from unlearnscope.stages.results import StudyResults

MENU = {
    "Results": {
        "verdict": "gavel",
        "heads": "grid_on",
        "ablations": "tune",
        "scores": "scoreboard",
        "compare": "compare_arrows",
        "lab": "science",
    },
    "Share": {"present": "co_present"},
    "Your own study": {"data": "table", "run": "play_circle"},
}
_SIDEBAR_WIDTH = 220


def navigation() -> Any:
    """Draw the menu, and return the page to run."""
    # With no icon of ours, the browser would fetch the page's own from Google.
    icon_file = str(Path(__file__).with_name("icon.svg"))
    st.set_page_config(page_icon=icon_file, layout="wide", initial_sidebar_state=_SIDEBAR_WIDTH)
    st.html(Path(__file__).with_name("style.css"))
    pages = {
        section: [
            st.Page(page_file(name), title=name.capitalize(), icon=f":material/{icon}:")
            for name, icon in icons.items()
        ]
        for section, icons in MENU.items()
    }
    page = st.navigation(pages, expanded=True)
    st.set_page_config(page_title=f"{page.title} · unlearnscope", initial_sidebar_state=_SIDEBAR_WIDTH)
    st.session_state["page"] = page.title.lower()
    return page


def require_shell() -> None:
    """Until `st.navigation` has once been called, Streamlit answers a link to a page without app.py."""
    if "page" not in st.session_state:
        navigation()
        st.rerun()


def page_file(page: str) -> str:
    return f"pages/{page}.py"


def open_page(page: str, **parameters: str) -> None:
    st.switch_page(page_file(page), query_params=parameters)


def study_picker() -> None:
    names, asked = store().studies(), st.query_params.get("study")
    with st.sidebar:
        st.session_state["study"] = address.select("Study", "study", names, sticky=True) if names else None
        if read_only():
            note("Read-only: this dashboard starts no jobs and saves nothing.")
    if asked and names and asked not in names:
        st.toast("The study that this link names is not here. Another is shown.", duration="long")


def picked_study() -> StudyResults | None:
    name = st.session_state.get("study")
    return open_study(name) if name else None
