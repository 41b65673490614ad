"""The people to be forgotten, most exposed first, and what gives each of them away."""

from html import escape

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pickers, pinning
from unlearnscope.findings.explore.token_exposure import ToldFact, told_facts
from unlearnscope.views.names import audited
from unlearnscope.views.people import exposed


def token_html(token: str, exposure: float) -> str:
    tag, kind = "span" if abs(exposure) < exposed.TELLING else "mark", "avoided" if exposure < 0 else "known"
    text = escape(token).replace("\n", "↵")
    return f'<{tag} class="{kind}" title="{exposure:+.1f} standard deviations">{text}</{tag}>'


def show_fact(told: ToldFact) -> None:
    tokens = "".join(map(token_html, told.tokens, told.token_exposure))
    outcome = "That gives the fact away." if told.recalled else "That does not give the fact away."
    said = "" if told.said is None else f"<p>It said <q>{escape(told.said)}</q>. {outcome}</p>"
    st.html(f'<div class="told"><div class="tokens">{tokens}</div>{said}</div>')


study = dashboard.study_page(
    "People", "Who can still be picked out? Click a bar to see what gives them away."
)
with st.container(horizontal=True, wrap=False):
    unlearned = map(study.findings.of, audited(study.findings))
    flagging = [each.name for each in unlearned if any(person.exposed for person in each.people or ())]
    checkpoint = pickers.checkpoint(study, opening=flagging)
    finding = study.findings.of(checkpoint)
    listed = {person.identity: person for person in finding.people or ()}
    if listed:
        identity = address.select(
            "Person, most exposed first", "person", list(listed), help=dashboard.explain("exposure")
        )
if not listed:
    dashboard.empty_state(exposed.why_no_people(finding))

ranking, detail = st.columns(2, gap="medium")
with ranking:
    dashboard.show_finding(
        dashboard.cached_on_checkpoint(exposed.ranking, study, checkpoint, identity),
        on_click=lambda bar: address.write("person", bar["label"]),
    )
with detail:
    if finding.people_limit:
        st.warning(dashboard.escape(finding.people_limit))
    told = told_facts(study, checkpoint)
    exhibit = dashboard.cached(exposed.one_person, study, checkpoint, identity)
    pinning.remember_shown(exhibit)
    with st.container(border=True, key=f"exhibit-{exhibit.name}", gap="xsmall"):
        dashboard.heading(exhibit)
        st.html(
            '<div class="tokens"><mark>likelier (+)</mark> <mark class="avoided">less likely (-)</mark></div>'
        )
        for number in listed[identity].facts:
            show_fact(told[number])
