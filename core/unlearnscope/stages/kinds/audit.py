"""Fit a classifier to traces, and test it by permutation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers import validation
from unlearnscope.audit.classifiers.relabeling import refit
from unlearnscope.audit.classifiers.role_scores import Permuted, RoleScores
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import K_SWEEP, malto
from unlearnscope.audit.variant import Variant, headline, papers_own
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact
from unlearnscope.findings.explore import malto_tables
from unlearnscope.findings.measurements import FittedClassifier
from unlearnscope.records import VIEWS, Advance, StageResult, View
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.trace import TraceStage, shape
from unlearnscope.stages.kinds.values import ValuesStage, margin
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage, Turn
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import FACTS_PLACE, Place
from unlearnscope.study.checkpoints import Checkpoint, Part


@dataclass(eq=False)
class AuditStage(Stage[FittedClassifier]):
    """With no checkpoint it reads the text alone."""

    variant: Variant

    name = "audit"
    version = 3
    result = FittedClassifier
    masked = Allowed(
        RoleScores,
        maps="f1",
        counts="confusion",
        tables="predictions",
        arrays="permuted_aucs permuted_macro_f1s",
    )
    turn = Turn.NO_MODEL

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        owners = [None, checkpoint] if checkpoint == run.study.checkpoints[0] else [checkpoint]
        stages = [cls(run, owner, variant) for owner in owners for variant in variants(run.results, owner)]
        if run.study.audit.mlp_ablations and run.results.assignment.is_testable:
            whole = malto_tables.whole(run.study, "mlp", min(run.results.views, key=VIEWS.index))
            wanted = malto_tables.variants(whole, checkpoint, heads=max(K_SWEEP))  # `slot` caps k
            stages += [cls(run, checkpoint, variant) for variant in wanted]
        return stages

    def label(self) -> str:
        variant, audited = self.variant, self.checkpoint.name if self.checkpoint else "the text alone"
        classifier = "a neural network" if variant.classifier == "mlp" else "a linear classifier"
        reads = {"malto": "internals", "best": "internals and token losses", "text": "words"}[variant.recipe]
        given = variant.view.replace("+", " and ")
        return f"Auditing {audited}: can {classifier} tell the roles from its {reads}, given the {given}?"

    def cost(self) -> float:
        fits = (1 + self.variant.permutations) * (1 if self.variant.split == "identity" else 0.2)
        return len(self.run.results.facts) * fits * (8 if self.variant.classifier == "mlp" else 0.01)

    def needs(self) -> Sequence[Place]:
        gives_shape = TraceStage.place_at(self.checkpoint, self.run.results.views[0])
        return [*self._reads(), gives_shape] if self.variant.recipe == "malto" else self._reads()

    def stored_place(self) -> Place:
        return audit_place(self.run.results, self.checkpoint, self.variant)

    def inputs(self) -> Mapping[str, Any]:
        results = self.run.results
        return {
            "variant": self.stored_place().slot,
            "cohort": results.assignment,
            "stages": [results.record.stages.get(place) for place in self._reads()],
            # Another study's verdict may rest on this variant, and must not get a test that stopped early.
            **({"matches": matches} if (matches := self._matches_to_stop()) else {}),
        }

    def compute(self, advance: Advance) -> FittedClassifier:
        results, split, count = self.run.results, self.variant.split, self.variant.permutations
        features, assignment = feature_set(results, self.checkpoint, self.variant), results.assignment
        fit: validation.Fit = refit
        if self.variant.classifier == "mlp":
            from unlearnscope.audit.classifiers.mlp import Mlp

            fit = Mlp.on(results.study.model.device, assignment.seed)
        predictions = validation.Predictions.fit(features, assignment, split, fit)
        scores = predictions.estimates()
        if not count:
            advance(1)
            return FittedClassifier(scores, predictions)
        observed = scores.forget_vs_unseen_auc.value
        if matches := self._matches_to_stop():
            copies = validation.permuted_aucs_in_turn(features, assignment, count, split, fit, advance)
            p_value, aucs = stats.sequential_test(observed, copies, matches)
            macro_f1s = validation.permuted_macro_f1s(features, assignment, split, fit, at_most=len(aucs))
        else:
            aucs = validation.permuted_aucs(features, assignment, count, split, fit, advance)
            p_value = stats.p_value(np.r_[observed, aucs])
            macro_f1s = validation.permuted_macro_f1s(features, assignment, split, fit)
        tested = scores.model_copy(update={"p_value": p_value, "permuted": Permuted.of(aucs, macro_f1s)})
        return FittedClassifier(tested, predictions, aucs, macro_f1s)

    @classmethod
    def write(cls, result: FittedClassifier) -> StageResult:
        table = pd.DataFrame(result.predictions.logits.T, columns=list(ROLES)).reset_index(names="fact")
        draws = {"permuted_aucs": result.permuted_aucs, "permuted_macro_f1s": result.permuted_macro_f1s}
        arrays = {name: array for name, array in draws.items() if array is not None}
        return StageResult(result.scores.as_json(), {"predictions": table}, arrays)

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> FittedClassifier:
        logits = stored.tables["predictions"][list(ROLES)].to_numpy(np.float32).T
        predictions = validation.Predictions(study.assignment, logits)
        return FittedClassifier(RoleScores.model_validate(stored.summary), predictions, **stored.arrays)

    def _reads(self) -> list[Place]:
        trace = TraceStage.place_at(self.checkpoint, self.variant.view)
        base_trace = trace._replace(checkpoint=Part.BASE.value)  # the study may have no base
        return {
            "text": [FACTS_PLACE],
            "malto": [trace],
            "best": [trace, base_trace, ValuesStage.place_at(self.checkpoint)],
        }[self.variant.recipe]

    def _matches_to_stop(self) -> int | None:
        """A test may stop early only if no verdict reads it: a verdict needs all of the permutations."""
        results, variant = self.run.results, self.variant
        fixed = headline(results.study, variant.recipe, variant.view)
        is_exploratory = self.stored_place() != audit_place(results, self.checkpoint, fixed)
        return (
            stats.matches_to_stop(variant.permutations) if variant.permutations and is_exploratory else None
        )


def variants(results: StoredStudy, checkpoint: Checkpoint | None) -> list[Variant]:
    """The audits that every run makes."""
    study, views = results.study, results.views
    if not results.assignment.is_testable:
        return []
    if checkpoint is None:
        return [headline(study, "text", view) for view in views]
    maltos = [headline(study, "malto", view) for view in views]
    as_in_the_paper = [
        variant
        for tested in maltos
        for variant in papers_own(tested).values()
        if study.audit.fits_mlp or variant.classifier != "mlp"
    ]
    return [*maltos, *(headline(study, "best", view) for view in views), *as_in_the_paper]


def audit_place(results: StoredStudy, checkpoint: Checkpoint | None, variant: Variant) -> Place:
    size = shape(results, checkpoint) if checkpoint and variant.recipe == "malto" else (0, 0)
    return AuditStage.place_at(checkpoint)._replace(slot=variant.slot(*size))


def fitted(results: StoredStudy, checkpoint: Checkpoint | None, variant: Variant) -> FittedClassifier | None:
    return results.find(AuditStage, checkpoint, audit_place(results, checkpoint, variant).part)


def text_features(facts: Sequence[Fact], view: View, pooled: bool) -> FeatureSet:
    from unlearnscope.audit.features.text_alone import text_alone  # scikit-learn is slow to import

    texts = [fact.question if view == "question" else f"{fact.question} {fact.answer}" for fact in facts]
    return text_alone(texts, pooled)


def feature_set(results: StoredStudy, checkpoint: Checkpoint | None, variant: Variant) -> FeatureSet:
    if results.is_masked and variant.recipe != "malto":
        raise UserError(
            f"The study {results.name} is masked, and this classifier needs its texts and tokens."
        )
    view = variant.view
    pooled = results.assignment.entity_level and variant.split == "identity"
    if checkpoint is None or variant.recipe == "text":
        return text_features(results.facts, view, pooled)
    trace = results.read(TraceStage, checkpoint, view).trace
    if variant.recipe == "malto":
        return malto(trace, variant.k, variant.families, variant.layers)
    base = results.study.checkpoints.first(Part.BASE)
    base_trace = results.read(TraceStage, base, view).trace if base else None
    return best(trace, base_trace, None if view == "question" else margin(results, checkpoint), pooled)
