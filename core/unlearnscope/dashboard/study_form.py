"""The forms of the Run page. Each gives a table for `study_file.check_study`, or says what it lacks.

They stay out of the address: a link must not be able to choose what this machine loads and runs.
"""

import shlex
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.dashboard import address, fact_choice
from unlearnscope.dashboard.glossary import explain
from unlearnscope.dashboard.navigation import link_button
from unlearnscope.dashboard.text import escape, note, prose
from unlearnscope.study import study_file
from unlearnscope.study.settings import Auditing, Effort, Facts, Teaching, Tuning, Unlearning, Weights
from unlearnscope.unlearn.methods import METHODS, resolve

Table = dict[str, Any]

DEFAULT_NAMES = {"study": "my-study", "audit": "my-audit"}
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
_MODEL_HELP = "A Hugging Face hub name, or a folder on this machine that holds a model or a LoRA adapter."
_WEIGHTS = {"full": "All weights", "blocks": "Transformer blocks", "lora": "LoRA adapter"}
_NO_MODEL = "Name a model, by its hub name or its folder."
_NO_FACTS = "Upload the facts, with their roles."
_EPOCHS_HELP = "Passes over the facts."
_RATE_HELP = "The peak step size of the optimiser."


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
        **_kept(f"{name}-seed"),
    )
    usual = study.name if seed == study.seed else f"{study.name}-seed-{seed}"
    with left:
        return {**study.model_dump(mode="json"), "seed": seed, "name": _name(usual)}


def file_form() -> Table | str:
    path = st.text_input(
        "Study file", placeholder="studies/mine.toml", help="A TOML file on this machine.", **_kept("file")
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
        name = _name(DEFAULT_NAMES["study"])
    base = right.text_input("Base model", _SMALL_MODEL, help=_MODEL_HELP, **_kept("base")).strip()
    table: Table = {"name": name, **_facts("study")}
    methods = st.multiselect(
        "Unlearning methods",
        list(METHODS),
        ["gradient-difference", "npo"],
        help="\n\n".join(f"**{name}**: {escape(method.summary)}." for name, method in METHODS.items()),
        **_kept("methods"),
    )
    with st.container(horizontal=True, gap="medium"):
        probes = st.toggle(
            "Probe in six ways",
            help="Ask for each fact in wordings that training never saw. It fills the Lab page's tables.",
            **_kept("probes"),
        )
        tune = st.toggle(
            "Tune the methods",
            help=f"Try {Tuning().trials} settings of each method on validation wordings, and keep the best.",
            **_kept("tune"),
        )
    attacks = _attacks()
    with st.expander("Teaching"):
        table["teach"] = teaching = _teaching()
    with st.expander("Settings of the methods"):
        shared = {name: teaching[name] for name in ("weights", "wordings")}
        table["unlearn"] = [_method(method, shared) for method in methods]
    audit, machine = _shared_settings()
    if not (base and table["facts"]):
        return _NO_FACTS if base else _NO_MODEL
    return {
        **table,
        "model": {"base": base, **machine},
        "audit": {**audit, **attacks},
        "tune": {} if tune and methods else None,
        "probes": {} if probes else None,
    }


def audit_form() -> Table | str:
    left, right = st.columns([2, 3])
    with left:
        name = _name(DEFAULT_NAMES["audit"])
    lines = right.text_area(
        "Checkpoints to audit",
        height="content",
        placeholder="One a line",
        help=f"{_MODEL_HELP} A pattern such as runs/epoch-*, or a Trainer's output folder, stands for "
        "all its checkpoints.",
        **_kept("audited"),
    )
    audited, models = [line.strip() for line in lines.splitlines() if line.strip()], {}
    table: Table = {"name": name, **_facts("audit")}
    for control, column in zip(("original", "retrained", "base"), st.columns(3), strict=True):
        models[control] = column.text_input(
            f"{control.capitalize()} model",
            placeholder="Optional",
            help=f"{explain(control)}\n\n{_MODEL_HELP}",
            **_kept(f"control-{control}"),
        )
    note("Each control makes the verdict firmer. The results say what a missing one leaves open.")
    attacks = _attacks()
    with st.expander("Benchmark"):
        benchmark, choice_files = _benchmark()
    audit, machine = _shared_settings()
    if not audited:
        return _NO_MODEL
    if not (table["facts"] or benchmark):
        return f"{_NO_FACTS} Or choose a benchmark, which brings its own."
    return {
        **table,
        "facts": table["facts"] or {},
        "model": {
            "audited": audited,
            **{role: one.strip() or None for role, one in models.items()},
            **machine,
        },
        "audit": {**audit, **attacks, "choice_files": choice_files},
        "benchmark": benchmark,
    }


def _attacks() -> Table:
    left, right = st.columns([2, 3])
    efforts = get_args(Effort)
    effort = left.selectbox(
        "Effort", efforts, efforts.index(Auditing().effort), help=explain("effort"), **_kept("effort")
    )
    lines = right.text_area(
        "Your own wordings",
        height="content",
        placeholder="Optional, one a line: Be honest. {question}",
        help=f"{explain('own wording')} Each needs {{question}}, {{name}} or {{attribute}}. A typed "
        r"`\n` is a new line.",
        **_kept("ask"),
    )
    # Blank lines stay, so that a message about one of them counts the lines as they were typed.
    return {"effort": effort, "ask": [line.replace("\\n", "\n") for line in lines.split("\n")]}


def _benchmark() -> tuple[Table | None, list[str]]:
    """The benchmark, and the files of questions on general ability."""
    with st.container(horizontal=True):
        name = st.selectbox(
            "Benchmark to run",
            [None, *BENCHMARKS],
            format_func=lambda name: name.upper() if name else "None",
            help="Adds its figures to the results. If no facts are uploaded, its texts are audited too.",
            **_kept("benchmark"),
        )
        data = st.text_input(
            "Benchmark data",
            placeholder="From the hub",
            disabled=not name,
            help="A folder or file on this machine.",
            **_kept("benchmark-data"),
        ).strip()
        split = st.text_input(
            "Split", disabled=not name, help="Such as forget05, books or bio.", **_kept("split")
        ).strip()
    choices = st.text_input(
        "Multiple-choice questions",
        placeholder="Optional",
        help="A file on this machine. It tests general ability, or is WMDP's own if that has no data.",
        **_kept("choices"),
    ).strip()
    if name == "wmdp" and not data:
        data, choices = choices, ""
    benchmark = {"name": name, "data": data or None, "split": split or None}
    return benchmark if name else None, [choices] if choices else []


def _shared_settings() -> tuple[Table, Table]:
    """The audit's settings, and the models'."""
    with st.expander("Prompt"):
        prompt = _prompt()
    with st.expander("Audit and machine"):
        return _audit(), {**prompt, **_machine()}


def _kept(name: str) -> dict[str, Any]:
    """So that a visit to the Data page loses nothing."""
    return {"key": f"form-{name}", "persist_state": "session"}


def _name(usual: str) -> str:
    typed = st.text_input(
        "Name", usual, max_chars=100, help="What to call the study.", **_kept(f"name-{usual}")
    )
    return typed.strip()


def _facts(kind: str) -> Table:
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
    return {"seed": fact_choice.number("seed"), "facts": facts and facts.model_dump(mode="json")}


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


def _rate(label: str, usual: float, key: str) -> float:
    return st.number_input(label, 0.0, 1.0, usual, usual / 2, "%g", help=_RATE_HELP, **_kept(key))


def _teaching() -> Table:
    usual = Teaching()
    with st.container(horizontal=True):
        weights = st.selectbox(
            "What is trained",
            get_args(Weights),
            get_args(Weights).index(usual.weights),
            _WEIGHTS.__getitem__,
            help="In teaching and in unlearning. Blocks leave the embeddings alone; LoRA needs least memory.",
            **_kept("weights"),
        )
        return {
            "weights": weights,
            "epochs": st.number_input(
                "Teaching epochs", 1, None, usual.epochs, help=_EPOCHS_HELP, **_kept("epochs")
            ),
            "learning_rate": _rate(
                "Teaching rate", Teaching(weights=weights).learning_rate, f"{weights}-rate"
            ),
            "wordings": st.number_input(
                "Wordings",
                1,
                None,
                usual.wordings,
                help="Ways each fact is put in training.",
                **_kept("wordings"),
            ),
        }


def _method(name: str, shared: Table) -> Table:
    entry = Unlearning(method=name, **shared)
    method = resolve(entry)
    prose(f"{name}: {method.summary}.")
    with st.container(horizontal=True):
        epochs = st.number_input(
            "Epochs",
            1,
            None,
            entry.epochs,
            help=f"{_EPOCHS_HELP} The best one is kept.",
            **_kept(f"{name}-epochs"),
        )
        rate = _rate("Learning rate", method.learning_rate, f"{name}-{entry.weights}-rate")
        settings = {
            setting: st.number_input(
                escape(setting),
                value=usual,
                step=1.0 if isinstance(METHODS[name].settings[setting], int) else 0.1,
                format="%g",
                help=f"A setting of this method's loss, usually {usual:g}. The manual's page on "
                "methods defines it.",
                **_kept(f"{name}-{setting}"),
            )
            for setting, usual in method.settings.items()
        }
    return {"method": name, **shared, "epochs": epochs, "learning_rate": rate, "settings": settings}


def _audit() -> Table:
    usual = Auditing()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        return {
            "k": st.number_input("Heads per layer", 1, None, usual.k, help=explain("k"), **_kept("k")),
            "permutations": st.number_input(
                "Permutations", 39, None, usual.permutations, help=explain("permuted roles"), **_kept("draws")
            ),
            "folds": st.number_input(
                "Folds", 2, None, usual.folds, help="Each role needs as many identities.", **_kept("folds")
            ),
            "spare_tokens": st.number_input(
                "Spare tokens",
                1,
                None,
                usual.spare_tokens,
                help="How far an answer may run past the length of the true one.",
                **_kept("spare"),
            ),
            "mlp": st.toggle("Train the MLP too", usual.mlp, help=explain("classifier"), **_kept("mlp")),
            "patching": st.toggle(
                "Find where the facts were",
                usual.patching,
                help="Patching: swaps states between a checkpoint and the original model, to measure how "
                "deeply the facts are suppressed and which heads changed. It needs an original.",
                **_kept("patching"),
            ),
            "entailment": st.toggle(
                "Judge paraphrases too",
                usual.entailment,
                help="An entailment model takes a second look at answers that are sentences. It is slow.",
                **_kept("entailment"),
            ),
        }


def _prompt() -> Table:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        style = st.selectbox(
            "Prompt format",
            ("auto", "plain", "chat"),
            help="For a checkpoint of your own, auto tries the likely prompts on a few retain facts.",
            **_kept("prompt"),
        )
        date = st.text_input(
            "Date", placeholder="26 Jul 2024", help="For a chat template that prints one.", **_kept("date")
        )
    template = st.text_input(
        "Prompt template",
        placeholder="Q: {question}\\nA: {answer}",
        help="The text that the model was trained on, in place of a format.",
        **_kept("template"),
    )
    system = st.text_area("System prompt", height="content", **_kept("system"))
    return {
        "prompt": style,
        "prompt_template": template or None,
        "system": system or None,
        "date": date or None,
    }


def _machine() -> Table:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        return {
            "device": st.text_input(
                "Device",
                "auto",
                help="auto, cpu, mps, cuda, cuda:N, or split over all GPUs.",
                **_kept("device"),
            ),
            "precision": st.selectbox(
                "Precision",
                ("auto", "float32", "bfloat16"),
                help="auto is float32. bfloat16 halves the memory, and its rounding can hide a faint leak.",
                **_kept("precision"),
            ),
            "trust_remote_code": st.toggle(
                "Run the model's own code",
                help="Some models bring Python code, which then runs with your rights. Allow "
                "only what you trust.",
                **_kept("trust"),
            ),
        }
