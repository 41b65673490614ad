"""The fields that the Run page's forms are made of. A group of them gives only what the visitor has set.

`start` is the stored study that is being edited. Without one, the fields begin at the usual settings.
"""

from itertools import groupby
from typing import Any

import streamlit as st

from unlearnscope.dashboard import draft
from unlearnscope.dashboard.escaping import escape, prose
from unlearnscope.study.fields import Panel, Table
from unlearnscope.study.options import Option, in_panel
from unlearnscope.study.settings import Study
from unlearnscope.study.training_settings import Teaching, Unlearning
from unlearnscope.unlearn.methods import resolve

_WEIGHTS = {"full": "All weights", "blocks": "Transformer blocks", "lora": "LoRA adapter"}
_EPOCHS_HELP = "Passes over the facts."


def _prefix(start: Study | None, group: str) -> str:
    return f"{draft.AGAIN if start else ''}{group}."


def study_name(key: str, usual: str) -> str:
    typed = st.text_input("Name", max_chars=100, help="What to call the study.", **draft.field(key, usual))
    return typed.strip()


def seed(key: str, usual: int = 0) -> int:
    help = "Another seed repeats the study afresh."
    return st.number_input("Seed", 0, 2**32 - 1, help=help, width=140, **draft.field(key, usual))


def panel(name: Panel, start: Study | None = None, but: str = "") -> dict[str, Any]:
    """A field for each of its options."""
    values: dict[str, Any] = {}
    for _, of_table in groupby(in_panel(name), lambda option: option.table):
        options = sorted(of_table, key=lambda option: option.kind is bool)  # the switches end their row
        row = st.container(horizontal=True, vertical_alignment="bottom")
        for option in options:
            # A benchmark's other settings mean nothing until one is chosen.
            disabled = option.table == "benchmark" and values.get("benchmark", "") is None
            if option.name != but:
                with st.container() if option.offered.shape == "paragraph" else row:
                    values |= option_field(option, start, disabled)
    return values


def option_field(option: Option, start: Study | None = None, disabled: bool = False) -> dict[str, Any]:
    """None if it was emptied. A benchmark's options depend on each other, so they are always given."""
    prefix = _prefix(start, "option")
    value = _field(option, prefix + option.name, option.value_in(start), disabled)
    is_given = option.name in draft.under(prefix) or option.table == "benchmark"
    return {option.name: None if disabled else value} if is_given else {}


def _field(option: Option, key: str, default: Any, disabled: bool) -> Any:
    offered = option.offered
    look: dict[str, Any] = {"label": offered.label, "help": escape(offered.help), "disabled": disabled}
    look |= draft.field(key, (default or "") if option.kind is str else default)
    if option.choices:
        spelt = {"": "None"} if option.default is None else {}
        spelt |= {choice: offered.spell(choice) for choice in option.choices}
        return st.selectbox(options=spelt, format_func=spelt.__getitem__, **look) or None
    if option.kind is bool:
        return st.toggle(**look)
    if option.kind is not str:
        least = None if option.least is None else option.kind(option.least)
        may_be_empty: dict[str, Any] = {"value": None} if option.default is None else {}
        return st.number_input(min_value=least, step=option.kind(1), **may_be_empty, **look)
    if offered.shape == "line":
        return st.text_input(placeholder=offered.placeholder, **look).strip() or None
    text = st.text_area(height="content", placeholder=offered.placeholder, **look)
    if offered.shape == "paragraph":
        return text or None
    # Blank lines stay, so that a message about one of them counts the lines as they were typed.
    return [line.replace("\\n", "\n") for line in text.split("\n")]


def _count(label: str, key: str, usual: int, help: str) -> None:
    st.number_input(label, 1, help=help, **draft.field(key, usual))


def _rate(label: str, key: str, usual: float) -> None:
    help = "The peak step size of the optimiser."
    st.number_input(label, 0.0, step=1e-5, format="%g", help=help, **draft.field(key, usual))


def teaching(start: Study | None = None) -> Table:
    prefix = _prefix(start, "teach")
    weights = draft.get(f"{prefix}weights", Teaching().weights)
    usual = start.teach if start and start.teach else Teaching(weights=weights)
    with st.container(horizontal=True):
        st.selectbox(
            "What is trained",
            _WEIGHTS,
            format_func=_WEIGHTS.__getitem__,
            help="In teaching and in unlearning. Blocks leave the embeddings alone; LoRA needs least memory.",
            **draft.field(f"{prefix}weights", usual.weights),
        )
        _count("Teaching epochs", f"{prefix}epochs", usual.epochs, _EPOCHS_HELP)
        _rate("Teaching rate", f"{prefix}learning_rate", usual.learning_rate)
        _count("Wordings", f"{prefix}wordings", usual.wordings, "Ways each fact is put in training.")
    return draft.under(prefix)


def unlearning(entry: Unlearning, taught: Table, start: Study | None = None) -> Table:
    """The whole entry, with what it shares with the teaching."""
    entry = entry.model_copy(update={key: taught[key] for key in ("weights", "wordings") if key in taught})
    table = entry.model_dump(mode="json")
    if entry.is_users_code:  # to learn its settings, the page would have to run it
        return table
    method = resolve(entry)
    training, loss = (_prefix(start, f"{group}[{entry.label}]") for group in ("unlearn", "loss"))
    prose(f"{entry.label}: {method.summary}.")
    with st.container(horizontal=True):
        _count("Epochs", f"{training}epochs", entry.epochs, f"{_EPOCHS_HELP} The best one is kept.")
        _rate("Learning rate", f"{training}learning_rate", method.learning_rate)
        for setting, usual in method.settings.items():
            st.number_input(
                escape(setting),
                step=1.0 if method.is_whole(setting) else 0.1,
                format="%g",
                help=f"A setting of this method's loss, at first {usual:g}. The manual's page on "
                "methods defines it.",
                **draft.field(loss + setting, float(usual)),
            )
    return table | draft.under(training) | {"settings": entry.settings | draft.under(loss)}
