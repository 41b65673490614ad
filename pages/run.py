"""Start a study, an audit or a removal, watch the jobs, and look after the cache."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import draft, study_form
from unlearnscope.dashboard.forget_form import forget_form
from unlearnscope.dashboard.home_contents import home_contents
from unlearnscope.dashboard.job_list import job_list
from unlearnscope.dashboard.run_preview import preview, stop_preview
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.runner.running import checked_facts
from unlearnscope.runner.study_names import earlier_name
from unlearnscope.study import study_file
from unlearnscope.study.fields import Table
from unlearnscope.study.removal import Removal
from unlearnscope.study.settings import Study
from unlearnscope.study.sweeps import unaudited_steps

PANELS = {"new": "New run", "jobs": "Jobs", "cache": "Studies and cache"}
LABELS = {
    "preset": "A preset",
    "study": "Teach, unlearn and audit",
    "audit": "Audit my checkpoint",
    "forget": "Forget people",
    "file": "A study file",
}
FORMS: dict[str, Callable[[], Table | StudyRequest | str]] = {
    "preset": study_form.preset_form,
    "study": study_form.study_form,
    "audit": study_form.audit_form,
    "forget": forget_form,
    "file": study_form.file_form,
    "again": study_form.again_form,
}


def start_control(study: Study, removal: Removal | None, is_refused: bool) -> None:
    if any(job.active and job.request.study == study.name for job in dashboard.job_manager().jobs()):
        st.info(
            dashboard.escape(
                f"A job is at work on {study.name}. Watch it under Jobs, or choose another name."
            )
        )
        return
    if study.name in dashboard.store().studies():
        kept_as = earlier_name(dashboard.store(), study.name)
        st.info(
            dashboard.escape(
                f"There is a study called {study.name}. It will be kept as {kept_as}, with its pins, unless "
                "this run holds all of it."
            )
        )
    if st.button("Start", type="primary", icon=":material/play_arrow:", width="stretch", disabled=is_refused):
        if not study.benchmark or study.benchmark.data:  # a download is left to the job
            with st.spinner("Checking the facts and the settings"):
                checked_facts(study)
        stop_preview()
        dashboard.job_manager().submit(StudyRequest(settings=study, removal=removal))
        dashboard.address.write("show", "jobs")
        st.rerun()


def show_study_file(study: Study) -> None:
    text = study_file.study_toml(study)
    dashboard.note("The study file for these settings")
    st.code(text, "toml", height=330)
    st.download_button(
        "Download the study file", text, "study.toml", icon=":material/download:", on_click="ignore"
    )
    dashboard.note("The same run from a terminal, here or on a cluster: unlearnscope run study.toml")


def pick_form() -> str:
    labels = dict(LABELS)
    if study_form.has_study_to_repeat():
        labels["again"] = "A study again"
    with st.container(horizontal=True, vertical_alignment="bottom", horizontal_alignment="distribute"):
        kind = dashboard.address.labelled(
            "What to run",
            "kind",
            labels,
            help="A study makes its own checkpoints and controls. An audit trains nothing: "
            "it examines yours.",
        )
        st.button("Clear the forms", icon=":material/backspace:", type="tertiary", on_click=draft.clear)
    draft.note_view("run", kind=kind)
    return kind


def show_outcome(kind: str, given: Table | StudyRequest | str) -> None:
    removal = given.removal if isinstance(given, StudyRequest) else None
    table = given.settings.model_dump(mode="json") if isinstance(given, StudyRequest) else given
    if isinstance(table, str) or not table["name"]:  # what has yet to be filled in is no error
        st.info(table if isinstance(table, str) else "Give the study a name.")
        return
    study = study_file.anchored(study_file.check_study(table), Path.cwd())
    if study.name in study_form.DEFAULT_NAMES.values() and kind != "again":
        (study,) = dashboard.job_manager().with_free_names([study], study.name)
        if study.name != table["name"]:
            dashboard.note(f"{table['name']} is taken, so this one will be called {study.name}.")
    for remark in unaudited_steps(study.model.audited_by_name):
        st.info(dashboard.escape(remark))
    start = st.container()
    with st.container(border=True, key="preview", gap="xsmall"):
        is_refused = preview(study)
    with start, dashboard.plain_errors():
        start_control(study, removal, is_refused)
    if not removal:  # its file alone would unlearn, and deliver nothing
        with st.container(key="study-file"):
            show_study_file(study)


def new_run() -> None:
    kind = pick_form()
    form, outcome = st.columns([5, 3], gap="medium")
    with form:
        table = FORMS[kind]()
    # A message under the form would scroll the page as it goes, and that closes an open list.
    with outcome, dashboard.plain_errors():
        show_outcome(kind, table)


dashboard.header(
    "Run",
    "Start a study, an audit or a removal. It runs in a process of its own, and nothing is computed twice.",
)
panels = [name for name in PANELS if name != "new" or not dashboard.read_only()]
panel = dashboard.address.segments(
    "Show", "show", panels, format_func=PANELS.__getitem__, label_visibility="collapsed"
)
{"new": new_run, "jobs": job_list, "cache": home_contents}[panel]()
