"""A page watches its preview or job, and draws itself again at the end. A click must count at any moment."""

import re
import shutil
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect
from streamlit.proto.BackMsg_pb2 import BackMsg

from dashboard import go_to, parameters, serving, settle

pytestmark = [pytest.mark.browser, pytest.mark.slow]
ROOT = Path(__file__).parents[2]

# The pauses stretch moments that are short on an idle machine.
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
EMPTY_PAGE = """
import time
import streamlit as st
from unlearnscope.dashboard import address, page_frame

st.title("Page")
page_frame.read_only = lambda: time.sleep(4) or True  # asked between the message and the page's end
page_frame.empty_state("Nothing for " + address.labelled("Kind", "kind", {"a": "First", "b": "Second"}))
"""
EVERY_CONTROL = """
import streamlit as st
from unlearnscope.dashboard import address

st.title("Page")
address.segments("Kind", "kind", list("abc"))
address.select("Study", "study", list("abc"))
address.several("People", "people", list("abc"))
address.several("Roles", "roles", list("abc"), pills=True)
address.slider("Heads", "k", 1, 9, 1)
address.steps("Rate", "rate", list("abc"), "a")
address.span("Layers", "layers", 0, 9)
address.toggle("Lot", "lot")
address.text("Columns", "columns")
address.number("Identities", "identities", 1, 99, 60)
if st.button("Start"):
    st.text("Started")

@st.fragment(run_every=1)
def wait():
    st.session_state["looks"] = st.session_state.get("looks", 0) + 1
    if st.session_state["looks"] == 2:
        st.rerun()

if st.session_state.get("looks", 0) < 2:
    wait()
else:
    st.text("Drawn again")
"""
ENDLESS_PREVIEW = """
import time
from streamlit.runtime.scriptrunner import script_runner
from unlearnscope.dashboard import escaping, run_preview

run_preview._Work.__init__ = lambda work, key, settings: setattr(work, "key", key)
run_preview._Work.result = lambda work: None
run_preview.note = lambda _: escaping.note(f"Looked at {time.time()}")
script_runner._clean_problem_modules = lambda: time.sleep(1.5)  # called once a run has ended
"""


LATE_REQUESTS = """
import time
import streamlit as st
from unlearnscope.dashboard import address

if "slow" in st.query_params and not hasattr(address, "at_once"):
    address.at_once = address.latest
    address.latest = lambda: time.sleep(0.5) or address.at_once()
address.note_drawn()
st.title("Page")
kind = address.labelled("Kind", "kind", {"a": "First", "b": "Second"})
st.text(f"Drawn for {kind} {address.toggle('Lot', 'lot')} {st.session_state.get('ended', False)}")

@st.fragment(run_every=0.5)
def wait():
    if st.session_state.get("ticked"):
        st.session_state["ended"] = True
        address.redraw()
    st.session_state["ticked"] = kind == "b"

if "timer" in st.query_params and not st.session_state.get("ended"):
    wait()
"""


def serving_app(folder, text):
    shutil.copytree(ROOT / ".streamlit", folder / ".streamlit")
    (app := folder / "app.py").write_text(text)
    return serving(folder, app)


def test_a_click_counts_while_the_page_is_about_to_draw_itself_again(page, tmp_path):
    with serving_app(tmp_path, SLOW_PAGE) as served:
        page.goto(served.url)
        page.get_by_text("Ending").wait_for()
        page.get_by_text("Second").click()
        page.wait_for_url(lambda _: parameters(page) == {"kind": "b"})
        settle(page)
        expect(page.get_by_text("Drawn for")).to_have_text("Drawn for b")


def test_no_request_that_left_before_the_browser_heard_of_a_change_undoes_it(page, tmp_path):
    held, holding = [], []

    def relay(socket):
        server = socket.connect_to_server()
        server.on_message(lambda message: held.append((socket, message)) if holding else socket.send(message))

    def before_any_answer(*labels):
        settle(page)
        holding.append(True)
        for label in labels:
            page.get_by_text(label).click()
        page.wait_for_timeout(3000)
        holding.clear()
        while held:
            socket, message = held.pop(0)
            socket.send(message)

    page.route_web_socket(re.compile("/stream"), relay)
    with serving_app(tmp_path, LATE_REQUESTS) as served:
        served.open(page, timer=1)
        before_any_answer("Second")
        expect(page.get_by_text("Drawn for")).to_contain_text("False True")
        assert page.get_by_text("Drawn for").inner_text() == "Drawn for b False True"

        served.open(page, slow=1)  # so that the second click also breaks into the first one's callback
        before_any_answer("Second", "Lot")
        expect(page.get_by_text("Drawn for")).to_contain_text("True False")
        assert page.get_by_text("Drawn for").inner_text() == "Drawn for b True False"
        assert parameters(page) == {"slow": "1", "kind": "b", "lot": "1"}


def test_a_click_counts_when_a_tick_overtakes_it(page, tmp_path):
    ticks, overtaken = [], []

    def relay(socket):
        server = socket.connect_to_server()

        def send(data):
            request = BackMsg.FromString(data)
            if request.rerun_script.fragment_id:
                ticks.append(request.rerun_script.fragment_id)
                return
            if ticks and request.HasField("rerun_script"):
                request.rerun_script.fragment_id = ticks[0]
                server.send(request.SerializeToString())
                overtaken.append(partial(server.send, data))
                return
            server.send(data)

        socket.on_message(send)

    page.route_web_socket(re.compile("/stream"), relay)
    with serving_app(tmp_path, LATE_REQUESTS) as served:
        served.open(page, timer=1)
        while not ticks:
            page.wait_for_timeout(100)
        page.get_by_text("Second").click()
        page.wait_for_url(lambda _: "kind" in parameters(page))
        overtaken[0]()
        expect(page.get_by_text("Drawn for")).to_have_text("Drawn for b False False")


def test_a_click_counts_while_a_page_ends_early(page, tmp_path):
    with serving_app(tmp_path, EMPTY_PAGE) as served:
        page.goto(served.url)
        page.get_by_text("Nothing for a").wait_for()
        page.get_by_text("Second").click()
        expect(page.get_by_text("Nothing for")).to_have_text("Nothing for b")


def test_controls_that_load_after_the_page_was_drawn_again_keep_their_values(page, tmp_path):
    link = "kind=b&study=b&people=b&roles=b,c&k=4&rate=b&layers=2-5&lot=1&columns=q&identities=6"
    scripts = re.compile(r"/(ButtonGroup|Selectbox|Multiselect|Slider|Checkbox|\w+Input)\.")
    held = []  # the browser fetches a control's script when it first meets one
    page.route(scripts, lambda route: held.append(route))
    with serving_app(tmp_path, EVERY_CONTROL) as served:
        page.goto(f"{served.url}/?{link}")
        page.get_by_text("Drawn again").wait_for()
        assert held
        page.unroute_all()
        settle(page)
        page.get_by_role("button", name="Start").click()
        page.get_by_text("Started").wait_for()
        assert parameters(page) == dict(parse_qsl(link))


def test_another_page_opens_while_a_preview_is_being_looked_at(page, tmp_path):
    shutil.copytree(ROOT / "pages", tmp_path / "pages")
    with serving_app(tmp_path, ENDLESS_PREVIEW + (ROOT / "app.py").read_text()) as served:
        page.goto(f"{served.url}/data")
        settle(page)
        page.get_by_role("link", name="Use these facts in a run").click()
        look = page.get_by_text("Looked at")
        first = look.inner_text()
        expect(look).not_to_have_text(first)
        go_to(page, "Data")
        expect(page.get_by_label("Identities", exact=True)).to_be_visible()
