"""An audit's scores, opening down to each text and its exact prompt."""

from html import escape

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard import address, auditing, pickers, predicted_roles
from unlearnscope.dashboard.display import Mark
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.records import View
from unlearnscope.views.scores import against_controls, predictions
from unlearnscope.views.table_cells import as_text


def choose_cell(cell: Mark) -> None:
    address.update(role=cell["role"], called=cell["called"], show="texts")


def text_list(study: FinishedStudy, checkpoint: str, variant: Variant) -> list[int]:
    """Returns the numbers of the facts that it lists."""
    heading = st.container(gap="xsmall")
    with st.container(horizontal=True, gap="xsmall"):
        role = address.segments("True role", "role", ("any", *ROLES), help=dashboard.explain("role"))
        called = address.segments(
            "The classifier called it", "called", ("any", *ROLES), help=dashboard.explain("called")
        )
    listed = dashboard.cached(predictions.texts, study, checkpoint, variant, role, called)
    with heading:
        dashboard.heading(listed)
    numbers = listed.table.Fact.tolist()
    if numbers:
        # The mark is set from the address, as the table's own would outlast Back.
        key = f"texts-{listed.name}-{role}-{called}"
        marked = numbers.index(address.read("fact", numbers))
        st.session_state[key] = {"selection": {"cells": [(marked, "Question")]}}

        def choose_row() -> None:
            for row, _ in st.session_state[key]["selection"]["cells"]:
                if row != marked:  # the table also reports the mark that it was given
                    address.write("fact", numbers[row])

        st.space("small")  # for the table's tool bar, which would cover the buttons
        height = min(len(numbers) + 1, 8) * 35 + 3
        st.dataframe(
            as_text(listed.table),
            hide_index=True,
            height=height,
            key=key,
            on_select=choose_row,
            selection_mode="single-cell",
        )
    return numbers


def exact_prompt(study: FinishedStudy, checkpoint: str, view: View, numbers: list[int]) -> None:
    st.subheader("The exact prompt", anchor=False)
    prompt = study.traced[checkpoint, view].prompts.iloc[pickers.fact(study, numbers)]
    # With no answer, every token is scored but the first, which nothing predicts.
    start = 1 if view == "question" else prompt.scored_from
    pieces = "".join(
        "<{0}>{1}</{0}>".format("span" if at < start else "mark", escape(token).replace("\n", "↵\n"))
        for at, token in enumerate(prompt.tokens)
    )
    st.html(f'<div class="tokens">{pieces}</div>')
    dashboard.note(
        f"{len(prompt.tokens)} tokens. The {len(prompt.tokens) - start} marked ones are the span that the "
        "output attacks score. The internal features are measured over the whole text."
    )
    st.code(prompt.text, language=None, wrap_lines=True)


study = dashboard.study_page(
    "Scores",
    "Can a classifier tell retain, forget and unseen texts apart by looking inside the model?",
    needs_unseen=True,
)
if study.predicted_roles:
    lists = {"unassigned": "Predicted roles", "given": "Facts with given roles"}
    if address.labelled("Facts", "of", lists, label_visibility="collapsed") == "unassigned":
        predicted_roles.show(study)
        dashboard.end_page()
with st.container(horizontal=True, wrap=False):
    checkpoint = pickers.checkpoint(study)
    variant = Variant(
        pickers.recipe(), pickers.view(study), pickers.classifier(), pickers.split(), study.settings.audit.k
    )
pickers.warn_of_leak(variant.split)

if auditing.trained(study, auditing.with_controls(study, checkpoint, variant), "scores"):
    beside_matrix, matrix = st.columns([3, 2], gap="medium")
    table, last = st.container(), st.container()
    # After a click on the matrix its texts come up beside it, as below they would be out of sight.
    texts_first = address.read("show", ("scores", "texts")) == "texts"
    for_texts, for_scores = (beside_matrix, last) if texts_first else (last, beside_matrix)
    with for_scores:
        dashboard.show(dashboard.cached(against_controls.class_f1, study, checkpoint, variant))
    with matrix:
        dashboard.show(
            dashboard.cached(predictions.confusion, study, checkpoint, variant), on_click=choose_cell
        )
        dashboard.note("Click a cell to list its texts, and a text to see its prompt.")
    with table:
        dashboard.show(dashboard.cached(against_controls.all_scores, study, checkpoint, variant))
        auditing.offer_permutation_test(study, checkpoint, variant)
    with for_texts:
        if numbers := text_list(study, checkpoint, variant):
            exact_prompt(study, checkpoint, variant.view, numbers)
