"""How a page begins, and what it shows in place of results."""

from typing import NoReturn

import streamlit as st
from streamlit.runtime.scriptrunner import StopException

from unlearnscope.dashboard import navigation, pinning
from unlearnscope.dashboard.access import finished_study, read_only, store
from unlearnscope.dashboard.escaping import escape, note, prose
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.stages.results import MASKED_NOTE, StudyResults
from unlearnscope.study.options import flags_as_fields
from unlearnscope.views.terms import NO_UNSEEN

# Streamlit's own option would take these buttons from every study.
_NO_UNMASKED_DOWNLOADS = """<style>
[data-testid="stElementToolbarButton"]:has([aria-label^="Download"]),
.modebar-btn[data-title^="Download"] { display: none; }
</style>"""


def header(title: str, purpose: str, pin: bool = False) -> None:
    """The first call of every page."""
    navigation.require_app()
    pinning.forget_shown()
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.title(escape(title), anchor=False, width="content")
        prose(purpose)
        if pin and not read_only():
            pinning.pin_control()


def study_page(title: str, purpose: str, pin: bool = True, needs_unseen: bool = False) -> OpenedStudy:
    """The header of a page about the picked study. With no study that it can show, the page ends here."""
    results = navigation.picked_study()
    header(title, purpose, pin and results is not None)
    if results is None:
        store().studies()  # a damaged store says so here, and does not pass for an empty one
        empty_state("There is no study here yet. Run one, and its results appear on this page.")
    if results.record.provenance.example:
        _example_notice()
    if results.is_private:
        st.html(_NO_UNMASKED_DOWNLOADS)
    if results.is_masked:
        with st.sidebar:
            note(f"This study is masked. {MASKED_NOTE}")
    if needs_unseen and not results.assignment.is_testable:
        empty_state(NO_UNSEEN)
    return finished_study(results.name)


def _example_notice() -> None:
    """Across the first page. The others need their height for figures, and have it in the sidebar."""
    if st.session_state["page"] == "verdict":
        place = st.container(horizontal=True, vertical_alignment="center", key="example")
    else:
        place = st.sidebar.container(gap="xsmall")
    with place:
        note("This is the example study. Its people are invented.")
        if not read_only():
            navigation.link_button("Run your own", "run", icon=":material/play_circle:")


def empty_state(message: str, page: str | None = "run", action: str = "Run a study") -> NoReturn:
    """Say what to do next, offer the page where it is done, and end this one."""
    st.info(escape(message))
    if page and not read_only():
        navigation.link_button(action, page, primary=True)
    end_page()


def end_page() -> NoReturn:
    """`st.stop` would also throw away a click or an upload that has just arrived."""
    raise StopException


def failed_checkpoints(results: StudyResults) -> None:
    for name, why in results.summary()["failed"].items():
        st.warning(escape(f"{name} was left out: {flags_as_fields(why)}"))
