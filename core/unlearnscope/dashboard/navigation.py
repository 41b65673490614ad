"""The menu, the choice of study, and links from page to page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator_singletons import context_dg_stack, get_default_dg_stack_value

from unlearnscope.dashboard import address, draft
from unlearnscope.dashboard.access import open_study, read_only, store
from unlearnscope.dashboard.escaping import note, plain_errors
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.names import slug

MENU = {
    "Results": {
        "verdict": "gavel",
        "ask": "chat",
        "people": "person_search",
        "where": "layers",
        "sweep": "scatter_plot",
        "heads": "grid_on",
        "ablations": "tune",
        "scores": "scoreboard",
        "compare": "compare_arrows",
        "lab": "science",
        "papers": "article",
    },
    "Share": {"present": "co_present"},
    "Your own study": {"data": "table", "run": "play_circle"},
}
_SIDEBAR_WIDTH = 220


def current_page() -> Any:
    """Set up the styles and the pages, and return the one to run."""
    # A run that follows a fragment's on the same thread is left inside that fragment's containers, and
    # drawing there blanks the page.
    context_dg_stack.set(get_default_dg_stack_value())
    # With no icon of ours, the browser would fetch the page's own from Google.
    icon_file = str(Path(__file__).with_name("icon.svg"))
    st.set_page_config(page_icon=icon_file, layout="wide", initial_sidebar_state=_SIDEBAR_WIDTH)
    st.html(Path(__file__).with_name("style.css"))
    pages = [st.Page(page_file(name), title=name.capitalize()) for icons in MENU.values() for name in icons]
    # The default page is found only at the bare address, so Verdict is there twice.
    front = st.Page(page_file("verdict"), title="Verdict", url_path="front", default=True)
    page = st.navigation([front, *pages], position="hidden")
    st.set_page_config(page_title=f"{page.title} · unlearnscope", initial_sidebar_state=_SIDEBAR_WIDTH)
    st.session_state["page"] = page.title.lower()
    address.note_drawn()
    return page


def require_app() -> None:
    """Until `st.navigation` has once been called, Streamlit answers a link to a page without app.py."""
    if "page" not in st.session_state:
        current_page()
        st.rerun()


def page_file(page: str) -> str:
    return f"pages/{page}.py"


def link_button(
    label: str,
    page: str,
    parameters: Mapping[str, str] | None = None,
    *,
    primary: bool = False,
    key: str = "",
    **look: Any,
) -> None:
    """Go to another page, as one step for Back. Links of one label need a `key` each."""
    with st.container(key=f"link-{'primary' if primary else 'plain'}-{slug(key or label)}", width="content"):
        st.page_link(page_file(page), label=label, query_params=_parameters(page, parameters), **look)


def open_page(page: str, **parameters: str) -> None:
    """Go at once. This leaves two entries in the history, so a visitor's click is better a `link_button`."""
    st.switch_page(page_file(page), query_params=_parameters(page, parameters))


def run_again_button(label: str, key: str) -> None:
    """Open the picked study's settings in the Run form. It is no link, as those must not fill the form."""
    if not read_only() and st.button(label, key=f"again-{slug(key)}"):
        draft.clear(draft.AGAIN)
        draft.update({"stored": st.session_state["study"]})
        open_page("run", kind="again")


def _parameters(page: str, given: Mapping[str, str] | None = None) -> dict[str, str]:
    view = draft.view(page)
    if page == st.session_state["page"]:  # which notes its view only after the menu is drawn
        view = {name: st.query_params[name] for name in view if name in st.query_params}
    return {**address.carried(), **view, **(given or {})}


def _menu() -> None:
    """Streamlit's own menu drops the parameters, and writing them back would add to the history."""
    for section, icons in MENU.items():
        st.html(f'<p class="section">{section}</p>')
        for name, icon in icons.items():
            st.page_link(
                page_file(name), icon=f":material/{icon}:", query_params=_parameters(name), width="stretch"
            )


def sidebar() -> None:
    names: list[str] = []
    asked = st.query_params.get("study")
    with st.sidebar:
        menu = st.container(key="menu", gap=None)
        with plain_errors():  # the menu is still needed if the store cannot be read
            names = store().studies()
        study = st.session_state["study"] = address.read("study", names) if names else None
        if study:
            st.selectbox("Study", names, **address.bound("study", study, address.change_study))
        if read_only():
            note("Read-only: this dashboard starts no jobs and saves nothing.")
    with menu:
        _menu()
    if asked and names and asked not in names:
        st.toast("The study that this link names is not here. Another is shown.", duration="long")


def picked_study() -> StudyResults | None:
    name = st.session_state.get("study")
    return open_study(name) if name else None
