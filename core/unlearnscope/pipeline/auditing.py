"""The stage that fits a classifier to traces."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit import validation
from unlearnscope.audit.logistic import logistic
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.pipeline.progress import Task
from unlearnscope.pipeline.stage import Stage
from unlearnscope.records import Advance, StageResult
from unlearnscope.results import WHOLE_STUDY, StudyResults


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


def audit_task(results: StudyResults, checkpoint: str, variant: Variant) -> Task:
    fits = (1 + variant.permutations) * (1 if variant.split == "identity" else 0.2)
    cost = len(results.facts) * fits * (8 if variant.classifier == "mlp" else 0.01)
    label = (
        f"Auditing {checkpoint or 'the text alone'}: {variant.recipe}, {variant.view}, {variant.classifier}"
    )
    return Task(checkpoint, "audit", label, cost, partial(_audit, results, checkpoint, variant))


def _audit(results: StudyResults, checkpoint: str, variant: Variant) -> Stage:
    cohort, stages, trace = results.cohort, results.record.stages, f"trace/{variant.view}"
    read = {
        "text": [(WHOLE_STUDY, "facts")],
        "malto": [(checkpoint, trace)],
        "best": [(checkpoint, trace), ("base", trace), (checkpoint, "values")],
    }[variant.recipe]

    def compute(advance: Advance) -> StageResult:
        fit: validation.Fit = logistic
        if variant.classifier == "mlp":
            from unlearnscope.audit.mlp import mlp as fit
        design = results.design(checkpoint, variant)
        predictions = validation.Predictions.fit(design, cohort, variant.split, fit)
        summary: dict[str, Any] = {**predictions.scores(), "p_value": None, "permuted": None}
        arrays = {}
        if variant.permutations:
            aucs = validation.permuted_aucs(design, cohort, variant.permutations, variant.split, fit, advance)
            macro_f1s = validation.permuted_macro_f1s(design, cohort, variant.split, fit)
            summary["p_value"] = stats.p_value(np.r_[summary["forget_vs_unseen_auc"], aucs])
            summary["permuted"] = {**_spread("auc", aucs), **_spread("macro_f1", macro_f1s)}
            arrays = {"permuted_aucs": aucs, "permuted_macro_f1s": macro_f1s}
        advance(1)
        table = pd.DataFrame(predictions.logits.T, columns=list(ROLES)).assign(fact=range(len(cohort.roles)))
        return StageResult(summary, {"predictions": table}, arrays)

    slot = results.audit_slot(checkpoint, variant)
    inputs = {"variant": slot, "cohort": cohort, "stages": [stages.get(place) for place in read]}
    return Stage("audit", inputs, compute, slot)


def _spread(name: str, draws: np.ndarray) -> dict[str, Any]:
    return {name: float(draws.mean()), f"{name}_interval": np.quantile(draws, [0.025, 0.975]).tolist()}
