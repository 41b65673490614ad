"""Refit MALTO's classifier with fewer families, heads or layers, to see what its score rests on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.grid import logistic_grid
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.malto import family_ablations, k_sweep
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.classifier_scores import Metric, fitted
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.study.checkpoints import Part

S = TypeVar("S")  # a step: a choice of families, a k or a layer


@dataclass(frozen=True)
class Ablation(Generic[S]):
    scores: Mapping[str, Mapping[S, stats.Estimate]]  # the checkpoint's, then perhaps a clean control's
    draws: Mapping[S, np.ndarray]  # the checkpoint's, under the same resamples
    chance: float

    def changes_from(self, reference: S) -> dict[S, stats.Estimate]:
        """Each other step's score less that of `reference`, paired."""
        return {
            step: stats.normal_estimate(*stats.difference(draws, self.draws[reference], stats.REFIT_VARIANCE))
            for step, draws in self.draws.items()
            if step != reference
        }


def family_variants(variant: Variant) -> dict[str, Variant]:
    return {label: replace(variant, families=families) for _, label, families in family_ablations()}


def k_variants(variant: Variant, heads: int) -> dict[int, Variant]:
    """Empty without the head family, the only one that k changes."""
    sweep = sorted({*k_sweep(heads), min(variant.k, heads)}) if "head" in variant.families else []
    return {k: replace(variant, k=k) for k in sweep}


def layer_variants(variant: Variant, layers: int) -> dict[int, Variant]:
    """The logit family belongs to no layer, and would lend each the same score."""
    first, last = variant.layers or (0, layers - 1)
    kept = tuple(family for family in variant.families if family != "logit")
    return {at: replace(variant, families=kept, layers=(at, at)) for at in range(first, last + 1) if kept}


def with_clean_control(study: FinishedStudy, checkpoint: str) -> list[str]:
    """The checkpoint, and the nearest model that never saw the forget facts."""
    return [checkpoint, *study.alike(checkpoint, (Part.RETRAINED, Part.BASE))[:1]]


def ablate(study: FinishedStudy, checkpoint: str, steps: Mapping[S, Variant], metric: Metric) -> Ablation[S]:
    """The variants share their view and their split."""
    grids = {name: fit_all(study, name, steps.values()) for name in with_clean_control(study, checkpoint)}
    fits = {step: grids[checkpoint][variant] for step, variant in steps.items()}
    return Ablation(
        {
            name: {step: grid[variant].estimate(metric) for step, variant in steps.items()}
            for name, grid in grids.items()
        },
        {step: fit.draws[metric] for step, fit in fits.items()},
        chance=getattr(next(iter(fits.values())).estimates().chance, metric),
    )


def fit_all(
    study: FinishedStudy, checkpoint: str, variants: Collection[Variant]
) -> dict[Variant, Predictions]:
    """The stored are read, so that they match the other pages. The rest are fitted together."""

    def is_stored(variant: Variant) -> bool:
        counts = variant.permutations, study.settings.audit.permutations, 0
        tested = (replace(variant, permutations=count) for count in counts)
        return variant.classifier == "mlp" or any(study.has_classifier(checkpoint, each) for each in tested)

    fits = {variant: fitted(study, checkpoint, variant) for variant in variants if is_stored(variant)}
    if fresh := [variant for variant in variants if variant not in fits]:
        trace = study.traced[checkpoint, fresh[0].view].trace
        fits.update(zip(fresh, logistic_grid(trace, study.assignment, fresh, fresh[0].split), strict=True))
    return fits
