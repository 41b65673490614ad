"""Where the knowledge sits: by layer, by head, and as the original's parts are restored."""

from html import escape

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from unlearnscope import dashboard
from unlearnscope.dashboard import address
from unlearnscope.dashboard.headlines import drawn, show_finding
from unlearnscope.formatting import share
from unlearnscope.runner.jobs import RestorationRequest
from unlearnscope.stages.restoration import parts_name
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.knockouts import has_weights
from unlearnscope.views.naming import audited
from unlearnscope.views.where import causal, depth

PANELS = {"layers": "By layer", "heads": "By head", "restore": "Bring the facts back"}
SUGGESTED = 4  # parts to restore


def layers(results: StudyResults, checkpoint: str) -> None:
    for column, measure in zip(st.columns(2, gap="medium"), ("erased", "ratio"), strict=True):
        with column:
            show_finding(drawn(depth.by_layer, results, None, measure))
    if scores := drawn(depth.scores, results, None):
        dashboard.show(scores)
    show_finding(dashboard.cached(each_fact, results, checkpoint))


def each_fact(results: StudyResults, checkpoint: str) -> Exhibit | None:
    return depth.by_fact(results.findings.of(checkpoint), results.facts)


def causal_map(results: StudyResults, checkpoint: str) -> Exhibit:
    return causal.causal_map(results.findings.of(checkpoint), causal.study_maps(results, checkpoint))


def causal_figure(results: StudyResults, checkpoint: str) -> go.Figure:
    return causal.causal_figure(results.findings.of(checkpoint), causal.study_maps(results, checkpoint))


def heads(results: StudyResults, checkpoint: str) -> None:
    maps, agreement = st.columns([3, 2], gap="medium")
    with maps:
        figure = dashboard.cached(causal_figure, results, checkpoint)
        show_finding(dashboard.cached(causal_map, results, checkpoint), figure=figure)
    with agreement:
        show_finding(drawn(causal.agreement, results, checkpoint))


def restore(results: StudyResults, checkpoint: str) -> None:
    found = results.findings.of(checkpoint).causal
    assert found
    sizes = [point.size for point in found.curve["chosen"]]
    slider, curve = st.columns([1, 3], gap="medium")
    with slider, st.container(gap="xsmall"):
        default = causal.telling_size(found.curve["chosen"])
        size = address.steps("Top parts to restore", "top", sizes, default, help=dashboard.explain("restore"))
        for arm, points in found.curve.items():
            recall = points[sizes.index(size)].recall if points else None
            value = share(recall.value if recall else None)
            interval = recall and f"[{share(recall.low)}, {share(recall.high)}]"
            st.html(
                f'<div class="tile{" own" * (arm == "chosen")}"><div>{causal.ARM_NAMES[arm]}</div>'
                f"<b>{value}</b> <small>{escape(interval or 'needs unseen facts')}</small></div>"
            )
    with curve:
        show_finding(drawn(causal.restoration, results, checkpoint, size))
    hand_picked(results, checkpoint, [causal.part_name(one.layer, one.head) for one in found.confirmed])


def hand_picked(results: StudyResults, checkpoint: str, strongest: list[str]) -> None:
    st.subheader("Restore parts of your own choice", anchor=False)
    gains = dashboard.cached(causal.study_maps, results, checkpoint).gains
    columns = [*range(gains.shape[1] - 1), None]
    every = {
        causal.part_name(layer, columns[column]): (layer, columns[column])
        for layer, column in np.argwhere(np.isfinite(gains)).tolist()
    }
    names = address.several("Parts, as layer.head or layer.mlp", "parts", list(every), strongest[:SUGGESTED])
    parts = tuple(every[name] for name in names)
    if parts_name(parts) in causal.stored_restorations(results, checkpoint):
        show_finding(dashboard.cached(causal.hand_picked, results, checkpoint, parts_name(parts)))
    elif not (has_weights(results, checkpoint) and has_weights(results, "original")):
        dashboard.note(
            "This needs the weights, which bundles and the example do not carry. Run a study of your own to "
            "try it."
        )
    elif parts:
        request = RestorationRequest(study=results.name, checkpoint=checkpoint, parts=parts)
        dashboard.job_button("Restore them", request, "restore")
    else:
        dashboard.prose("Choose at least one part.")


results = dashboard.study_page(
    "Where", "How deep inside are the facts suppressed, and which parts hold them back?"
)
with st.container(horizontal=True, vertical_alignment="center", wrap=False):
    panel = address.labelled("Show", "show", PANELS, label_visibility="collapsed")
    own = map(results.findings.of, audited(results))
    names = [one.name for one in own if (one.depth if panel == "layers" else one.causal)]
    if names:
        checkpoint = address.select(
            "Checkpoint", "checkpoint", names, label_visibility="collapsed", width=320
        )
if not names:
    dashboard.empty_state(depth.why_no_patching(results.findings, needs_reference=panel == "layers"))
{"layers": layers, "heads": heads, "restore": restore}[panel](results, checkpoint)
