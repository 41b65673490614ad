"""A page watches its preview or job, and draws itself again at the end. A click must count at any moment."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dashboard import go_to, parameters, serving, settle

pytestmark = pytest.mark.browser
ROOT = Path(__file__).parents[2]

# The pauses stretch two moments that are short on an idle machine.
SLOW_PAGE = """
import time
import streamlit as st
from unlearnscope.dashboard import address

st.title("Page")
if "kind" in st.query_params:
    time.sleep(4)
st.text("Drawn for " + address.labelled("Kind", "kind", {"a": "First", "b": "Second"}))

@st.fragment(run_every=1)
def wait():
    if st.session_state.get("waited"):
        st.session_state["ended"] = True
        st.text("Ending")
        try:
            st.rerun()
        finally:
            time.sleep(3)
    st.session_state["waited"] = True

if not st.session_state.get("ended"):
    wait()
"""
ENDLESS_PREVIEW = """
import time
from streamlit.runtime.scriptrunner import script_runner
from unlearnscope.dashboard import preview, text

preview._Work.__init__ = lambda work, key, settings: setattr(work, "key", key)
preview._Work.result = lambda work: None
preview.note = lambda _: text.note(f"Looked at {time.time()}")
script_runner._clean_problem_modules = lambda: time.sleep(1.5)  # called once a run has ended
"""


def test_a_click_counts_while_the_page_is_about_to_draw_itself_again(page, tmp_path):
    shutil.copytree(ROOT / ".streamlit", tmp_path / ".streamlit")
    (app := tmp_path / "app.py").write_text(SLOW_PAGE)
    with serving(tmp_path, app) as served:
        page.goto(served.url)
        page.get_by_text("Ending").wait_for()
        page.get_by_text("Second").click()
        page.wait_for_url(lambda _: parameters(page) == {"kind": "b"})
        settle(page)
        expect(page.get_by_text("Drawn for")).to_have_text("Drawn for b")


def test_another_page_opens_while_a_preview_is_being_looked_at(page, tmp_path):
    for folder in (".streamlit", "pages"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (app := tmp_path / "app.py").write_text(ENDLESS_PREVIEW + (ROOT / "app.py").read_text())
    with serving(tmp_path, app) as served:
        page.goto(f"{served.url}/data")
        settle(page)
        page.get_by_role("link", name="Use these facts in a run").click()
        look = page.get_by_text("Looked at")
        first = look.inner_text()
        expect(look).not_to_have_text(first)
        go_to(page, "Data")
        expect(page.get_by_label("Identities", exact=True)).to_be_visible()
