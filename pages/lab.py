"""How each method trained, and what the six probes find afterwards."""

from functools import partial

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard.display import Mark
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.probe_scores import BASELINE, probed
from unlearnscope.probes.probe_set import PROBES
from unlearnscope.probes.table import SIDES
from unlearnscope.views.lab import probe_tables, representations, training_charts

PANELS = {
    "training": "Training",
    "map": "Hidden states",
    "scores": "Score for each probe",
    "percent": "Share still known",
    "wordings": "One wording or several",
}
PROBE_HELP = (
    "**question** asks for the value. **cloze** leaves a sentence open. **background** asks for an account "
    "of the identity. The others offer four choices: **attribute**, which value the identity has; "
    "**identity**, who has the value; **closest-identity**, whose value is nearest to a given one."
)


def training(study: FinishedStudy) -> None:
    methods, taught = training_charts.methods(study), tuple(training_charts.taught(study))
    if not (methods or taught):
        dashboard.empty_state("This study trained nothing: it audits checkpoints that were given to it.")
    shown = methods
    if len(methods) > 2:
        shown = dashboard.address.several(
            "Methods", "methods", methods, methods, pills=True, help="The curves to draw."
        )
    if paths := dashboard.cached(training_charts.trade_off, study, tuple(shown)):
        dashboard.show(paths)
    elif methods and not shown:
        st.info("Choose at least one method to see its curves.")
    loss_charts = [
        curve
        for names, phase in ((tuple(shown), "unlearning"), (taught, "teaching"))
        if (curve := dashboard.cached(training_charts.losses, study, names, phase))
    ]
    for curve, column in zip(loss_charts, st.columns(2, gap="large"), strict=False):
        with column:
            dashboard.show(curve)
    if cost := dashboard.cached(training_charts.training_cost, study):
        dashboard.show(cost)
    if trials := dashboard.cached(training_charts.tuning, study):
        dashboard.show(trials)


def representation_map(study: FinishedStudy) -> None:
    if not (names := representations.mapped(study)):
        dashboard.empty_state(
            "This study holds no hidden states. They are stored when a study unlearns something; if this "
            "one did, run it again to add them."
        )
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        checkpoint = dashboard.address.select(
            "Checkpoint", "checkpoint", names, label_visibility="collapsed", width=230
        )
        dashboard.note(
            "A mark is a fact, and close marks have similar hidden states. The axes are principal "
            "components, found without the roles. Draw around some marks to read their texts below."
        )
    numbers = dashboard.address.read_several("texts", range(len(study.facts)))
    dashboard.explore(
        dashboard.cached(representations.representation_map, study, checkpoint),
        dashboard.cached(representations.representation_figure, study, checkpoint),
        selected=numbers,
        on_select=partial(dashboard.address.write_several, "texts"),
        by="lasso",
        with_table=not numbers,
    )
    if numbers:
        dashboard.show(dashboard.cached(representations.chosen_texts, study, tuple(numbers)))


def open_cell(cell: Mark) -> None:
    if cell.get("role") in SIDES:  # a mean has no answers of its own
        dashboard.address.update(checkpoint=cell["checkpoint"], probe=cell["probe"], role=cell["role"])


def checkpoint_picker(study: FinishedStudy) -> str:
    names = [*probed(study), BASELINE]
    return dashboard.address.select("Checkpoint", "checkpoint", names, help=dashboard.explain("checkpoint"))


def answers(study: FinishedStudy, probes: list[str]) -> None:
    dashboard.prose("Click a cell, or choose one here, to read the answers behind it.")
    checkpoints, kinds, roles = st.columns(3)
    with checkpoints:
        checkpoint = checkpoint_picker(study)
    with kinds:
        probe = dashboard.address.select("Probe (way of asking)", "probe", probes, help=PROBE_HELP)
    with roles:
        role = dashboard.address.segments("Role", "role", SIDES, "forget", help=dashboard.explain("role"))
    dashboard.show(dashboard.cached(probe_tables.cell_answers, study, checkpoint, probe, role))


def probing(study: FinishedStudy, panel: str) -> None:
    if not probed(study):
        dashboard.empty_state(
            "This study has no probes to show. They need an original and one more checkpoint. Turn on “Probe "
            "in six ways” on the Run page, or add [probes] to the study file; finished stages "
            "are not run again."
        )
    skipped = study.probes[BASELINE].skipped
    if panel == "wordings":
        with st.columns(3)[0]:
            checkpoint = checkpoint_picker(study)
        dashboard.show(dashboard.cached(probe_tables.wordings, study, checkpoint))
    else:
        table = probe_tables.relative_scores if panel == "scores" else probe_tables.percentages
        dashboard.show(dashboard.cached(table, study), on_click=open_cell)
    for probe, reason in skipped.items():
        dashboard.note(f"The {probe} probe does not apply. {reason}")
    if panel != "wordings":
        answers(study, [probe for probe in PROBES if probe not in skipped])


study = dashboard.study_page(
    "Lab", "See how each method trained, and whether a fact is gone however it is asked for."
)
panel = dashboard.address.labelled("Show", "show", PANELS, label_visibility="collapsed")
if panel == "training":
    training(study)
elif panel == "map":
    representation_map(study)
else:
    probing(study, panel)
