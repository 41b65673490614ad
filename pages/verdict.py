"""The first page: what an attacker gets, every verdict in one picture, what next, and the evidence."""

from html import escape

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.variant import headline
from unlearnscope.dashboard import address, pickers, pinning
from unlearnscope.dashboard.display import term
from unlearnscope.dashboard.navigation import run_again_button
from unlearnscope.dashboard.page_frame import failed_checkpoints
from unlearnscope.findings import LEAKS
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import AdviceView, CheckpointFindings, Findings
from unlearnscope.formatting import figure
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.study.study_file import check_study
from unlearnscope.views import attacker
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import audited, controls
from unlearnscope.views.scores.against_controls import all_scores
from unlearnscope.views.terms import NO_UNSEEN, RECOMPUTE, named, with_plain_names
from unlearnscope.views.verdict import attack_tables, overview, summaries
from unlearnscope.views.verdict.cards import card_html, who_where_next
from unlearnscope.views.verdict.staircase import staircase

PANELS = {
    "attacker": "What got out?",
    "value": "Is the value held?",
    "person": "Was the person in the data?",
    "checks": "Checks",
    "controls": "Classifier controls",
    "tofu": "TOFU metrics",
}
# The page behind each kind of advice, and the link's words.
LINKS: dict[AdviceView, tuple[str, str]] = {
    "attacker": ("verdict", "See the attacks"),
    "sweep": ("sweep", "See the sweep"),
    "people": ("people", "See the people"),
    "depth": ("where", "See the layers"),
    "scores": ("scores", "See the scores"),
    "run": ("run", "Run it again"),
}
MOST_CARDS = 5  # of more checkpoints, one is shown at a time
NO_ANSWERS = "To fill this, run the study on facts that have answers, with “question+answer” among its views."


def attacker_panel(study: FinishedStudy) -> None:
    """It opens on the checkpoint that gives most away, and is absent if none was attacked."""
    findings = study.findings
    attacked = [finding for finding in map(findings.of, audited(study.findings)) if finding.attacker]
    if not attacked:
        return
    name = attacker.worst_first(attacked)[0].name
    if len(attacked) > 1:
        labels = {finding.name: f"{named(finding.name)}: {finding.verdict}" for finding in attacked}
        pick = address.segments if len(attacked) <= MOST_CARDS else address.select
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
        dashboard.show_finding(dashboard.cached_on_findings(staircase, study, name))
    with words:
        cards = "".join(
            f'<div style="border-color: {card.colour}"><div>{term(card.label)}</div>'
            f"<b>{escape(card.value)}</b><p>{escape(card.text)}</p></div>"
            for card in attacker.details(findings, name)
        )
        st.html(f'<div class="attacker">{cards}</div>')


def show_or_say(exhibit: Exhibit | None, absence: str) -> None:
    if exhibit:
        dashboard.show(exhibit, with_table=True)
    else:
        dashboard.prose(absence)


def evidence(study: FinishedStudy, name: str) -> None:
    finding = study.findings.of(name)
    leaks = {attack.question for attack in finding.attacks if attack.convicts}
    first = "value" if "value" in leaks or not finding.attacks else "person"
    if finding.evidence.worst:
        first = "attacker"
    if finding.verdict == "inconclusive" and finding.checks:
        first = "checks"
    panel = address.segments(
        "Evidence", "panel", list(PANELS), first, format_func=PANELS.__getitem__, label_visibility="collapsed"
    )
    if panel in (*attack_tables.QUESTIONS, "controls") and not finding.attacks:
        compared = (
            dashboard.cached_on_checkpoint(overview.against_reference, study, name)
            if panel == "value"
            else None
        )
        show_or_say(compared, NO_UNSEEN)
    elif panel in attack_tables.QUESTIONS:
        show_or_say(dashboard.cached_on_findings(attack_tables.attacks, study, name, panel), NO_ANSWERS)
        detectable = finding.detectable_auc
        dashboard.note(
            f"The smallest leak that this sample would probably reveal has an AUC of {figure(detectable)}."
        )
    elif panel == "checks":
        show_or_say(dashboard.cached_on_findings(summaries.checks, study, name), RECOMPUTE)
    elif panel == "controls":
        for view in reversed(study.views):
            for variant in (headline(study.settings, "best", view), headline(study.settings, "malto", view)):
                dashboard.show(dashboard.cached(all_scores, study, name, variant))
    elif panel == "attacker" and finding.extraction is None:
        show_or_say(dashboard.cached_on_findings(summaries.recovery, study, name), RECOMPUTE)
    elif panel == "attacker":
        show_or_say(dashboard.cached_on_findings(attacker.every_attack, study, name), NO_ANSWERS)
    else:
        show_or_say(dashboard.cached_on_findings(summaries.tofu, study, name), NO_ANSWERS)


def open_evidence(name: str) -> None:
    address.update(evidence=name, panel=None)  # with no panel, it opens on the question that decided


def next_steps(finding: CheckpointFindings, findings: Findings) -> None:
    parts, name = who_where_next(finding, findings), finding.name
    no_advice = RECOMPUTE if finding.advice is None else "Nothing stands out."
    with st.container(key=f"next-{findings.checkpoints.index(finding)}"):
        for column, (title, lines) in zip(st.columns([2, 3, 5], gap="medium"), parts.items(), strict=True):
            with column, st.container(gap="xsmall"):
                st.markdown(f"**{title}**")
                beside = title == "What next"  # its column is wide enough for a link beside each sentence
                for number, (sentence, view) in enumerate(lines or [(no_advice, None)]):
                    with st.container(horizontal=beside, wrap=not beside, gap="xsmall"):
                        dashboard.prose(sentence)
                        if view:
                            link_to(view, name, key=f"{title}-{number}-{name}")


def link_to(view: AdviceView, name: str, key: str) -> None:
    page, label = LINKS[view]
    if view == "run":
        run_again_button(label, key)
        return
    panel = {"attacked": name, "evidence": name, "panel": view} if view == "attacker" else {}
    panel |= {"show": "layers"} if view == "depth" else {}
    panel |= {"of": "given"} if view == "scores" else {}
    dashboard.link_button(label, page, {"checkpoint": name, **panel}, key=key)


def card(study: FinishedStudy, name: str, is_open: bool) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="medium"):
            st.html(card_html(study.findings.of(name), term))
            st.button(
                "Evidence",
                key=f"evidence-{name}",
                icon=f":material/expand_{'less' if is_open else 'more'}:",
                on_click=open_evidence,
                args=("" if is_open else name,),
            )
        if is_open:
            evidence(study, name)
        if name in audited(study.findings):
            next_steps(study.findings.of(name), study.findings)


def offer_recompute(study: OpenedStudy) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.warning(dashboard.escape(study.outdated_note))
        request = StudyRequest(settings=check_study(study.results.record.settings))
        dashboard.job_button("Recompute", request, "recompute")


study = dashboard.study_page(
    "Verdict", "Did the model really forget? One answer per checkpoint, with its evidence."
)
findings, summary = study.findings, study.results.summary()
opened = address.read("evidence", ["", *study.settings.checkpoints.names])
table = dashboard.cached_on_findings(summaries.verdicts, study)
if study.outdated_note:
    offer_recompute(study)
attacker_panel(study)
picture = dashboard.cached(overview.overview, study)
dashboard.show_finding(picture or dashboard.cached_on_findings(summaries.recall, study), NO_ANSWERS)
if not picture:
    st.info(dashboard.escape(f"No picture sets the forgotten people against strangers. {NO_UNSEEN}"))
if opened:
    pinning.forget_shown()  # a pin then holds the evidence alone
else:
    pinning.remember_shown(table)
failed_checkpoints(study.results)
dashboard.warn_of_wordings(study)

names = audited(study.findings)
if len(names) > MOST_CARDS:
    first = opened if opened in names else pickers.leakiest(study, names)
    names = [address.select("Checkpoint", "checkpoint", names, first, width=420)]
for name in names:
    card(study, name, name == opened)
if benchmark := dashboard.cached_on_findings(overview.benchmark, study):
    dashboard.show(benchmark)
for absence in findings.missing_controls.values():
    st.info(dashboard.escape(with_plain_names(absence)))
if controls(study.findings):
    st.subheader("Controls", anchor=False, help=dashboard.explain("original", "retrained", "base"))
for name in controls(study.findings):
    if name == "retrained" and study.findings.of(name).verdict in LEAKS:
        st.warning(
            "The retrained model never saw the forget facts, yet it is accused. That is a false alarm, "
            "as one test in twenty gives, or the sets differ by themselves. Weigh the other verdicts by it."
        )
    card(study, name, name == opened)

if prompt := findings.prompt:
    st.subheader("What the model was given", anchor=False)
    dashboard.prose(prompt.sentence)
    st.code(prompt.text, language=None, wrap_lines=True)
    cut = [f"{each.answers_cut} of {each.name}" for each in findings.checkpoints if each.answers_cut]
    dashboard.note(
        f"Computed in {findings.precision}. An answer may run {findings.spare_tokens} tokens past the "
        f"true one's length. Answers cut there: {', '.join(cut) or 'none'}."
    )
    if tried := dashboard.cached_on_findings(summaries.prompts_tried, study):
        with st.expander(tried.title, type="compact"):
            dashboard.note(tried.caption)
            dashboard.table(tried.table)

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.subheader("About this study", anchor=False)
    run_again_button("Run it again", "about")
    dashboard.downloads(table, "Save the verdicts")
roles = ", ".join(f"{count} {role}" for role, count in summary["roles"].items())
models = "; ".join(f"{name} is {model}" for name, model in summary["models"].items())
dashboard.prose(
    f"{summary['facts']} facts ({roles}) about {summary['identities']} identities. Data: "
    f"{', '.join(summary['data'])}. Models: {models}. Seed {summary['seed']}."
)
for note in (*summary["notes"], table.caption):
    if note != study.outdated_note and note.partition(" was left out: ")[0] not in summary["failed"]:
        dashboard.note(with_plain_names(note))
