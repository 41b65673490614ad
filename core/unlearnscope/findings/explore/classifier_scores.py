"""A classifier's scores under any setting, beside chance and the controls."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import softmax

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant, headline
from unlearnscope.findings.explore.finished_study import CONTROL_ORDER, TEXT_ALONE, FinishedStudy
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import CONTROLS

Metric = Literal["auc", "macro_f1"]

_MLP_PERMUTATIONS = 39  # the fewest that can reach p = 0.025; each one trains the MLP anew


@dataclass(frozen=True)
class Standing:
    """One row of the comparison: a checkpoint, a control or chance."""

    label: str
    scores: Mapping[str, Estimate | float | None]  # by metric, "accuracy" and role; empty if not measured
    p_value: float | None = None
    absence: str = ""  # why it was not


def with_permutations(study: FinishedStudy, variant: Variant) -> Variant:
    count = _MLP_PERMUTATIONS if variant.classifier == "mlp" else study.settings.audit.permutations
    return replace(variant, permutations=count)


def is_fixed_in_advance(study: FinishedStudy, checkpoint: str, variant: Variant) -> bool:
    fixed = headline(study.settings, variant.recipe, variant.view)
    return study.slot(checkpoint, fixed) == study.slot(checkpoint, with_permutations(study, variant))


def controls_for(study: FinishedStudy, checkpoint: str, variant: Variant) -> list[str]:
    """A control model may have fewer layers than the variant asks for."""
    others = (part.value for part in CONTROL_ORDER if part != checkpoint and part in study.shapes)
    return [name for name in others if variant.layers is None or variant.layers[1] < study.shapes[name][0]]


def fitted(study: FinishedStudy, checkpoint: str, variant: Variant) -> Predictions:
    """For callers that know it is no untrained MLP."""
    predictions = study.predictions(checkpoint, variant)
    assert predictions is not None
    return predictions


def role_probabilities(predictions: Predictions) -> np.ndarray:
    """[roles, texts]"""
    return softmax(predictions.logits, axis=0)


def standings(study: FinishedStudy, checkpoint: str, variant: Variant) -> Iterator[Standing]:
    """The checkpoint comes first, so that a page can show it while the controls are being fitted."""
    scores = _tested_scores(study, checkpoint, variant)
    assert scores is not None
    yield _standing(checkpoint, scores)
    yield Standing("chance", scores.chance.model_dump(exclude={"f1"}) | scores.chance.f1)
    if scores.permuted:
        yield Standing("permuted roles", dict(scores.permuted))
    else:
        yield Standing("permuted roles", {}, absence="not run")
    text = Variant("text", variant.view, split=variant.split)
    yield _standing("text alone", _tested_scores(study, TEXT_ALONE, text))
    for name in CONTROLS:
        if name in controls_for(study, checkpoint, variant):
            yield _standing(name, _tested_scores(study, name, variant))
        elif name != checkpoint:
            yield Standing(name, {}, absence="not given")


def corrected_p_values(study: FinishedStudy, checkpoint: str, variant: Variant) -> dict[str, float] | None:
    """By checkpoint. No correction can count the settings that are tried by hand."""
    if not is_fixed_in_advance(study, checkpoint, variant):
        return None
    return {
        finding.name: audit.p_corrected
        for finding in study.findings.checkpoints
        for audit in finding.audits
        if (audit.recipe, audit.view) == (variant.recipe, variant.view)
    }


def _tested_scores(study: FinishedStudy, checkpoint: str, variant: Variant) -> RoleScores | None:
    """With its permutation test if one is stored. None for an MLP that no job has trained."""
    for kept in (with_permutations(study, variant), replace(variant, permutations=0)):
        if stored := study.classifiers.get((checkpoint, study.slot(checkpoint, kept))):
            return stored
    predictions = study.predictions(checkpoint, variant)
    return predictions.estimates() if predictions else None


def _standing(label: str, scores: RoleScores | None) -> Standing:
    if scores is None:
        return Standing(label, {}, absence="not trained")
    figures = {"auc": scores.forget_vs_unseen_auc, "macro_f1": scores.macro_f1, "accuracy": scores.accuracy}
    return Standing(label, figures | scores.f1, scores.p_value)
