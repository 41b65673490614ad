"""Where the knowledge sits: behind the fitted gates, by layer, by head, and in what the original restores."""

import numpy as np
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address, pickers
from unlearnscope.dashboard.display import tile
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.gate_recall import gate_curves, gated_checkpoints, telling_k
from unlearnscope.formatting import brackets, number, share
from unlearnscope.runner.jobs import RestorationRequest
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.stages.kinds.patching import parts_name
from unlearnscope.views.names import audited
from unlearnscope.views.terms import part_name
from unlearnscope.views.where import causal, gate_curve, suppression

PANELS = {
    "gates": "Bring the facts back",
    "restore": "Restore from the original",
    "layers": "By layer",
    "heads": "By head",
}
SUGGESTED = 4  # parts to restore


def gates(study: OpenedStudy, checkpoint: str) -> None:
    curves, names = dashboard.cached(gate_curves, study, checkpoint), gate_curve.arm_names(study)
    slider, curve = st.columns([1, 3], gap="medium")
    with slider, st.container(gap="xsmall"):
        default = dashboard.cached(telling_k, study, checkpoint)
        k = address.steps("Top gates to apply", "top", list(curves["chosen"]), default)
        for arm, recalls in curves.items():
            if recall := recalls.get(k):
                tile(names[arm], share(recall.value), brackets(recall.interval, "z.0%"), arm == "chosen")
    with curve:
        dashboard.show_finding(dashboard.cached(gate_curve.gate_curve, study, checkpoint, k))
    dashboard.show_finding(dashboard.cached(gate_curve.answers_at, study, checkpoint, k))
    if study.has_weights(checkpoint):
        asked = {"checkpoint": checkpoint, "top": str(k)}
        dashboard.link_button("Ask it yourself, with these gates", "ask", asked, icon=":material/chat:")


def layers(study: FinishedStudy, checkpoint: str) -> None:
    for column, measure in zip(st.columns(2, gap="medium"), ("erased", "ratio"), strict=True):
        with column:
            dashboard.show_finding(dashboard.cached_on_findings(suppression.by_layer, study, measure))
    if scores := dashboard.cached_on_findings(suppression.scores, study):
        dashboard.show(scores)
    dashboard.show_finding(dashboard.cached(suppression.by_fact, study, checkpoint))


def heads(study: FinishedStudy, checkpoint: str) -> None:
    maps, agreement = st.columns([3, 2], gap="medium")
    with maps:
        figure = dashboard.cached(causal.causal_figure, study, checkpoint)
        dashboard.show_finding(dashboard.cached(causal.causal_map, study, checkpoint), figure=figure)
    with agreement:
        dashboard.show_finding(dashboard.cached_on_checkpoint(causal.agreement, study, checkpoint))


def restore(study: OpenedStudy, checkpoint: str) -> None:
    patched = study.findings.of(checkpoint).causal
    assert patched
    sizes = [point.size for point in patched.curve["chosen"]]
    slider, curve = st.columns([1, 3], gap="medium")
    with slider, st.container(gap="xsmall"):
        default = causal.telling_size(patched.curve["chosen"])
        size = address.steps("Top parts to restore", "top", sizes, default, help=dashboard.explain("restore"))
        for arm, points in patched.curve.items():
            recall = points[sizes.index(size)].recall if points else None
            small = brackets(recall.interval, "z.0%") if recall else "needs unseen facts"
            tile(causal.ARM_NAMES[arm], share(number(recall)), small, is_main=arm == "chosen")
    with curve:
        dashboard.show_finding(dashboard.cached_on_checkpoint(causal.restoration, study, checkpoint, size))
    hand_picked(study, checkpoint, [part_name(part.layer, part.head) for part in patched.confirmed])


def hand_picked(study: OpenedStudy, checkpoint: str, strongest: list[str]) -> None:
    st.subheader("Restore parts of your own choice", anchor=False)
    gains = study.restored[checkpoint].map.gains
    columns = [*range(gains.shape[1] - 1), None]
    every = {
        part_name(layer, columns[column]): (layer, columns[column])
        for layer, column in np.argwhere(np.isfinite(gains)).tolist()
    }
    names = address.several("Parts, as layer.head or layer.mlp", "parts", list(every), strongest[:SUGGESTED])
    parts = tuple(every[name] for name in names)
    if (checkpoint, parts_name(parts)) in study.restorations:
        dashboard.show_finding(dashboard.cached(causal.hand_picked, study, checkpoint, parts_name(parts)))
    elif not (study.has_weights(checkpoint) and study.has_weights("original")):
        dashboard.note("This needs the weights, which bundles do not carry. Run the study here to try it.")
    elif parts:
        request = RestorationRequest(study=study.name, checkpoint=checkpoint, parts=parts)
        dashboard.job_button("Restore them", request, "restore")
    else:
        dashboard.prose("Choose at least one part.")


study = dashboard.study_page(
    "Where", "How deep inside are the facts suppressed, and which parts hold them back?"
)
findings = [study.findings.of(name) for name in audited(study.findings)]
patched = [finding.name for finding in findings if finding.causal]
shown_in = {
    "gates": dashboard.cached(gated_checkpoints, study),
    "restore": patched,
    "layers": [finding.name for finding in findings if finding.depth],
    "heads": patched,
}
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    first = "layers" if shown_in["layers"] and not shown_in["gates"] else "gates"
    panel = address.labelled("Show", "show", PANELS, default=first, label_visibility="collapsed")
    if names := shown_in[panel]:
        best_gated = [name for name in shown_in["gates"][:1] if name in names]
        checkpoint = pickers.checkpoint(study, names, best_gated, label_visibility="collapsed", width=320)
if not names:
    dashboard.empty_state(
        gate_curve.why_no_gates(study)
        if panel == "gates"
        else suppression.why_no_patching(study.findings, needs_reference=panel == "layers")
    )
{"gates": gates, "restore": restore, "layers": layers, "heads": heads}[panel](study, checkpoint)
