"""A checkpoint's verdict as a line that reads from across a room."""

from html import escape

import streamlit as st

from unlearnscope.dashboard.display import term
from unlearnscope.views.drawing import ROLE_COLOURS
from unlearnscope.views.terms import with_plain_names
from unlearnscope.views.verdicts import Finding, role_share


def verdict_card(finding: Finding) -> None:
    verdict = finding["verdict"]
    gauges = "".join(_gauge(finding, role) for role in ROLE_COLOURS if finding["recall"][role] is not None)
    st.html(
        f'<div class="card"><div class="says"><b>{term(finding["name"])}</b> '
        f'<span class="verdict {escape(verdict)}">{term(verdict)}</span>'
        f"<p>{escape(with_plain_names(finding['sentence']))}</p>{_checks(finding)}</div>"
        f'<div class="gauges">{gauges}</div></div>'
    )


def _checks(finding: Finding) -> str:
    if not (checks := finding["checks"]):
        return ""
    failed = [check["name"] for check in checks if not check["passed"]]
    line = f"{len(checks) - len(failed)} of {len(checks)} checks passed."
    return f'<p class="note">{line}{escape(" Failed: " + "; ".join(failed) + ".") if failed else ""}</p>'


def _gauge(finding: Finding, role: str) -> str:
    value, _, interval = role_share(finding, "recall", role).partition(" ")
    return (
        f'<div class="gauge"><div>{term(role)} recall</div><b>{value}</b> <small>{interval}</small>'
        f'<div class="track"><div style="width: {value}; background: {ROLE_COLOURS[role]}"></div></div></div>'
    )
