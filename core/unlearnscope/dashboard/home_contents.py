"""What the home holds: see it, delete from it, import into it."""

import pandas as pd
import streamlit as st
from rich.filesize import decimal

from unlearnscope import api
from unlearnscope.dashboard import address
from unlearnscope.dashboard.access import read_only, store
from unlearnscope.dashboard.display import table
from unlearnscope.dashboard.escaping import escape, note, plain_errors, prose
from unlearnscope.dashboard.job_progress import job_manager
from unlearnscope.formatting import counted
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.runner.jobs.cleaning import unused_uploads


def home_contents() -> None:
    for message in st.session_state.pop("home-news", ()):
        st.success(escape(message))
    held = api.cache(home=store().home)
    sizes = [*held["studies"].items(), ("(in no study)", held["unused"])]
    table(
        pd.DataFrame(
            [(name, size["stages"], decimal(size["weights_bytes"])) for name, size in sizes],
            columns=["Study", "Stages", "Weights on disk"],
        )
    )
    place = "" if read_only() else f" in {held['home']}"
    note(
        f"The database{place} takes {decimal(held['database_bytes'])}. A stage is one cached step of a run, "
        "such as a checkpoint or a trace. Studies share the stages they have in common."
    )
    if read_only():
        return
    left, right = st.columns(2, border=True)
    with left, plain_errors():
        _import()
    with right, plain_errors():
        _delete(list(held["studies"]), held["unused"]["stages"])


def _import() -> None:
    st.subheader("Import a study", anchor=False)
    file = st.file_uploader(
        "Bundle",
        help="A study exported from another machine, on its Present page or with “unlearnscope export”.",
    )
    if st.button("Import", disabled=file is None) and file:
        from unlearnscope.store.bundles.importing import import_bundle

        with st.spinner("Importing"):
            name, notes = import_bundle(store(), file)
        address.change_study(name)
        _announce(f"Imported {name}.", *notes)


def _delete(names: list[str], stages: int) -> None:
    st.subheader("Free some space", anchor=False)
    requests = [job.request for job in job_manager().jobs() if job.resumable]
    stopped = [request.study for request in requests if isinstance(request, StudyRequest)]
    name = st.selectbox(
        "Study to delete",
        list(dict.fromkeys([*names, *stopped])),
        None,
        format_func=lambda name: name if name in names else f"{name} (unfinished)",
        help="What another study shares with it is kept.",
    )
    if name:
        st.warning(escape(f"The results, weights, uploads and pins of {name} will be gone for good."))
    uploads = sorted(path.name for folder in unused_uploads(job_manager()) for path in folder.iterdir())
    with st.container(horizontal=True):
        if st.button("Delete the study", disabled=name is None) and name:
            notes = api.delete(name, home=store().home)
            address.change_study(None)
            _announce(f"Deleted {name}.", *notes)
        if st.button("Delete what no study uses", disabled=not (stages or uploads)):
            _confirm_deleting_unused(stages, uploads, sorted({*stopped}))


@st.dialog("Delete what no study uses?")
def _confirm_deleting_unused(stages: int, uploads: list[str], unfinished: list[str]) -> None:
    if stages:
        prose(f"This deletes {counted(stages, 'stage')}, left by unfinished runs and changed settings.")
    if stages and unfinished:
        prose(f"These stopped runs would have to compute them again: {', '.join(unfinished)}.")
    if uploads:
        prose(f"These uploads go, even if one is in a form that you are filling in: {', '.join(uploads)}.")
    with plain_errors(), st.container(horizontal=True):
        if st.button("Keep them"):
            st.rerun()
        if st.button("Delete them", type="primary"):
            api.delete(unused=True, home=store().home)
            _announce(f"Deleted {counted(stages, 'stage')} and {counted(len(uploads), 'upload')}.")


def _announce(*messages: str) -> None:
    """The list of studies has changed, so the whole page is drawn again."""
    st.session_state["home-news"] = messages
    st.rerun()
