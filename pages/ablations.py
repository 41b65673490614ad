"""Refit the paper's audit with sliders, and see what its score rests on."""

import streamlit as st

from unlearnscope import dashboard
from unlearnscope.audit.features.malto import has_family
from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard import address, auditing, pickers, pinning
from unlearnscope.findings.explore import refitting
from unlearnscope.findings.explore.classifier_scores import Metric, is_fixed_in_advance
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views import terms
from unlearnscope.views.ablations import refits
from unlearnscope.views.ablations.strongest_features import single_features
from unlearnscope.views.scores.against_controls import beside_controls

METRICS: dict[Metric, str] = {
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


def pick_variant(study: FinishedStudy, checkpoint: str) -> Variant:
    count, heads = study.shapes[checkpoint]
    k = pickers.k(study, heads) if heads else 1
    read = study.traced[checkpoint, study.views[0]].trace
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
    view, split, classifier = pickers.view(study), pickers.split(), pickers.classifier()
    return Variant(
        "malto", view, classifier, split, k, tuple(families), None if layers == (0, count - 1) else layers
    )


def sweep_panel(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric, panel: str) -> None:
    layers, heads = study.shapes[checkpoint]
    view, steps, absence = {
        "families": (refits.families, list(refitting.family_variants(variant).values()), ""),
        "k": (
            refits.over_k,
            list(refitting.k_variants(variant, heads).values()),
            "Switch on “top heads” to see this curve: no other kind of feature depends on their number.",
        ),
        "layers": (
            refits.by_layer,
            list(refitting.layer_variants(variant, layers).values()),
            "Output confidence belongs to no layer. Switch on another kind of feature to see the curve.",
        ),
    }[panel]
    fits = [(name, step) for name in refitting.with_clean_control(study, checkpoint) for step in steps]
    if not fits:
        dashboard.prose(absence)
    elif auditing.trained(study, fits, panel):
        with st.spinner(f"Fitting {len(fits)} classifiers"):
            exhibit = dashboard.cached(view, study, checkpoint, variant, metric)
        dashboard.show(exhibit, with_table=panel == "families")


def say_if_exploratory(study: FinishedStudy, checkpoint: str, variant: Variant) -> None:
    if is_fixed_in_advance(study, checkpoint, variant):
        dashboard.note("The study fixed this setting in advance, and the verdict uses it.")
    else:
        dashboard.note("Exploratory: the best of many tries scores too high. Confirm it with a fresh seed.")


def outcome(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> None:
    auditing.score_tiles(study, checkpoint, variant, metric)
    say_if_exploratory(study, checkpoint, variant)
    pickers.warn_of_leak(variant.split)
    needing_heads = () if study.heads(checkpoint) else ("families", "k")
    panels = {name: label for name, label in PANELS.items() if name not in needing_heads}
    panel = address.labelled("Panel", "panel", panels, label_visibility="collapsed", width="stretch")
    beside = dashboard.cached(beside_controls, study, checkpoint, variant, metric)
    if panel == "controls":
        dashboard.show(beside, with_table=True)
        auditing.offer_permutation_test(study, checkpoint, variant)
        return
    if panel == "features":
        dashboard.show(dashboard.cached(single_features, study, checkpoint, variant), with_table=True)
    else:
        sweep_panel(study, checkpoint, variant, metric, panel)
    pinning.remember_shown(beside)


study = dashboard.study_page(
    "Ablations", "Change what the classifier reads, and see what its score rests on.", needs_unseen=True
)
with st.container(horizontal=True, gap="medium", wrap=False, key="settings-and-outcome"):
    with st.container(width=270, border=True, key="settings", gap="xsmall"):
        checkpoint = pickers.checkpoint(study)
        metric = address.menu("Score", "score", METRICS, help=dashboard.explain("auc", "macro f1"))
        variant = pick_variant(study, checkpoint)
    with st.container(key="outcome", gap="xsmall"):
        if not variant.families:
            st.info("Switch on at least one kind of feature.")
        elif auditing.trained(study, auditing.with_controls(study, checkpoint, variant), "setting"):
            outcome(study, checkpoint, variant, metric)
