"""What the dashboard's pages share. Only this package and the pages import Streamlit."""

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import (
    cached,
    cached_on_checkpoint,
    cached_on_findings,
    finished_study,
    open_study,
    read_only,
    store,
)
from unlearnscope.dashboard.display import downloads, explore, heading, show, show_finding, table
from unlearnscope.dashboard.escaping import escape, note, plain_errors, prose
from unlearnscope.dashboard.glossary import GLOSSARY, explain
from unlearnscope.dashboard.job_progress import job_button, job_manager, watch
from unlearnscope.dashboard.navigation import link_button, open_page, picked_study
from unlearnscope.dashboard.page_frame import empty_state, end_page, header, study_page
from unlearnscope.dashboard.tried_wordings import try_wording, warn_of_wordings

__all__ = [
    "GLOSSARY",
    "address",
    "cached",
    "cached_on_checkpoint",
    "cached_on_findings",
    "downloads",
    "empty_state",
    "end_page",
    "escape",
    "explain",
    "explore",
    "finished_study",
    "header",
    "heading",
    "job_button",
    "job_manager",
    "link_button",
    "note",
    "open_page",
    "open_study",
    "picked_study",
    "plain_errors",
    "prose",
    "read_only",
    "show",
    "show_finding",
    "store",
    "study_page",
    "table",
    "try_wording",
    "warn_of_wordings",
    "watch",
]
