"""The dashboard's entry: the gate, navigation and the study picker."""

import streamlit as st
from starlette.middleware import Middleware

from unlearnscope import dashboard
from unlearnscope.dashboard import navigation
from unlearnscope.dashboard.gate import Gate, invite_owner
from unlearnscope.runner.jobs.cleaning import delete_stale_uploads
from unlearnscope.store.bundles.example import install_example


@st.cache_resource(show_spinner="Unpacking the example study")
def prepare_home() -> None:
    if not (dashboard.read_only() and dashboard.store().studies()):
        install_example(dashboard.store())
    if not dashboard.read_only():
        delete_stale_uploads(dashboard.job_manager())


# `streamlit run` imports this file once to find `app`, and then runs it as a script for every page.
if __name__ == "__main__":
    page = navigation.current_page()
    with dashboard.plain_errors():
        prepare_home()
    navigation.sidebar()
    with dashboard.plain_errors():
        page.run()
else:
    app = st.App(__file__, middleware=[Middleware(Gate)], lifespan=invite_owner)
