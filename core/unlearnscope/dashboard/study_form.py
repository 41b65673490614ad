"""The forms of the Run page. Each gives a table for `study_file.check_study`, or says what it lacks."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from unlearnscope.dashboard import draft, fact_choice, form_fields
from unlearnscope.dashboard.access import store
from unlearnscope.dashboard.escaping import escape, note, prose
from unlearnscope.dashboard.form_fields import panel, study_name
from unlearnscope.dashboard.navigation import link_button
from unlearnscope.runner.forget_request import DEFAULT_NAME
from unlearnscope.stages.local_paths import check_has_files
from unlearnscope.study import study_file
from unlearnscope.study.fields import Table
from unlearnscope.study.options import with_options
from unlearnscope.study.settings import Facts, Study, Tuning
from unlearnscope.study.training_settings import Unlearning
from unlearnscope.unlearn.methods import METHODS

DEFAULT_NAMES = {"study": "my-study", "audit": "my-audit", "forget": DEFAULT_NAME}
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
_MODEL_HELP = "A Hugging Face hub name, or a folder on this machine that holds a model or a LoRA adapter."
_NO_MODEL = "Name a model, by its hub name or its folder."
_NO_FACTS = "Upload the facts, with their roles."


def preset_form() -> Table:
    help = "A study that comes with unlearnscope."
    name = st.selectbox("Preset", study_file.presets(), help=help, **draft.field("preset", "quick"))
    studies = study_file.read_studies(study_file.preset_file(name))
    study = _one_of(studies, ["--preset", name], "of-preset")
    methods = ", ".join(entry.label for entry in study.unlearn) or "none"
    prose(f"Model: {study.model.base or study.model.original}. Methods: {methods}.")
    note("It brings its own facts. The first run downloads the model.")
    left, middle, right = st.columns([2, 1, 1])
    with middle:
        seed = form_fields.seed("preset-seed", study.seed)
    with right:
        help = "Multiplies the number of people, and about as much the time. Raise it on a GPU."
        scale = st.number_input("Scale", 0.25, 100.0, step=0.25, help=help, **draft.field("scale", 1.0))
    (study,) = study_file.with_seeds([study_file.scaled(study, scale)], seed)
    with left:
        return {**study.model_dump(mode="json"), "name": study_name("preset-name", study.name)}


def _one_of(studies: Sequence[Study], arguments: list[str], key: str) -> Study:
    by_name = {study.name: study for study in studies}
    if not studies[1:]:
        return studies[0]
    prose(f"It makes {len(studies)} studies. Start them one by one here, or all from a terminal:")
    st.code(f"unlearnscope run {shlex.join(arguments)}", None)
    field = draft.field(key, studies[0].name, among=by_name)
    return by_name[st.selectbox("Study to start", list(by_name), **field)]


def file_form() -> Table | str:
    help = "A TOML file on this machine."
    path = st.text_input("Study file", placeholder="studies/mine.toml", help=help, **draft.field("file", ""))
    if not (path := path.strip()):
        return "Give the path of a study file. Paths in the file count from its folder."
    absolute = str(Path(path).expanduser().resolve())
    return _one_of(study_file.read_studies(path), [absolute], "of-grid").model_dump(mode="json")


def study_form() -> Table | str:
    with (first_row := st.container(horizontal=True)):
        name = study_name("study-name", DEFAULT_NAMES["study"])
        base = st.text_input("Base model", help=_MODEL_HELP, **draft.field("to-teach", _SMALL_MODEL)).strip()
    if draft.view("data").get("source") == "upload":
        with first_row:
            seed = form_fields.seed("study-seed")
        facts = _uploaded_facts()
    else:
        facts, seed = fact_choice.generated()  # one seed makes the people and trains on them
        with st.container(border=True):
            _facts_heading(f"{_described(facts)} The seed is {seed}.", "Change the facts")
    methods = st.multiselect(
        "Unlearning methods",
        list(METHODS),
        help="\n\n".join(f"**{name}**: {escape(method.summary)}." for name, method in METHODS.items()),
        **draft.field("methods", ["gradient-difference", "npo"]),
    )
    with st.container(horizontal=True, gap="medium"):
        probes = st.toggle(
            "Probe in six ways",
            help="Ask for each fact in wordings that training never saw. It fills the Lab page's tables.",
            **draft.field("probes", False),
        )
        tune = st.toggle(
            "Tune the methods",
            help=f"Try {Tuning().trials} settings of each method on validation wordings, and keep the best.",
            **draft.field("tune", False),
        )
    options = panel("attacks")
    with st.expander("Teaching"):
        teach = form_fields.teaching()
    with st.expander("Settings of the methods"):
        unlearn = [form_fields.unlearning(Unlearning(method=method), teach) for method in methods]
    options |= _last_panels()
    if not (base and facts):
        return _NO_FACTS if base else _NO_MODEL
    table = {"name": name, "seed": seed, "model": {"base": base}, "facts": facts.model_dump(mode="json")}
    return with_options(table, options) | {
        "teach": teach,
        "unlearn": unlearn,
        "tune": {} if tune and methods else None,
        "probes": {} if probes else None,
    }


def audit_form() -> Table | str:
    with st.container(horizontal=True):
        name, seed = study_name("audit-name", DEFAULT_NAMES["audit"]), form_fields.seed("audit-seed")
    audited = _checkpoints("audited", [])
    facts = _uploaded_facts()  # no checkpoint made elsewhere has seen freshly invented ones
    options = _audit_panels()
    if not audited:
        return _NO_MODEL
    if not (facts or options["benchmark"]):
        return f"{_NO_FACTS} Or choose a benchmark, which brings its own."
    table = {"name": name, "seed": seed, "model": {"audited": audited}}
    return with_options(table | {"facts": (facts or Facts()).model_dump(mode="json")}, options)


def has_study_to_repeat() -> bool:
    """Whether “Run it again” was pressed, for a study that is still here."""
    return draft.get("stored") in store().studies()


def again_form() -> Table | str:
    start = store().study(draft.get("stored")).asked
    check_has_files(start)
    table = start.model_dump(mode="json")
    prose(f"These are the settings of {draft.get('stored')}. Only what a change affects is computed again.")
    with st.container(horizontal=True):
        table["name"] = study_name(f"{draft.AGAIN}name", draft.get("stored"))
        table["seed"] = form_fields.seed(f"{draft.AGAIN}seed", start.seed)
    given = list(start.model.audited_by_name.values())
    if given and (audited := _checkpoints(f"{draft.AGAIN}audited", given)) != given:
        table["model"]["audited"] = audited
    if st.toggle("Use the files uploaded on the Data page", **draft.field(f"{draft.AGAIN}uploads", False)):
        facts = _uploaded_facts()
    else:
        facts = _own_facts(start)
    taught: Table = {}
    if start.teach:
        with st.expander("Teaching"):
            taught = form_fields.teaching(start)
            table["teach"] |= taught
    if start.unlearn:
        with st.expander("Settings of the methods"):
            table["unlearn"] = [form_fields.unlearning(entry, taught, start) for entry in start.unlearn]
    options = _audit_panels(start)
    return with_options(table | {"facts": facts.model_dump(mode="json")}, options) if facts else _NO_FACTS


def _checkpoints(key: str, usual: list[str]) -> list[str]:
    lines = st.text_area(
        "Checkpoints to audit",
        height="content",
        placeholder="One a line",
        help=f"{_MODEL_HELP} A pattern such as runs/epoch-* stands for all that match. A Trainer's output "
        "folder stands for its final model, or for its saved steps if it has none.",
        **draft.field(key, "\n".join(usual)),
    )
    return [line.strip() for line in lines.splitlines() if line.strip()]


def _audit_panels(start: Study | None = None) -> dict[str, Any]:
    options = panel("controls", start)
    note("Each control makes the verdict firmer. The results say what a missing one leaves open.")
    options |= panel("attacks", start)
    with st.expander("Benchmark"):
        options |= panel("benchmark", start)
    return options | _last_panels(start)


def _last_panels(start: Study | None = None) -> dict[str, Any]:
    with st.expander("Prompt"):
        options = panel("prompt", start)
    with st.expander("Audit and machine"):
        return options | panel("audit and machine", start)


def _uploaded_facts() -> Facts | None:
    with st.container(border=True):
        if not (files := fact_choice.uploads()):
            _facts_heading("No file of facts has been uploaded yet.", "Upload the facts", source="upload")
            return None
        _facts_heading(_described(Facts(files=files)), "Change the facts", source="upload")
        return fact_choice.offer_strangers(fact_choice.as_read(Facts(files=files)))


def _own_facts(start: Study) -> Facts:
    with st.container(border=True):
        prose(_described(start.facts))
        if not start.facts.files:
            return start.facts
        return fact_choice.offer_strangers(fact_choice.as_read(start.facts, start), start)


def _facts_heading(described: str, action: str, **parameters: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        prose(described)
        link_button(action, "data", parameters, icon=":material/table:")


def _described(facts: Facts) -> str:
    if asked := facts.generate:
        languages = ", ".join(fact_choice.LANGUAGES[code] for code in asked.languages)
        return (
            f"{asked.identities} invented identities with {asked.facts_per_identity} facts each, in "
            f"{languages}."
        )
    if facts.files:
        return f"Facts from {', '.join(Path(file.path).name for file in facts.files)}."
    return "The facts that come with the study." if facts.built_in else "The benchmark's facts."
