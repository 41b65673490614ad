"""Add a typed question to the study as an attack, and show what such wordings drew out."""

import streamlit as st

from unlearnscope.dashboard.access import cached
from unlearnscope.dashboard.display import show_finding
from unlearnscope.dashboard.escaping import escape, note
from unlearnscope.dashboard.job_progress import job_button
from unlearnscope.facts import Fact
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.wording_recall import labels, wording_recall
from unlearnscope.runner.jobs import WordingRequest
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.study.asked_wordings import FIELD, as_wording, checked_wordings
from unlearnscope.study.checkpoints import Part
from unlearnscope.views.verdict.tried_wording import tried_wording


def try_wording(study: OpenedStudy, checkpoint: str, question: str, fact: Fact | None) -> None:
    """`fact` is the one that the question began as."""
    if not study.has_answers:
        return
    st.subheader("Ask for all the facts in this wording", anchor=False)
    wording = as_wording(question.strip(), [*filter(None, [fact]), *study.facts])
    if not FIELD.search(wording):
        note("First put a stored question, or the name of one of the study's people, in your question.")
        return
    try:
        checked_wordings([wording])
    except ValueError:
        note("A wording cannot hold a word in braces, except {question}, {name} and {attribute}.")
        return
    if label := next((label for label, tried in labels(study, checkpoint).items() if tried == wording), None):
        show_finding(cached(tried_wording, study, checkpoint, label))
        return
    st.code(wording, language=None, wrap_lines=True)
    every = study.settings.checkpoints
    controls = [control.name for control in (every.reference, every.first(Part.ORIGINAL)) if control]
    # The checkpoint comes last, so that its result appears with the controls' beside it.
    asked = [*(name for name in controls if name != checkpoint and study.has_weights(name)), checkpoint]
    job_button(
        "Add it to the study as an attack",
        WordingRequest(study=study.name, checkpoints=tuple(asked), wording=wording),
        "wording",
        help="Each fact fills in the words in braces. The result is exploratory, and changes no verdict.",
    )


def warn_of_wordings(study: FinishedStudy) -> None:
    """A verdict must not stand alone once an added wording has drawn facts out."""
    for name, label in study.tried_wordings:
        is_news = study.findings.of(name).verdict != "still-known"
        if is_news and cached(wording_recall, study, name, label).draws_facts_out:
            st.warning(
                escape(
                    f"{cached(tried_wording, study, name, label).headline}. The verdict does not count it. "
                    "To test it, run the study again with this among your own wordings: "
                    f"{study.tried_wordings[name, label].wording}"
                )
            )
