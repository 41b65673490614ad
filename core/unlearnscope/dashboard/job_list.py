"""Every job of the home, with what can be done about it."""

import time
from pathlib import Path

import streamlit as st

from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.escaping import escape, note, show_error
from unlearnscope.dashboard.job_progress import job_manager, watch
from unlearnscope.dashboard.navigation import link_button
from unlearnscope.formatting import share
from unlearnscope.runner.forgetting.earlier import RECORD
from unlearnscope.runner.jobs import Job, StudyRequest
from unlearnscope.store.claims import Claims

_SHOWN = 20
_STATES = {"starting": "blue", "running": "blue", "done": "green", "failed": "red"}


def job_list() -> None:
    jobs = sorted(job_manager().jobs(), key=lambda job: not job.active)
    for advice in (damaged := job_manager().damaged()).values():
        st.warning(escape(advice))
    if not (jobs or damaged):
        st.info("No job has been started yet. Start one under New run.")
    for job in jobs[:_SHOWN]:
        with st.container(border=True, key=f"job-{job.id}", gap="xsmall"):
            _job(job)
    if len(jobs) > _SHOWN:
        note(
            f"{len(jobs) - _SHOWN} older jobs are not shown. The command “unlearnscope jobs” lists them all."
        )


def _resume_control(job: Job) -> None:
    newer = job_manager().would_replace_newer(job)
    agreed = newer and st.checkbox("Take the name from the newer study", key=f"replace-{job.id}")
    if st.button("Resume", key=f"resume-{job.id}", disabled=newer and not agreed):
        job_manager().detach(job_manager().reopen(job.id, replace=agreed))
        st.rerun()


def _job(job: Job) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        # Only the bar is live, so a job that is starting must not keep that word once it runs.
        st.badge("running" if job.active else job.state, color=_STATES.get(job.state, "orange"))  # type: ignore[arg-type]
        st.markdown(f"**{escape(job.request.title())}**", width="content")
        note(f"Started {time.strftime('%d %b, %H:%M', time.localtime(job.created))} · job {job.id}")
        if job.resumable and not read_only():
            _resume_control(job)
        finished = job.state == "done" and job.request.study in store().studies()
        if finished:
            link_button("See the results", "verdict", {"study": job.request.study}, key=job.id)
    if job.active:
        watch(job)
        note("It goes on if you close this tab or stop the dashboard.")
    elif job.error:
        show_error(job.error)
    elif finished and isinstance(job.request, StudyRequest) and job.request.removal:
        _record(Path(job.request.removal.output))
    if job.resumable:
        note(f"Stopped at {share(job.done)}. {_what_is_kept(job)}")


def _record(folder: Path) -> None:
    if not read_only() and (file := folder / f"{RECORD}.txt").is_file():  # it may name the people
        note(f"The new model is in {folder}, with this record.")
        st.code(file.read_text(encoding="utf-8", errors="replace"), None, height=330)


def _what_is_kept(job: Job) -> str:
    if isinstance(job.request, StudyRequest) and not Claims(store().home).of(job.request.study):
        return "Resuming computes whatever the home no longer holds."
    return "Finished stages are kept, and resuming goes on from them."
