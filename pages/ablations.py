"""Refit the paper's audit with sliders, and see what its score rests on."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard import address, auditing, pickers, pinning
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views import ablations, scores
from unlearnscope.views.features import strongest_features

MEASURES: dict[scores.Measure, str] = {"auc": "AUC", "macro_f1": "Macro F1"}
PANELS = {
    "controls": "Controls",
    "families": "Families",
    "k": "Over k",
    "layers": "By layer",
    "features": "Features",
}


def pick_variant(results: StudyResults, checkpoint: str) -> Variant:
    count, heads = results.shape(checkpoint)
    k = pickers.k(results, heads)
    layers = address.span("Layers", "layers", 0, count - 1, help=dashboard.explain("layers"))
    families = address.several(
        "Feature families", "families", FAMILIES, FAMILIES, pills=True, help=dashboard.explain("families")
    )
    view, split, classifier = pickers.view(results), pickers.split(), pickers.classifier()
    return Variant(
        "malto", view, classifier, split, k, tuple(families), None if layers == (0, count - 1) else layers
    )


def sweep_panel(
    results: StudyResults, checkpoint: str, variant: Variant, measure: scores.Measure, panel: str
) -> None:
    build, steps, absence = {
        "families": (ablations.families, list(ablations.family_variants(variant).values()), ""),
        "k": (
            ablations.over_k,
            list(ablations.k_variants(results, checkpoint, variant).values()),
            "Only the head family depends on k. Switch it on to see the curve.",
        ),
        "layers": (
            ablations.by_layer,
            list(ablations.layer_variants(results, checkpoint, variant).values()),
            "The logit family belongs to no layer. Switch on another to see the curve.",
        ),
    }[panel]
    fits = [(name, step) for name in ablations.with_clean_control(results, checkpoint) for step in steps]
    if not fits:
        dashboard.prose(absence)
    elif auditing.trained(results, fits, panel):
        with st.spinner(f"Fitting {len(fits)} classifiers"):
            exhibit = dashboard.cached(build, results, checkpoint, variant, measure)
        dashboard.show(exhibit, with_table=panel == "families")


def outcome(results: StudyResults, checkpoint: str, variant: Variant) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        measure = address.labelled("Score", "score", MEASURES, label_visibility="collapsed")
        dashboard.note(dashboard.explain(MEASURES[measure].lower()))
    auditing.scoreboard(results, checkpoint, variant, measure)
    if scores.is_fixed_in_advance(results, checkpoint, variant):
        dashboard.note(
            "The study fixed this setting in advance, and the verdict uses it. Any other is exploratory."
        )
    else:
        dashboard.note(
            "Exploratory: the best of many settings found by sliding scores too high, and no interval or "
            "p-value here allows for that. Confirm it on a study with a fresh seed."
        )
    pickers.warn_of_leak(variant.split)
    panel = address.labelled("Panel", "panel", PANELS, label_visibility="collapsed", width="stretch")
    beside = dashboard.cached(scores.beside_controls, results, checkpoint, variant, measure)
    if panel == "controls":
        dashboard.show(beside, with_table=True)
        auditing.offer_permutation_test(results, checkpoint, variant)
        return
    if panel == "features":
        dashboard.show(dashboard.cached(strongest_features, results, checkpoint, variant))
    else:
        sweep_panel(results, checkpoint, variant, measure, panel)
    pinning.remember_shown(beside)


results = dashboard.study_page(
    "Ablations", "Move a slider to refit the paper's audit, and see what its score rests on."
)
with st.container(horizontal=True, gap="medium", wrap=False, key="workbench"):
    with st.container(width=270, border=True, key="settings"):
        checkpoint = pickers.checkpoint(results)
        variant = pick_variant(results, checkpoint)
    with st.container(key="outcome"):
        if not variant.families:
            st.info("Switch on at least one feature family.")
        elif auditing.trained(results, auditing.with_controls(results, checkpoint, variant), "setting"):
            outcome(results, checkpoint, variant)
