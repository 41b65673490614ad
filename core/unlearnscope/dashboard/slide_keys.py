"""Step through slides by button, keyboard or clicker. The slide's number lives in the address."""

from pathlib import Path

import streamlit as st

from unlearnscope.dashboard import address

_KEY = "slide-keys"
_HTML = """<div class="slide-keys">
<button title="Left or Page Up">Previous</button><button title="Right, Page Down or Space">Next</button>
<span></span></div>"""
_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def slide_keys(number: int, count: int, projecting: bool) -> None:
    def asked() -> dict[str, object]:
        return st.session_state.get(_KEY, {}).get("asked") or {}

    def go() -> None:
        if wanted := asked():
            address.update(slide=wanted.get("slide"), project=wanted.get("project") or None)

    shown = {"slide": number, "count": count, "project": int(projecting), "answered": asked().get("id")}
    mount = st.components.v2.component("slide_keys", html=_HTML, js=_SCRIPT, isolate_styles=False)
    mount(key=_KEY, data=shown, on_asked_change=go, width="content")
