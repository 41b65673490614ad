"""What the dashboard's pages share. Only this package and the pages import Streamlit."""

from unlearnscope.ui import address
from unlearnscope.ui.access import cached, open_study, read_only, store
from unlearnscope.ui.display import downloads, heading, show, table
from unlearnscope.ui.glossary import GLOSSARY, explain
from unlearnscope.ui.layout import empty_state, header, plain_errors, study_page
from unlearnscope.ui.progress import board, job_button, watch
from unlearnscope.ui.shell import open_page, picked_study
from unlearnscope.ui.text import escape, note, prose

__all__ = [
    "GLOSSARY",
    "address",
    "board",
    "cached",
    "downloads",
    "empty_state",
    "escape",
    "explain",
    "header",
    "heading",
    "job_button",
    "note",
    "open_page",
    "open_study",
    "picked_study",
    "plain_errors",
    "prose",
    "read_only",
    "show",
    "store",
    "study_page",
    "table",
    "watch",
]
