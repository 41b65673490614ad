"""The top of the Verdict page: what an attacker gets from one checkpoint."""

from collections.abc import Sequence
from html import escape

import streamlit as st

from unlearnscope.dashboard import address
from unlearnscope.dashboard.display import term
from unlearnscope.dashboard.headlines import drawn, show_finding
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.naming import audited
from unlearnscope.views.slides.slide import Card
from unlearnscope.views.terms import named
from unlearnscope.views.verdict import attacker
from unlearnscope.views.verdict.staircase import staircase

_MOST_BUTTONS = 4


def attacker_panel(results: StudyResults) -> None:
    """It opens on the checkpoint that gives most away, and is absent if none was attacked."""
    findings = results.findings
    attacked = [one for one in map(findings.of, audited(results)) if one.attacker]
    if not attacked:
        return
    name = attacker.worst_first(attacked)[0].name
    if len(attacked) > 1:
        labels = {one.name: f"{named(one.name)}: {one.verdict}" for one in attacked}
        pick = address.segments if len(attacked) <= _MOST_BUTTONS else address.select
        name = pick(
            "Checkpoint attacked",
            "attacked",
            list(labels),
            name,
            format_func=labels.__getitem__,
            label_visibility="collapsed",
        )
    picture, words = st.columns([2, 1], gap="medium")
    with picture:
        show_finding(drawn(staircase, results, None, name))
    with words:
        st.html(f'<div class="attacker">{_cards(attacker.details(findings, name))}</div>')


def _cards(cards: Sequence[Card]) -> str:
    return "".join(
        f'<div style="border-color: {card.colour}"><div>{term(card.label)}</div>'
        f"<b>{escape(card.value)}</b><p>{escape(card.text)}</p></div>"
        for card in cards
    )
