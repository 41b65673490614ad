"""The stage that fits a classifier to traces."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers import validation
from unlearnscope.audit.classifiers.logistic import logistic
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.pipeline.progress import Task
from unlearnscope.pipeline.stage import Stage
from unlearnscope.records import Advance, StageResult
from unlearnscope.results import WHOLE_STUDY, StudyResults

if TYPE_CHECKING:
    from unlearnscope.audit.classifiers.mlp import Mlp

Audit = tuple[str, Variant]  # with its checkpoint


def study_variants(results: StudyResults) -> list[tuple[str, Variant]]:
    """The audits that every run makes, each with its checkpoint."""
    variants = [(WHOLE_STUDY, results.headline("text", view)) for view in results.views]
    for checkpoint in results.study.checkpoints:
        for view in results.views:
            malto = results.headline("malto", view)
            variants += [(checkpoint, malto), (checkpoint, results.headline("best", view))]
            variants += [(checkpoint, other) for other in beside(results, malto).values()]
    return variants


def beside(results: StudyResults, malto: Variant) -> dict[str, Variant]:
    """The paper's own classifier and split. A permutation test of the MLP is too slow to make unasked."""
    others = {"random_split": replace(malto, split="random", permutations=0)}
    if results.study.audit.mlp:
        others["mlp"] = replace(malto, classifier="mlp", permutations=0)
    return others


class _Mlps:
    """The MLPs that a job wants. Asked for one, it also trains as many of the next as the device can take."""

    def __init__(self, results: StudyResults, audits: Sequence[Audit]) -> None:
        self._results = results
        self._wanted = [audit for audit in audits if audit[1].classifier == "mlp"]
        self._trained: dict[Audit, validation.Predictions] = {}

    @cached_property
    def fit(self) -> "Mlp":
        from unlearnscope.audit.classifiers.mlp import Mlp

        return Mlp.on(self._results.study.model.device)

    def predictions(self, audit: Audit) -> validation.Predictions:
        if audit not in self._trained:
            assignment, split = self._results.assignment, audit[1].split
            later = [one for one in self._wanted[self._wanted.index(audit) :] if one[1].split == split]
            batch = later[: max(self.fit.at_once // assignment.fold_count, 1)]
            feature_sets = [self._results.feature_set(*one) for one in batch]
            self._trained.update(zip(batch, self.fit.grid(feature_sets, assignment, split), strict=True))
        return self._trained[audit]


def audit_tasks(results: StudyResults, audits: Sequence[Audit]) -> list[Task]:
    """For one process to run in order: their MLPs are then trained together on a GPU."""
    mlps = _Mlps(results, audits)
    return [audit_task(results, checkpoint, variant, mlps) for checkpoint, variant in audits]


def audit_task(results: StudyResults, checkpoint: str, variant: Variant, mlps: _Mlps | None = None) -> Task:
    fits = (1 + variant.permutations) * (1 if variant.split == "identity" else 0.2)
    cost = len(results.facts) * fits * (8 if variant.classifier == "mlp" else 0.01)
    label = (
        f"Auditing {checkpoint or 'the text alone'}: {variant.recipe}, {variant.view}, {variant.classifier}"
    )
    return Task(checkpoint, "audit", label, cost, partial(_audit, results, checkpoint, variant, mlps))


def _audit(results: StudyResults, checkpoint: str, variant: Variant, mlps: _Mlps | None) -> Stage:
    assignment, stages, trace = results.assignment, results.record.stages, f"trace/{variant.view}"
    read = {
        "text": [(WHOLE_STUDY, "facts")],
        "malto": [(checkpoint, trace)],
        "best": [(checkpoint, trace), ("base", trace), (checkpoint, "values")],
    }[variant.recipe]

    def compute(advance: Advance) -> StageResult:
        fit: validation.Fit = logistic
        feature_set = results.feature_set(checkpoint, variant)
        if variant.classifier == "mlp":
            trainer = mlps or _Mlps(results, [(checkpoint, variant)])
            fit, predictions = trainer.fit, trainer.predictions((checkpoint, variant))
        else:
            predictions = validation.Predictions.fit(feature_set, assignment, variant.split)
        summary: dict[str, Any] = {**predictions.scores(), "p_value": None, "permuted": None}
        arrays = {}
        if variant.permutations:
            aucs = validation.permuted_aucs(
                feature_set, assignment, variant.permutations, variant.split, fit, advance
            )
            macro_f1s = validation.permuted_macro_f1s(feature_set, assignment, variant.split, fit)
            summary["p_value"] = stats.p_value(np.r_[summary["forget_vs_unseen_auc"], aucs])
            summary["permuted"] = {**_spread("auc", aucs), **_spread("macro_f1", macro_f1s)}
            arrays = {"permuted_aucs": aucs, "permuted_macro_f1s": macro_f1s}
        advance(1)
        table = pd.DataFrame(predictions.logits.T, columns=list(ROLES)).assign(
            fact=range(len(assignment.roles))
        )
        return StageResult(summary, {"predictions": table}, arrays)

    slot = results.audit_slot(checkpoint, variant)
    inputs = {"variant": slot, "cohort": assignment, "stages": [stages.get(place) for place in read]}
    return Stage("audit", inputs, compute, slot)


def _spread(name: str, draws: np.ndarray) -> dict[str, Any]:
    return {name: float(draws.mean()), f"{name}_interval": np.quantile(draws, [0.025, 0.975]).tolist()}
