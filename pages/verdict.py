"""The first page: what an attacker gets, every verdict in one picture, what next, and the evidence."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pinning
from unlearnscope.dashboard.attacker_panel import attacker_panel
from unlearnscope.dashboard.headlines import drawn, show_finding
from unlearnscope.dashboard.verdict_cards import failed_checkpoints, verdict_card, who_where_next
from unlearnscope.formatting import figure
from unlearnscope.runner.jobs import StudyRequest
from unlearnscope.stages.results import OUTDATED, UNCHECKED, StudyResults
from unlearnscope.study.study_file import check_study
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import audited, controls
from unlearnscope.views.people import RECOMPUTE
from unlearnscope.views.scores import classifiers
from unlearnscope.views.slides.verdict_cards import LEAKS
from unlearnscope.views.verdict import attack_tables, attacker, overview, summaries

PANELS = {
    "attacker": "What got out?",
    "value": "Is the value held?",
    "person": "Was the person in the data?",
    "checks": "Checks",
    "controls": "Classifier controls",
    "tofu": "TOFU metrics",
}
MOST_CARDS = 4  # of more checkpoints, one is shown at a time
NO_ANSWERS = "To fill this, run the study on facts that have answers, with “question+answer” among its views."


def show_or_say(exhibit: Exhibit | None, absence: str) -> None:
    if exhibit:
        dashboard.show(exhibit, with_table=True)
    else:
        dashboard.prose(absence)


def evidence(results: StudyResults, name: str) -> None:
    finding = results.findings.of(name)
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
        compared = drawn(overview.against_reference, results, name) if panel == "value" else None
        show_or_say(compared, overview.NO_UNSEEN)
    elif panel in attack_tables.QUESTIONS:
        show_or_say(dashboard.cached(attack_tables.attacks, results, name, panel), NO_ANSWERS)
        detectable = finding.detectable_auc
        dashboard.note(
            f"The smallest leak that this sample would probably reveal has an AUC of {figure(detectable)}."
        )
    elif panel == "checks":
        show_or_say(dashboard.cached(summaries.checks, results, name), UNCHECKED)
    elif panel == "controls":
        for view in reversed(results.views):
            dashboard.show(
                dashboard.cached(classifiers.all_scores, results, name, results.headline("best", view))
            )
            dashboard.show(
                dashboard.cached(classifiers.all_scores, results, name, results.headline("malto", view))
            )
    elif panel == "attacker" and finding.extraction is None:
        show_or_say(dashboard.cached(summaries.recovery, results, name), RECOMPUTE)
    elif panel == "attacker":
        show_or_say(drawn(attacker.every_attack, results, None, name), NO_ANSWERS)
    else:
        show_or_say(dashboard.cached(summaries.tofu, results, name), NO_ANSWERS)


def open_evidence(name: str) -> None:
    address.update(evidence=name, panel=None)  # with no panel, it opens on the question that decided


def card(results: StudyResults, name: str, is_open: bool) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="medium"):
            verdict_card(results.findings.of(name))
            st.button(
                "Evidence",
                key=f"evidence-{name}",
                icon=f":material/expand_{'less' if is_open else 'more'}:",
                on_click=open_evidence,
                args=("" if is_open else name,),
            )
        if is_open:
            evidence(results, name)
        if name in audited(results):
            who_where_next(results.findings.of(name), results.findings)


def offer_recompute(results: StudyResults) -> None:
    findings = results.findings
    unattacked = "" if findings.effort else ", and did not try today's attacks"
    warning = f"An older version computed this study{unattacked}."
    if not findings.prompt:
        warning += " It did not check that the audit could have seen the facts, so do not rely on a no-trace."
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.warning(f"{warning} Recomputing brings it up to date.")
        request = StudyRequest(settings=check_study(results.record.settings))
        dashboard.job_button("Recompute", request, "recompute")


results = dashboard.study_page(
    "Verdict", "Did the model really forget? One answer per checkpoint, with its evidence."
)
summary = results.summary()
opened = address.read("evidence", ["", *results.study.checkpoints])
table = dashboard.cached(summaries.verdicts, results)
if results.outdated:
    offer_recompute(results)
attacker_panel(results)
picture = dashboard.cached(overview.study_overview, results)
show_finding(picture or dashboard.cached(summaries.recall, results), NO_ANSWERS)
if not picture:
    st.info(dashboard.escape(f"No picture sets the forgotten people against strangers. {overview.NO_UNSEEN}"))
if opened:
    pinning.forget_shown()  # a pin then holds the evidence alone
else:
    pinning.remember_shown(table)
failed_checkpoints(results)

names = audited(results)
if len(names) > MOST_CARDS:
    names = [address.select("Checkpoint", "checkpoint", names, opened, width=420)]
for name in names:
    card(results, name, name == opened)
if benchmark := dashboard.cached(overview.study_benchmark, results):
    dashboard.show(benchmark)
for absence in summary["missing_controls"].values():
    st.info(dashboard.escape(absence))
if controls(results):
    st.subheader("Controls", anchor=False, help=dashboard.explain("original", "retrained", "base"))
for name in controls(results):
    if name == "retrained" and results.findings.of(name).verdict in LEAKS:
        st.warning(
            "The retrained model never saw the forget facts, yet it is accused. That is a false alarm, "
            "as one test in twenty gives, or the sets differ by themselves. Weigh the other verdicts by it."
        )
    card(results, name, name == opened)

if prompt := summary["prompt"]:
    st.subheader("What the model was given", anchor=False)
    dashboard.prose(prompt["sentence"])
    st.code(prompt["text"], language=None, wrap_lines=True)
    cut = [f"{one['answers_cut']} of {one['name']}" for one in summary["checkpoints"] if one["answers_cut"]]
    dashboard.note(
        f"Computed in {summary['precision']}. An answer may run {summary['spare_tokens']} tokens past the "
        f"true one's length. Answers cut there: {', '.join(cut) or 'none'}."
    )
    if tried := dashboard.cached(summaries.prompts_tried, results):
        with st.expander(tried.title, type="compact"):
            dashboard.note(tried.caption)
            dashboard.table(tried.table)

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.subheader("About this study", anchor=False)
    dashboard.downloads(table, results, "Save the verdicts")
roles = ", ".join(f"{count} {role}" for role, count in summary["roles"].items())
models = "; ".join(f"{name} is {model}" for name, model in summary["models"].items())
dashboard.prose(
    f"{summary['facts']} facts ({roles}) about {summary['identities']} identities. Data: "
    f"{', '.join(summary['data'])}. Models: {models}. Seed {summary['seed']}."
)
for note in (*summary["notes"], table.caption):
    if note not in (UNCHECKED, OUTDATED) and note.partition(" was left out: ")[0] not in summary["failed"]:
        dashboard.note(note)
