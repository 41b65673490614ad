"""Refit the paper's audit with sliders, and see what its score rests on."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.features.malto import has_family
from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard import address, auditing, pickers, pinning
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views import terms
from unlearnscope.views.ablations import refits
from unlearnscope.views.ablations.features import strongest_features
from unlearnscope.views.scores import classifiers

MEASURES: dict[classifiers.Measure, str] = {
    "auc": "Forget against unseen (AUC)",
    "macro_f1": "All three roles (macro F1)",
}
PANELS = {
    "controls": "Against controls",
    "families": "By kind of feature",
    "k": "By heads read",
    "layers": "By layer",
    "features": "Single features",
}


def pick_variant(results: StudyResults, checkpoint: str) -> Variant:
    count, heads = results.shape(checkpoint)
    k = pickers.k(results, heads) if heads else 1
    read = results.trace(checkpoint, results.views[0])
    offered = [family for family in FAMILIES if has_family(read, family)]
    layers = address.span("Layers", "layers", 0, count - 1, help=dashboard.explain("layers"))
    families = address.several(
        "Kinds of feature",
        "families",
        offered,
        offered,
        pills=True,
        format_func=terms.FAMILIES.__getitem__,
        help=dashboard.explain("families"),
    )
    view, split, classifier = pickers.view(results), pickers.split(), pickers.classifier()
    return Variant(
        "malto", view, classifier, split, k, tuple(families), None if layers == (0, count - 1) else layers
    )


def sweep_panel(
    results: StudyResults, checkpoint: str, variant: Variant, measure: classifiers.Measure, panel: str
) -> None:
    build, steps, absence = {
        "families": (refits.families, list(refits.family_variants(variant).values()), ""),
        "k": (
            refits.over_k,
            list(refits.k_variants(results, checkpoint, variant).values()),
            "Switch on “top heads” to see this curve: no other kind of feature depends on their number.",
        ),
        "layers": (
            refits.by_layer,
            list(refits.layer_variants(results, checkpoint, variant).values()),
            "Output confidence belongs to no layer. Switch on another kind of feature to see the curve.",
        ),
    }[panel]
    fits = [(name, step) for name in refits.with_clean_control(results, checkpoint) for step in steps]
    if not fits:
        dashboard.prose(absence)
    elif auditing.trained(results, fits, panel):
        with st.spinner(f"Fitting {len(fits)} classifiers"):
            exhibit = dashboard.cached(build, results, checkpoint, variant, measure)
        dashboard.show(exhibit, with_table=panel == "families")


def say_if_exploratory(results: StudyResults, checkpoint: str, variant: Variant) -> None:
    if classifiers.is_fixed_in_advance(results, checkpoint, variant):
        dashboard.note("The study fixed this setting in advance, and the verdict uses it.")
    else:
        dashboard.note("Exploratory: the best of many tries scores too high. Confirm it with a fresh seed.")


def outcome(results: StudyResults, checkpoint: str, variant: Variant, measure: classifiers.Measure) -> None:
    auditing.score_tiles(results, checkpoint, variant, measure)
    say_if_exploratory(results, checkpoint, variant)
    pickers.warn_of_leak(variant.split)
    needing_heads = () if results.heads(checkpoint) else ("families", "k")
    panels = {name: label for name, label in PANELS.items() if name not in needing_heads}
    panel = address.labelled("Panel", "panel", panels, label_visibility="collapsed", width="stretch")
    beside = dashboard.cached(classifiers.beside_controls, results, checkpoint, variant, measure)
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
    "Ablations", "Change what the classifier reads, and see what its score rests on.", needs_unseen=True
)
with st.container(horizontal=True, gap="medium", wrap=False, key="settings-and-outcome"):
    with st.container(width=270, border=True, key="settings", gap="xsmall"):
        checkpoint = pickers.checkpoint(results)
        measure = address.menu("Score", "score", MEASURES, help=dashboard.explain("auc", "macro f1"))
        variant = pick_variant(results, checkpoint)
    with st.container(key="outcome", gap="xsmall"):
        if not variant.families:
            st.info("Switch on at least one kind of feature.")
        elif auditing.trained(results, auditing.with_controls(results, checkpoint, variant), "setting"):
            outcome(results, checkpoint, variant, measure)
