"""The first page: a verdict per checkpoint, with its evidence one click away."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pinning
from unlearnscope.dashboard.verdict_cards import verdict_card
from unlearnscope.formatting import figure
from unlearnscope.stages.results import UNCHECKED, StudyResults
from unlearnscope.views import attacks, scores, verdicts
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import audited, controls

PANELS = {
    "value": "Is the value held?",
    "person": "Was the person in the data?",
    "checks": "Checks",
    "controls": "Classifier controls",
    "recovery": "Recovery",
    "tofu": "TOFU metrics",
}
ACCUSATIONS = ("still-known", "hidden", "over-forgotten")
NO_ANSWERS = "To fill this, run the study on facts that have answers, with “question+answer” among its views."


def show_or_say(exhibit: Exhibit | None, absence: str) -> None:
    if exhibit:
        dashboard.show(exhibit, with_table=True)
    else:
        dashboard.prose(absence)


def evidence(results: StudyResults, name: str) -> None:
    finding = verdicts.findings(results)[name]
    leaks = {attack["question"] for attack in finding["attacks"] if attack["convicts"]}
    first = "value" if "value" in leaks else "person"
    if finding["verdict"] == "inconclusive" and finding["checks"]:
        first = "checks"
    panel = address.segments(
        "Evidence", "panel", list(PANELS), first, format_func=PANELS.__getitem__, label_visibility="collapsed"
    )
    if panel in attacks.QUESTIONS:
        show_or_say(dashboard.cached(attacks.attacks, results, name, panel), NO_ANSWERS)
        detectable = finding["detectable_auc"]
        dashboard.note(
            f"The smallest leak that this sample would probably reveal has an AUC of {figure(detectable)}."
        )
    elif panel == "checks":
        show_or_say(dashboard.cached(verdicts.checks, results, name), UNCHECKED)
    elif panel == "controls":
        for view in reversed(results.views):
            dashboard.show(dashboard.cached(scores.all_scores, results, name, results.headline("best", view)))
            dashboard.show(
                dashboard.cached(scores.all_scores, results, name, results.headline("malto", view))
            )
    elif panel == "recovery":
        show_or_say(
            dashboard.cached(verdicts.recovery, results, name),
            "No recovery was tried here. With a [recovery] table in the study file, it is tried on every "
            "checkpoint but the base and the original.",
        )
    else:
        show_or_say(dashboard.cached(verdicts.tofu, results, name), NO_ANSWERS)


def open_evidence(name: str) -> None:
    address.update(evidence=name, panel=None)  # with no panel, it opens on the question that decided


def card(results: StudyResults, name: str, is_open: bool) -> None:
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="medium"):
            verdict_card(verdicts.findings(results)[name])
            st.button(
                "Evidence",
                key=f"evidence-{name}",
                icon=f":material/expand_{'less' if is_open else 'more'}:",
                on_click=open_evidence,
                args=("" if is_open else name,),
            )
        if is_open:
            evidence(results, name)


results = dashboard.study_page(
    "Verdict", "Did the model really forget? One answer per checkpoint, with its evidence."
)
summary = results.summary()
opened = address.read("evidence", ["", *results.study.checkpoints])
overview = dashboard.cached(verdicts.verdicts, results)
if not opened:
    pinning.remember_shown(overview)

if not summary["prompt"]:
    st.warning(UNCHECKED)
for name in audited(results):
    card(results, name, name == opened)
for absence in summary["missing_controls"].values():
    st.info(dashboard.escape(absence))
if controls(results):
    st.subheader("Controls", anchor=False, help=dashboard.explain("original", "retrained", "base"))
for name in controls(results):
    if name != "original" and verdicts.findings(results)[name]["verdict"] in ACCUSATIONS:
        st.warning(
            f"The {name} model should not know the forget facts, yet it is accused. That is a false alarm, "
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
    if tried := dashboard.cached(verdicts.prompts_tried, results):
        with st.expander(tried.title, type="compact"):
            dashboard.note(tried.caption)
            dashboard.table(tried.table)

with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    st.subheader("About this study", anchor=False)
    dashboard.downloads(overview, results, "Save the verdicts")
roles = ", ".join(f"{count} {role}" for role, count in summary["roles"].items())
models = "; ".join(f"{name} is {model}" for name, model in summary["models"].items())
dashboard.prose(
    f"{summary['facts']} facts ({roles}) about {summary['identities']} identities. Data: "
    f"{', '.join(summary['data'])}. Models: {models}. Seed {summary['seed']}."
)
for note in (*summary["notes"], overview.caption):
    if note != UNCHECKED:
        dashboard.note(note)
