"""The Run page's form for removing people from a model."""

from pathlib import Path

import streamlit as st

from unlearnscope.dashboard import draft, fact_choice, form_fields
from unlearnscope.dashboard.access import store
from unlearnscope.dashboard.escaping import note
from unlearnscope.runner.forget_request import DEFAULT_NAME, forget_request
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.store.uploads import find_upload
from unlearnscope.study.options import OPTIONS, with_options
from unlearnscope.study.removal import REMOVAL_OPTIONS
from unlearnscope.unlearn.methods import METHODS

_FILES = {
    "forget": ("To remove", "The facts or documents about the people to forget."),
    "retain": (
        "To keep (optional)",
        "A sample of what must stay. A quarter is set aside, to measure losses.",
    ),
    "unseen": ("Never seen (optional)", "The like, about people it never saw. They show what guessing gets."),
}
_CHOSEN = "Chosen for you"


def forget_form() -> StudyRequest | str:
    with st.container(horizontal=True):
        help = "A Hugging Face hub name, or a folder on this machine that holds a model or a LoRA adapter."
        model = st.text_input("Model", help=help, **draft.field("forget-model", "")).strip()
        help = "A new or an empty folder on this machine. It gets the weights and their record."
        output = st.text_input(
            "Folder for the new model", help=help, **draft.field("forget-output", "")
        ).strip()
    for role, (label, help) in _FILES.items():
        fact_choice.uploader(label, f"request-{role}", help)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = form_fields.study_name("forget-name", DEFAULT_NAME)
        method = st.selectbox("Method", [_CHOSEN, *METHODS], **draft.field("forget-method", _CHOSEN))
        reveal = st.toggle("Name the people in the record", **draft.field("forget-reveal", False))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        options = form_fields.option_field(OPTIONS["base"])
        help = "With the base model, it can then start again from there. Whatever the file lacks is lost."
        is_whole = st.toggle(
            "All that must stay is uploaded", help=help, **draft.field("forget-whole", False)
        )
    with st.expander("Prompt"):
        options |= form_fields.panel("prompt")
    with st.expander("Files and machine"):
        for option in REMOVAL_OPTIONS:
            if OPTIONS[option].offered.panel in ("facts", "audit and machine"):
                options |= form_fields.option_field(OPTIONS[option])
    note("The result is attacked at full effort. If no attempt holds, no weights are written.")
    paths = {role: find_upload(store().home, draft.get(f"upload.request-{role}", "")) for role in _FILES}
    needed = {
        "Name a model, by its hub name or its folder.": model,
        "Upload the facts or documents to remove.": paths["forget"],
        "Name a folder for the new model.": output,
        "Give the study a name.": name,
    }
    if lacking := next((advice for advice, given in needed.items() if not given), None):
        return lacking
    files = [{"path": str(path), "role": role} for role, path in paths.items() if path]
    table = with_options({"name": name, "model": {"original": model}, "facts": {"files": files}}, options)
    return forget_request(
        store(), table, Path(output), None if method == _CHOSEN else method, is_whole, reveal
    )
