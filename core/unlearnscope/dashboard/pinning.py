"""Pin the view on screen to the study's presentation."""

import streamlit as st

from unlearnscope.dashboard.access import open_study, read_only, store
from unlearnscope.export.masked_views import pin_record
from unlearnscope.store.pins import Pins
from unlearnscope.views.exhibit import Exhibit


def forget_shown() -> None:
    st.session_state["shown"] = {}


def remember_shown(exhibit: Exhibit) -> None:
    st.session_state.setdefault("shown", {})[exhibit.name] = exhibit


def pin_control() -> None:
    with st.popover("Pin", icon=":material/push_pin:"), st.form("pin", clear_on_submit=True, border=False):
        st.text_input(
            "Caption",
            key="pin-caption",
            max_chars=300,
            placeholder="What should the audience see here?",
            width=360,
        )
        # A callback runs before the page does, while `shown` still holds what the visitor is looking at.
        st.form_submit_button("Pin this view", type="primary", on_click=_pin)


def _pin() -> None:
    state = st.session_state
    if read_only():
        return
    exhibits = [pin_record(exhibit, open_study(state["study"])) for exhibit in state["shown"].values()]
    if not exhibits:
        st.toast("This view has no figure or table to pin yet.")
        return
    Pins(store().home).add(
        state["study"], state["page"], st.query_params.to_dict(), state["pin-caption"], exhibits
    )
    st.toast("Pinned. It is on the Present page.", icon=":material/push_pin:")
