"""The choices that several pages offer, under the same names in the address."""

from collections.abc import Sequence

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.glossary import explain
from unlearnscope.records import View
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import Classifier, Split
from unlearnscope.views.naming import in_order

_CLASSIFIERS: dict[Classifier, str] = {"logistic": "Logistic", "mlp": "MLP"}
_SPLITS: dict[Split, str] = {"identity": "By identity", "random": "Random (leaks)"}
_VIEWS = {"question": "Question", "question+answer": "With answer"}


def checkpoint(results: StudyResults) -> str:
    return address.select(
        "Checkpoint", "checkpoint", in_order(results), sticky=True, help=explain("checkpoint"), width=230
    )


def view(results: StudyResults) -> View:
    return address.segments(
        "View", "view", results.views, "question+answer", format_func=_VIEWS.__getitem__, help=explain("view")
    )


def classifier() -> Classifier:
    return address.labelled("Classifier", "classifier", _CLASSIFIERS, help=explain("classifier"))


def split() -> Split:
    return address.labelled("Split", "split", _SPLITS, help=explain("split"))


def warn_of_leak(chosen: Split) -> None:
    if chosen == "random":
        st.warning(
            "The random split leaks identities: a person's facts fall on both sides, so the classifier can "
            "score by recognising a name. It tests only a tenth of the texts."
        )


def k(results: StudyResults, heads: int, width: int | str = "stretch") -> int:
    return address.slider(
        "Heads per layer, k", "k", 1, heads, results.study.audit.k, help=explain("k"), width=width
    )


def fact(results: StudyResults, numbers: Sequence[int], default: int | None = None) -> int:
    def label(number: int) -> str:
        one = results.facts[number]
        return f"{number} · {one.role} · {one.question[:140]}"

    return address.select("Fact", "fact", numbers, default, format_func=label, help="Type a name to search.")
