"""The forms of the Run page. Each gives a table for `study_file.check_study`, or says what it lacks.

They stay out of the address: a link must not be able to choose what this machine loads and runs.
"""

import shlex
from pathlib import Path
from typing import Any

import streamlit as st

from unlearnscope.dashboard import address, fact_choice, form_fields
from unlearnscope.dashboard.escaping import escape, note, prose
from unlearnscope.dashboard.form_fields import kept, panel, study_name
from unlearnscope.dashboard.navigation import link_button
from unlearnscope.study import study_file
from unlearnscope.study.fields import Table
from unlearnscope.study.options import as_tables
from unlearnscope.study.settings import Facts, Tuning
from unlearnscope.unlearn.methods import METHODS

DEFAULT_NAMES = {"study": "my-study", "audit": "my-audit"}
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
_MODEL_HELP = "A Hugging Face hub name, or a folder on this machine that holds a model or a LoRA adapter."
_NO_MODEL = "Name a model, by its hub name or its folder."
_NO_FACTS = "Upload the facts, with their roles."


def preset_form() -> Table:
    names = study_file.presets()
    name = address.select("Preset", "preset", names, "quick", help="A study that comes with unlearnscope.")
    study = study_file.read_preset(name)
    methods = ", ".join(entry.label for entry in study.unlearn) or "none"
    prose(f"Model: {study.model.base or study.model.original}. Methods: {methods}.")
    note("It brings its own facts. The first run downloads the model.")
    left, right = st.columns(2)
    seed = right.number_input(
        "Seed",
        0,
        2**32 - 1,
        study.seed,
        help="Another seed repeats the study afresh.",
        **kept(f"{name}-seed"),
    )
    usual = study.name if seed == study.seed else f"{study.name}-seed-{seed}"
    with left:
        return {**study.model_dump(mode="json"), "seed": seed, "name": study_name(usual)}


def file_form() -> Table | str:
    path = st.text_input(
        "Study file", placeholder="studies/mine.toml", help="A TOML file on this machine.", **kept("file")
    ).strip()
    if not path:
        return "Give the path of a study file. Paths in the file count from its folder."
    studies = {study.name: study for study in study_file.read_studies(path)}
    name = next(iter(studies))
    if len(studies) > 1:
        prose(
            f"The lists in this file make {len(studies)} studies. Start them here one by one, or run them "
            "all in turn from a terminal:"
        )
        st.code(f"unlearnscope run {shlex.quote(str(Path(path).expanduser().resolve()))}", None)
        name = st.selectbox("Study to start", list(studies))
    return studies[name].model_dump(mode="json")


def study_form() -> Table | str:
    left, right = st.columns([2, 3])
    with left:
        name = study_name(DEFAULT_NAMES["study"])
    base = right.text_input("Base model", _SMALL_MODEL, help=_MODEL_HELP, **kept("to-teach")).strip()
    facts = _facts("study")
    methods = st.multiselect(
        "Unlearning methods",
        list(METHODS),
        ["gradient-difference", "npo"],
        help="\n\n".join(f"**{name}**: {escape(method.summary)}." for name, method in METHODS.items()),
        **kept("methods"),
    )
    with st.container(horizontal=True, gap="medium"):
        probes = st.toggle(
            "Probe in six ways",
            help="Ask for each fact in wordings that training never saw. It fills the Lab page's tables.",
            **kept("probes"),
        )
        tune = st.toggle(
            "Tune the methods",
            help=f"Try {Tuning().trials} settings of each method on validation wordings, and keep the best.",
            **kept("tune"),
        )
    options = panel("attacks")
    with st.expander("Teaching"):
        teach = form_fields.teaching()
    with st.expander("Settings of the methods"):
        shared = {key: teach[key] for key in ("weights", "wordings")}
        unlearn = [form_fields.unlearning(method, shared) for method in methods]
    options |= _last_panels()
    if not (base and facts):
        return _NO_FACTS if base else _NO_MODEL
    return {
        **_study(name, facts, {**options, "base": base}),
        "teach": teach,
        "unlearn": unlearn,
        "tune": {} if tune and methods else None,
        "probes": {} if probes else None,
    }


def audit_form() -> Table | str:
    left, right = st.columns([2, 3])
    with left:
        name = study_name(DEFAULT_NAMES["audit"])
    lines = right.text_area(
        "Checkpoints to audit",
        height="content",
        placeholder="One a line",
        help=f"{_MODEL_HELP} A pattern such as runs/epoch-*, or a Trainer's output folder, stands for "
        "all its checkpoints.",
        **kept("audited"),
    )
    audited = [line.strip() for line in lines.splitlines() if line.strip()]
    facts = _facts("audit")
    options = panel("controls")
    note("Each control makes the verdict firmer. The results say what a missing one leaves open.")
    options |= panel("attacks")
    with st.expander("Benchmark"):
        options |= panel("benchmark")
    options |= _last_panels()
    if not audited:
        return _NO_MODEL
    if not (facts or options["benchmark"]):
        return f"{_NO_FACTS} Or choose a benchmark, which brings its own."
    table = _study(name, facts, options)
    table["model"]["audited"] = audited
    return table


def _last_panels() -> dict[str, Any]:
    with st.expander("Prompt"):
        options = panel("prompt")
    with st.expander("Audit and machine"):
        return options | panel("audit and machine")


def _study(name: str, facts: Facts | None, options: dict[str, Any]) -> Table:
    return {
        **as_tables(options),
        "name": name,
        "seed": fact_choice.number("seed"),
        "facts": facts.model_dump(mode="json") if facts else {},
    }


def _facts(kind: str) -> Facts | None:
    """What the Data page has chosen, with a link to change it."""
    uploaded = address.read("source", fact_choice.sources()) == "upload"
    usable = uploaded or kind != "audit"  # no checkpoint made elsewhere has seen freshly invented facts
    with st.container(border=True):
        heading = st.container(horizontal=True, vertical_alignment="center")
        if uploaded:
            fact_choice.reading_controls()
        facts = fact_choice.chosen() if usable else None
        if facts and facts.files and "unseen" not in fact_choice.read(facts).role_counts():
            fact_choice.without_unseen()
    with heading:
        prose(_described(facts))
        link_button(
            "Change the facts" if facts else "Upload the facts",
            "data",
            {"kind": kind} | ({} if usable else {"source": "upload"}),
            icon=":material/table:",
        )
    return facts


def _described(facts: Facts | None) -> str:
    if facts is None:
        return "No file of facts has been uploaded yet."
    if asked := facts.generate:
        languages = ", ".join(fact_choice.LANGUAGES[code] for code in asked.languages)
        return (
            f"{asked.identities} invented identities with {asked.facts_per_identity} facts each, in "
            f"{languages}; seed {fact_choice.number('seed')}."
        )
    return f"Facts from {', '.join(Path(file.path).name for file in facts.files)}."
