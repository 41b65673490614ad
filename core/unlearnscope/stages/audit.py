"""Fit a classifier to traces, and test it by permutation."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers import validation
from unlearnscope.audit.classifiers.logistic import logistic
from unlearnscope.audit.classifiers.scores import Permuted, TestedScores
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.variant import Recipe, Variant, papers_own
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES
from unlearnscope.findings.measurements import FittedClassifier
from unlearnscope.records import Advance, StageResult, View
from unlearnscope.stages import values
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Place, Stage, Task
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.trace import TRACE, shape
from unlearnscope.store import WHOLE_STUDY
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Study


def headline(study: Study, recipe: Recipe, view: View) -> Variant:
    """The variant that the study fixed in advance, and that verdicts rest on."""
    return Variant(recipe, view, k=study.audit.k, permutations=study.audit.permutations)


def variants(results: StoredStudy, checkpoint: str) -> list[Variant]:
    """The audits that every run makes. Those of the whole study read the text alone."""
    study, views = results.study, results.views
    if not results.assignment.has_unseen:
        return []
    if checkpoint == WHOLE_STUDY:
        return [headline(study, "text", view) for view in views]
    maltos = [headline(study, "malto", view) for view in views]
    others = [
        one
        for own in maltos
        for one in papers_own(own).values()
        if study.audit.fits_mlp or one.classifier != "mlp"
    ]
    return [*maltos, *(headline(study, "best", view) for view in views), *others]


def slot(results: StoredStudy, checkpoint: str, variant: Variant) -> str:
    return variant.slot(*(shape(results, checkpoint) if variant.recipe == "malto" else (0, 0)))


def fitted(results: StoredStudy, checkpoint: str, variant: Variant) -> FittedClassifier | None:
    return results.find(AUDIT, checkpoint, slot(results, checkpoint, variant).removeprefix("audit/"))


def feature_set(results: StoredStudy, checkpoint: str, variant: Variant) -> FeatureSet:
    if results.is_masked and variant.recipe != "malto":
        raise UserError(
            f"The study {results.name} is masked, and this classifier needs its texts and tokens."
        )
    view = variant.view
    pooled = results.assignment.entity_level and variant.split == "identity"
    if variant.recipe == "text":
        from unlearnscope.audit.features.text_alone import text_alone  # scikit-learn is slow to import

        texts = [
            one.question if view == "question" else f"{one.question} {one.answer}" for one in results.facts
        ]
        return text_alone(texts, pooled)
    trace = results.read(TRACE, checkpoint, view).trace
    if variant.recipe == "malto":
        return malto(trace, variant.k, variant.families, variant.layers)
    base = results.find(TRACE, Part.BASE, view)
    margin = None if view == "question" else values.margin(results, checkpoint)
    return best(trace, base.trace if base else None, margin, pooled)


def audit_task(results: StoredStudy, checkpoint: str, variant: Variant) -> Task:
    fits = (1 + variant.permutations) * (1 if variant.split == "identity" else 0.2)
    cost = len(results.facts) * fits * (8 if variant.classifier == "mlp" else 0.01)
    label = (
        f"Auditing {checkpoint or 'the text alone'}: {variant.recipe}, {variant.view}, {variant.classifier}"
    )
    shape_from = [(checkpoint, f"trace/{results.views[0]}")] * (variant.recipe == "malto")
    needs = (*_read_by(checkpoint, variant), *shape_from)
    return Task(checkpoint, "audit", label, cost, partial(_audit, results, checkpoint, variant), needs)


def audit_tasks(results: StoredStudy, audits: Sequence[tuple[str, Variant]]) -> list[Task]:
    return [audit_task(results, checkpoint, variant) for checkpoint, variant in audits]


def _read_by(checkpoint: str, variant: Variant) -> list[Place]:
    trace = f"trace/{variant.view}"
    return {
        "text": [(WHOLE_STUDY, "facts")],
        "malto": [(checkpoint, trace)],
        "best": [(checkpoint, trace), (Part.BASE, trace), (checkpoint, "values")],
    }[variant.recipe]


def _is_exploratory(results: StoredStudy, checkpoint: str, variant: Variant) -> bool:
    """No verdict reads it, so its test may stop early. A verdict needs all of its attacks' permutations."""
    fixed = headline(results.study, variant.recipe, variant.view)
    return slot(results, checkpoint, variant) != slot(results, checkpoint, fixed)


def _audit(results: StoredStudy, checkpoint: str, variant: Variant) -> Stage:
    assignment, split, count = results.assignment, variant.split, variant.permutations
    matches = (
        stats.matches_to_stop(count) if count and _is_exploratory(results, checkpoint, variant) else None
    )

    def compute(advance: Advance) -> FittedClassifier:
        features = feature_set(results, checkpoint, variant)
        fit: validation.Fit = logistic
        if variant.classifier == "mlp":
            from unlearnscope.audit.classifiers.mlp import Mlp

            fit = Mlp.on(results.study.model.device)
        predictions = validation.Predictions.fit(features, assignment, split, fit)
        scores = predictions.estimates()
        if not count:
            advance(1)
            return FittedClassifier(TestedScores(**dict(scores)), predictions)
        observed = scores.forget_vs_unseen_auc.value
        if matches:
            copies = validation.permuted_aucs_in_turn(features, assignment, count, split, fit, advance)
            p_value, aucs = stats.sequential_test(observed, copies, matches)
            macro_f1s = validation.permuted_macro_f1s(features, assignment, split, fit, at_most=len(aucs))
        else:
            aucs = validation.permuted_aucs(features, assignment, count, split, fit, advance)
            p_value = stats.p_value(np.r_[observed, aucs])
            macro_f1s = validation.permuted_macro_f1s(features, assignment, split, fit)
        tested = TestedScores(**dict(scores), p_value=p_value, permuted=Permuted.of(aucs, macro_f1s))
        return FittedClassifier(tested, predictions, aucs, macro_f1s)

    own = slot(results, checkpoint, variant)
    read = [results.record.stages.get(place) for place in _read_by(checkpoint, variant)]
    inputs = {"variant": own, "cohort": assignment, "stages": read}
    # Another study's verdict may rest on this variant, and must not be handed a test that stopped early.
    return AUDIT.stage(inputs | ({"matches": matches} if matches else {}), compute, slot=own)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> list[Task]:
    owners = [WHOLE_STUDY] * (checkpoint == run.study.all_checkpoints[0]) + [checkpoint.name]
    return audit_tasks(
        run.results, [(owner, one) for owner in owners for one in variants(run.results, owner)]
    )


def _write(fit: FittedClassifier) -> StageResult:
    table = pd.DataFrame(fit.predictions.logits.T, columns=list(ROLES)).reset_index(names="fact")
    draws = {"permuted_aucs": fit.permuted_aucs, "permuted_macro_f1s": fit.permuted_macro_f1s}
    arrays = {name: array for name, array in draws.items() if array is not None}
    return StageResult(fit.scores.as_json(), {"predictions": table}, arrays)


def _read(stored: StageResult, results: StoredStudy) -> FittedClassifier:
    logits = stored.tables["predictions"][list(ROLES)].to_numpy(np.float32).T
    predictions = validation.Predictions(results.assignment, logits)
    return FittedClassifier(TestedScores.model_validate(stored.summary), predictions, **stored.arrays)


AUDIT = Kind("audit", version=3, result=FittedClassifier, tasks=_tasks, write=_write, read=_read)
