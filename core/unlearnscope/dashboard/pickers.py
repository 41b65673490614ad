"""The choices that several pages offer, under the same names in the address."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import streamlit as st

from unlearnscope.audit.variant import Recipe
from unlearnscope.dashboard import address
from unlearnscope.dashboard.glossary import explain
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.records import View
from unlearnscope.study.settings import Classifier, Split
from unlearnscope.views import terms
from unlearnscope.views.attacker import worst_first
from unlearnscope.views.names import in_order, subjects

T = TypeVar("T")


def capitalised(names: Mapping[T, str]) -> dict[T, str]:
    return {option: name.capitalize() for option, name in names.items()}


def leakiest(study: FinishedStudy, among: Sequence[str]) -> str:
    """The checkpoint on which a page opens. It is a control only if there is no other."""
    return worst_first(map(study.findings.of, subjects(among)))[0].name


def checkpoint(
    study: FinishedStudy, among: Sequence[str] = (), opening: Sequence[str] = (), **look: Any
) -> str:
    """It opens on the leakiest of `opening`, if there are any."""
    names = among or in_order(study.findings)
    default = leakiest(study, opening or names)
    return address.select("Checkpoint", "checkpoint", names, default, help=explain("checkpoint"), **look)


def view(study: FinishedStudy) -> View:
    names = capitalised({view: terms.VIEWS[view] for view in study.views})
    return address.menu("Text given to the model", "view", names, "question+answer", help=explain("view"))


def recipe() -> Recipe:
    return address.menu("The classifier reads", "recipe", capitalised(terms.RECIPES), help=explain("recipe"))


def classifier() -> Classifier:
    return address.menu(
        "Classifier", "classifier", capitalised(terms.CLASSIFIERS), help=explain("classifier")
    )


def split() -> Split:
    return address.menu("Tested on", "split", capitalised(terms.SPLITS), help=explain("split"))


def warn_of_leak(chosen: Split) -> None:
    if chosen == "random":
        st.warning(
            "Random texts flatter the classifier: it is trained and tested on the same people, so it can "
            "score by recognising a name. Only a tenth of the texts are tested."
        )


def k(study: FinishedStudy, heads: int, width: int | str = "stretch") -> int:
    return address.slider(
        "Top heads per layer", "k", 1, heads, study.settings.audit.k, help=explain("k"), width=width
    )


def fact(study: FinishedStudy, numbers: Sequence[int], default: int | None = None) -> int:
    def label(number: int) -> str:
        chosen = study.facts[number]
        return f"{number} · {chosen.role} · {chosen.question[:140]}"

    return address.select("Fact", "fact", numbers, default, format_func=label, help="Type a name to search.")
