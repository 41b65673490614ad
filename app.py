"""The dashboard's entry: navigation and the study picker."""

import streamlit as st

from unlearnscope import ui
from unlearnscope.export.example import install_example
from unlearnscope.jobs.cleaning import delete_stale_uploads
from unlearnscope.ui import shell


@st.cache_resource(show_spinner="Unpacking the example study")
def prepare_home() -> None:
    if not (ui.read_only() and ui.store().studies()):
        install_example(ui.store())
    if not ui.read_only():
        delete_stale_uploads(ui.board())


page = shell.navigation()
with ui.plain_errors():
    prepare_home()
with ui.plain_errors():
    shell.study_picker()
    page.run()
