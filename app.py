"""The dashboard's entry: navigation and the study picker."""

import streamlit as st

from unlearnscope import ui
from unlearnscope.export.example import install_example
from unlearnscope.ui import shell


@st.cache_resource(show_spinner="Unpacking the example study")
def install_example_once() -> None:
    if not (ui.read_only() and ui.store().studies()):
        install_example(ui.store())


page = shell.navigation()
with ui.plain_errors():
    install_example_once()
with ui.plain_errors():
    shell.study_picker()
    page.run()
