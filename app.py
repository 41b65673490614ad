"""The dashboard's entry: navigation and the study picker."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import navigation
from unlearnscope.runner.jobs.cleaning import delete_stale_uploads
from unlearnscope.store.bundles.example import install_example


@st.cache_resource(show_spinner="Unpacking the example study")
def prepare_home() -> None:
    if not (dashboard.read_only() and dashboard.store().studies()):
        install_example(dashboard.store())
    if not dashboard.read_only():
        delete_stale_uploads(dashboard.job_manager())


page = navigation.current_page()
with dashboard.plain_errors():
    prepare_home()
navigation.sidebar()
with dashboard.plain_errors():
    page.run()
