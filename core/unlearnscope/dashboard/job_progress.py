"""Start a job from a page, and watch it."""

from contextlib import suppress

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.escaping import escape, note, show_error
from unlearnscope.errors import UserError
from unlearnscope.formatting import time_left
from unlearnscope.runner.jobs import Job, JobBoard, Request

_PROVISIONAL_LINES = 4


def job_manager() -> JobBoard:
    return JobBoard(store())


def job_button(label: str, request: Request, key: str, help: str | None = None) -> None:
    """A button that starts the job, or its progress if it is already under way, in whatever tab it began."""
    if read_only():
        note(f"{label}: not here, as this dashboard is read-only.")
        return
    last = next((job for job in job_manager().jobs() if job.request == request), None)
    if last and last.active:
        watch(last)
        return
    if last and last.resumable:
        show_error(last.error) if last.error else note(f"The last attempt was {last.state}.")
    if st.button(label, key=key, help=help, icon=":material/play_arrow:", type="primary"):
        job_manager().submit(request)
        st.rerun()


def watch(job: Job) -> None:
    """The live progress of an active job. The page is drawn again when it ends."""
    with st.container():
        _progress(job.id)


@st.fragment(run_every=1)
def _progress(job_id: str) -> None:
    job = job_manager().job(job_id)
    if not job.active:
        address.redraw()
    stopping = job_manager().is_cancelled(job_id)
    left = "" if job.seconds_left is None else f" ({time_left(job.seconds_left)})"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(min(max(job.done, 0.0), 1.0), "Stopping" if stopping else escape(job.label + left))
        if not read_only() and st.button("Cancel", key=f"cancel-{job_id}", disabled=stopping):
            with suppress(UserError):  # it may have ended this very moment
                job_manager().cancel(job_id)
    for sentence in job.provisional[-_PROVISIONAL_LINES:]:
        note(sentence)
