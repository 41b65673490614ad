"""The facts of a run: the invented people that the Data page last showed, or uploaded files."""

from pathlib import Path
from typing import Any

import streamlit as st

from unlearnscope.dashboard import address, draft, form_fields
from unlearnscope.dashboard.access import store
from unlearnscope.dashboard.escaping import prose
from unlearnscope.facts import ROLES, UNASSIGNED, FactSet, StatedRole
from unlearnscope.stages.study_facts import load_facts
from unlearnscope.store.uploads import check_upload, find_upload, keep_upload
from unlearnscope.study.options import OPTIONS, with_options
from unlearnscope.study.settings import Facts, FactSource, Generated, Study

LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "fr": "French", "it": "Italian"}


def generated() -> tuple[Facts, int]:
    """With their seed."""
    view, usual = draft.view("data"), Generated()
    asked: dict[str, Any] = {
        "identities": view.get("identities", usual.identities),
        "facts_per_identity": view.get("facts", usual.facts_per_identity),
        "languages": (view.get("languages") or "en").split(","),
        "level": view.get("level", usual.level),
    }
    return Facts(generate=Generated(**asked)), int(view.get("seed", 0))


def uploader(label: str, name: str, help: str) -> None:
    """The box hands a file to the draft and is emptied, so that the draft alone says which is in use."""
    entry = f"upload.{name}"
    emptied = st.session_state.get(f"emptied-{name}", 0)
    key = f"{entry}-{emptied}"

    def keep() -> None:
        if file := st.session_state[key]:
            draft.update({entry: keep_upload(store().home, file.name, file.getvalue())})
            st.session_state[f"emptied-{name}"] = emptied + 1

    st.file_uploader(label, key=key, help=help, on_change=address.to_its_end, args=(keep,))
    if kept := find_upload(store().home, draft.get(entry, "")):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            prose(f"Using {kept.name}")
            st.button("Remove", key=f"remove-{name}", on_click=draft.clear, args=(entry,))


def uploads() -> tuple[FactSource, ...]:
    roles: list[StatedRole | None] = [*ROLES] if draft.get("layout") == "three" else [None]
    if draft.get("predict"):
        roles.append(UNASSIGNED)
    paths = {role: find_upload(store().home, draft.get(f"upload.{role or 'file'}", "")) for role in roles}
    return tuple(FactSource(path=str(path), role=role) for role, path in paths.items() if path)


def as_read(facts: Facts, start: Study | None = None) -> Facts:
    """With the fields that say how its files are read."""
    options = form_fields.panel("facts", start, but="invent_unseen")
    return Facts(**with_options({"facts": facts.model_dump()}, options)["facts"])


def offer_strangers(facts: Facts, start: Study | None = None) -> Facts:
    """Where files have no unseen facts. The switch counts only while it is in sight."""
    invent = False
    if facts.files and "unseen" not in read(facts).role_counts():
        warning = st.container()
        switch = form_fields.option_field(OPTIONS["invent_unseen"], start)
        if not (invent := switch.get("invent_unseen", facts.invent_unseen)):
            warning.warning(
                "There are no unseen facts: facts about people whom the model never saw. The audit can still "
                "show that the model gives forget facts away. But it cannot test the model's losses or "
                "internals, and cannot conclude that the model has forgotten."
            )
    return facts.model_copy(update={"invent_unseen": invent})


@st.cache_resource(max_entries=4, show_spinner="Reading the facts")
def _read(settings: str, seed: int, written: list[int]) -> FactSet:
    return load_facts(Facts.model_validate_json(settings), seed)


def read(choice: Facts, seed: int = 0) -> FactSet:
    """Once for as long as the files stay as they are."""
    paths = [Path(file.path) for file in choice.files]
    for path in paths:
        check_upload(store().home, path)
    written = [path.stat().st_mtime_ns for path in paths if path.exists()]
    return _read(choice.model_dump_json(exclude={"invent_unseen"}), seed, written)
