"""A checkpoint's verdict as a line that reads from across a room, then who, where and what next."""

from collections.abc import Mapping
from html import escape

import streamlit as st

from unlearnscope.dashboard import escaping
from unlearnscope.dashboard.display import term
from unlearnscope.dashboard.navigation import link_button
from unlearnscope.findings.results import AdviceView, CheckpointFindings, Findings
from unlearnscope.formatting import share
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.views.drawing import ROLE_COLOURS, finding_colour
from unlearnscope.views.people.exposed import who
from unlearnscope.views.terms import RECOMPUTE, with_plain_names
from unlearnscope.views.verdict.attacker import GUESSING
from unlearnscope.views.where.suppression import where

# The page behind each kind of advice, and the link's words.
_PAGES: dict[AdviceView, tuple[str, str]] = {
    "attacker": ("verdict", "See the attacks"),
    "sweep": ("sweep", "See the sweep"),
    "people": ("people", "See the people"),
    "depth": ("where", "See the layers"),
    "scores": ("scores", "See the scores"),
    "run": ("run", "Run it again"),
}


def verdict_card(finding: CheckpointFindings | Mapping[str, object]) -> None:
    one = CheckpointFindings.model_validate(finding)
    gauges = "".join(
        _gauge(f"{term(role)} recall", recall, colour)
        for role, colour in ROLE_COLOURS.items()
        if (recall := one.recall[role])
    )
    if got := one.attacker:
        reading = "a leak" if got.convicts else GUESSING
        gauges += _gauge(term("an attacker gets"), got.forget, finding_colour(got.convicts), reading)
    st.html(
        f'<div class="card"><div class="says"><b>{term(one.name)}</b> '
        f'<span class="verdict {one.verdict}">{term(one.verdict)}</span>'
        f"<p>{escape(with_plain_names(one.sentence))}</p>{_checks(one)}</div>"
        f'<div class="gauges">{gauges}</div></div>'
    )


def who_where_next(one: CheckpointFindings, findings: Findings) -> None:
    advice = list(zip(one.advice or (), one.advice_views or (), strict=True))
    parts: dict[str, list[tuple[str, AdviceView | None]]] = {
        "Who": [(who(one), "people" if one.people else None)],
        "Where": [(where(one, findings), "depth" if one.depth else None)],
        "What next": [*advice] or [(RECOMPUTE if one.advice is None else "Nothing stands out.", None)],
    }
    with st.container(key=f"next-{findings.checkpoints.index(one)}"):
        for column, (title, lines) in zip(st.columns([2, 2, 5], gap="medium"), parts.items(), strict=True):
            with column, st.container(gap="xsmall"):
                st.markdown(f"**{title}**")
                beside = title == "What next"  # its column is wide enough for a link beside each sentence
                for number, (sentence, view) in enumerate(lines):
                    with st.container(horizontal=beside, wrap=not beside, gap="xsmall"):
                        escaping.prose(f"{sentence.removesuffix('.')}.")
                        if view:
                            page, label = _PAGES[view]
                            opened = {"checkpoint": one.name}
                            if view == "attacker":
                                opened |= {"attacked": one.name, "evidence": one.name, "panel": view}
                            link_button(label, page, opened, key=f"{title}-{number}-{one.name}")


def failed_checkpoints(results: StudyResults) -> None:
    for name, why in results.summary()["failed"].items():
        st.warning(escaping.escape(f"{name} was left out: {why}"))


def _checks(one: CheckpointFindings) -> str:
    if not (checks := one.checks):
        return ""
    failed = [check.name for check in checks if not check.passed]
    line = f"{len(checks) - len(failed)} of {len(checks)} checks passed."
    return f'<p class="note">{line}{escape(" Failed: " + "; ".join(failed) + ".") if failed else ""}</p>'


def _gauge(label: str, given: Estimate, colour: str, reading: str = "") -> str:
    value, _, interval = share(given).partition(" ")
    return (
        f'<div class="gauge"><div>{label}</div><b>{value}</b> <small>{interval}</small>'
        f'<div class="track"><div style="width: {value}; background: {colour}"></div></div>'
        f"<small>{reading}</small></div>"
    )
