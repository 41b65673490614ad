"""A page draws itself again when its preview or job ends. A click at that moment must still count."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dashboard import parameters, serving, settle

pytestmark = pytest.mark.browser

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


def test_a_click_counts_while_the_page_is_about_to_draw_itself_again(page, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / ".streamlit", tmp_path / ".streamlit")
    (app := tmp_path / "app.py").write_text(SLOW_PAGE)
    with serving(tmp_path, app) as served:
        page.goto(served.url)
        page.get_by_text("Ending").wait_for()
        page.get_by_text("Second").click()
        page.wait_for_url(lambda _: parameters(page) == {"kind": "b"})
        settle(page)
        expect(page.get_by_text("Drawn for")).to_have_text("Drawn for b")
