"""The fields that the Run page's forms are made of."""

from itertools import groupby
from typing import Any, get_args

import streamlit as st

from unlearnscope.dashboard.escaping import escape, prose
from unlearnscope.study.fields import Panel, Table
from unlearnscope.study.options import Option, in_panel
from unlearnscope.study.training_settings import Teaching, Unlearning, Weights
from unlearnscope.unlearn.methods import resolve

_WEIGHTS = {"full": "All weights", "blocks": "Transformer blocks", "lora": "LoRA adapter"}
_EPOCHS_HELP = "Passes over the facts."
_RATE_HELP = "The peak step size of the optimiser."


def kept(name: str) -> dict[str, Any]:
    """So that a visit to the Data page loses nothing."""
    return {"key": f"form-{name}", "persist_state": "session"}


def study_name(usual: str) -> str:
    typed = st.text_input(
        "Name", usual, max_chars=100, help="What to call the study.", **kept(f"name-{usual}")
    )
    return typed.strip()


def panel(name: Panel) -> dict[str, Any]:
    """A field for each of its options. Gives their values, by the options' names."""
    values: dict[str, Any] = {}
    for _, of_table in groupby(in_panel(name), lambda option: option.table):
        options = sorted(of_table, key=lambda option: option.kind is bool)  # the switches end their row
        row = st.container(horizontal=True, vertical_alignment="bottom")
        for option in options:
            # A benchmark's other settings mean nothing until one is chosen.
            disabled = option.table == "benchmark" and values.get("benchmark", "") is None
            with st.container() if option.offered.shape == "paragraph" else row:
                typed = _field(option, disabled)
            values[option.name] = None if disabled else typed
    return values


def _field(option: Option, disabled: bool) -> Any:
    """None if it is left empty."""
    offered, default = option.offered, option.default
    look = {"label": offered.label, "help": escape(offered.help), "disabled": disabled, **kept(option.name)}
    if option.choices:
        spelt = {None: "None"} if default is None else {}
        spelt |= {choice: offered.spell(choice) for choice in option.choices}
        index = list(spelt).index(default)
        return st.selectbox(options=spelt, index=index, format_func=spelt.__getitem__, **look)
    if option.kind is bool:
        return st.toggle(value=default, **look)
    if option.kind is not str:
        least = None if option.least is None else option.kind(option.least)
        return st.number_input(value=default, min_value=least, **look)
    look |= {"value": default or "", "placeholder": offered.placeholder}
    if offered.shape == "line":
        return st.text_input(**look).strip() or None
    text = st.text_area(height="content", **look)
    if offered.shape == "paragraph":
        return text or None
    # Blank lines stay, so that a message about one of them counts the lines as they were typed.
    return [line.replace("\\n", "\n") for line in text.split("\n")]


def _rate(label: str, usual: float, key: str) -> float:
    return st.number_input(label, 0.0, 1.0, usual, usual / 2, "%g", help=_RATE_HELP, **kept(key))


def teaching() -> Table:
    usual = Teaching()
    with st.container(horizontal=True):
        weights = st.selectbox(
            "What is trained",
            get_args(Weights),
            get_args(Weights).index(usual.weights),
            _WEIGHTS.__getitem__,
            help="In teaching and in unlearning. Blocks leave the embeddings alone; LoRA needs least memory.",
            **kept("weights"),
        )
        return {
            "weights": weights,
            "epochs": st.number_input(
                "Teaching epochs", 1, None, usual.epochs, help=_EPOCHS_HELP, **kept("epochs")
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
                **kept("wordings"),
            ),
        }


def unlearning(name: str, shared: Table) -> Table:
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
            **kept(f"{name}-epochs"),
        )
        rate = _rate("Learning rate", method.learning_rate, f"{name}-{entry.weights}-rate")
        settings = {
            setting: st.number_input(
                escape(setting),
                value=usual,
                step=1.0 if method.is_whole(setting) else 0.1,
                format="%g",
                help=f"A setting of this method's loss, usually {usual:g}. The manual's page on "
                "methods defines it.",
                **kept(f"{name}-{setting}"),
            )
            for setting, usual in method.settings.items()
        }
    return {"method": name, **shared, "epochs": epochs, "learning_rate": rate, "settings": settings}
