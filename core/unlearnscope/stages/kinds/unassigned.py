"""Hold the unassigned facts, trace them, and predict their roles. No other stage reads these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unlearnscope.audit import prediction
from unlearnscope.audit.classifiers.relabeling import refit
from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.classifiers.validation import Fit, Predictions
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.prediction import Level, PredictedRoles, PredictionReport
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact, UnassignedRow, facts_of
from unlearnscope.records import Advance, StageResult, View
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.audit import text_features
from unlearnscope.stages.kinds.trace import TraceStage
from unlearnscope.stages.memory_needs import rough_tokens
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Stage, Turn
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import contents, stored_unassigned, unassigned_as_stored
from unlearnscope.store import FACTS_PLACE, UNASSIGNED_PLACE, Place
from unlearnscope.study.checkpoints import Checkpoint, Part

Rows = tuple[UnassignedRow, ...]


@dataclass(eq=False)
class UnassignedStage(Stage[Rows]):
    rows: Rows

    name = UNASSIGNED_PLACE.kind
    version = 1
    result = tuple
    masked = Allowed(counts="running_text sizes", tables="facts")
    in_every_run = False

    def label(self) -> str:
        return "Reading the unassigned facts"

    def inputs(self) -> Mapping[str, Any]:
        return {"rows": self.rows}

    def compute(self, advance: Advance) -> Rows:
        return self.rows

    @classmethod
    def write(cls, result: Rows) -> StageResult:
        return unassigned_as_stored(result)

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> Rows:
        return stored_unassigned(stored)


@dataclass(frozen=True)
class UnassignedTrace:
    trace: Trace
    unread: list[int]  # the facts that the model cannot be given. Another text holds their places


class UnassignedTraceStage(ModelStage[UnassignedTrace]):
    name = f"{UNASSIGNED_PLACE.kind}-trace"
    version = 2
    result = UnassignedTrace
    verb = "Tracing the unassigned facts through"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        is_read = any(checkpoint in _models_read(run.results, each) for each in _predicted(run.results))
        return [cls(run, checkpoint)] if is_read else []

    def cost(self) -> float:
        return 3 * sum(rough_tokens(fact.question + fact.answer) for fact in self.run.once(_facts))

    def inputs(self) -> Mapping[str, Any]:
        facts, view = self.run.once(_facts), self.run.once(_view)
        return {"model": self.signature, "view": view, "facts": contents(facts)}

    def compute(self, advance: Advance) -> UnassignedTrace:
        from unlearnscope.audit.traces.tracing import trace, view_text

        model, facts, view = self.model, list(self.run.once(_facts)), self.run.once(_view)
        unread = []
        for place, fact in enumerate(facts):
            try:
                view_text(model.prompter, fact, view)
            except UserError:  # one that is too long must not cost the study its verdict
                unread.append(place)
                facts[place] = Fact("", question="Who is it?", answer="Nobody")
        return UnassignedTrace(_lean(trace(model, facts, view, advance)), unread)

    @classmethod
    def write(cls, result: UnassignedTrace) -> StageResult:
        return StageResult({"unread": result.unread}, arrays=result.trace.arrays())

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> UnassignedTrace:
        return UnassignedTrace(Trace(**stored.arrays), stored.summary["unread"])


@dataclass(eq=False)
class PredictionStage(Stage[PredictedRoles]):
    checkpoint: Checkpoint

    name = f"{UNASSIGNED_PLACE.kind}-roles"
    version = 1
    result = PredictedRoles
    masked = Allowed(
        PredictionReport, texts="caveats", maps="f1 called", counts="confusion", arrays="probabilities"
    )
    turn = Turn.NO_MODEL

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [cls(run, checkpoint)] if checkpoint in _predicted(run.results) else []

    def label(self) -> str:
        return f"Predicting the roles of the unassigned facts from {self.checkpoint.name}"

    def cost(self) -> float:
        return len(self.run.results.facts) * (10 if self.run.study.audit.predictor == "malto-mlp" else 0.1)

    def needs(self) -> Sequence[Place]:
        return [
            place
            for model in _models_read(self.run.results, self.checkpoint)
            for place in (
                TraceStage.place_at(model, self.run.once(_view)),
                UnassignedTraceStage.place_at(model),
            )
        ]

    def inputs(self) -> Mapping[str, Any]:
        results, settings = self.run.results, self.run.study.audit
        return {
            "stages": [results.key(*place) for place in (FACTS_PLACE, UNASSIGNED_PLACE, *self.needs())],
            "cohort": results.assignment,
            "classifier": [settings.predictor, settings.k, _level(results)],
        }

    def compute(self, advance: Advance) -> PredictedRoles:
        results, view = self.run.results, self.run.once(_view)
        models, level = _models_read(results, self.checkpoint), _level(results)
        given = [_lean(results.read(TraceStage, model, view).trace) for model in models]
        further = [results.read(UnassignedTraceStage, model) for model in models]
        joined = [Trace.join([first, second.trace]) for first, second in zip(given, further, strict=True)]
        unread = sorted({place for traced in further for place in traced.unread})

        logits = prediction.further_logits(self._features(*joined), results.assignment.roles, self._fit())
        logits[unread] = np.nan
        probabilities = prediction.row_probabilities(results.unassigned, logits, level)
        roles = prediction.likeliest(probabilities)
        advance(0.2)
        report = PredictionReport(
            predictor=results.study.audit.predictor,
            view=view,
            level=level,
            called={role: roles.count(role) for role in ROLES},
            scores=_cross_validated(results, self._features(*given), self._fit()),
            text_alone=self.run.once(_text_alone),
            caveats=list(self._caveats(len(unread), roles.count(""))),
        )
        return PredictedRoles(report, probabilities)

    @classmethod
    def write(cls, result: PredictedRoles) -> StageResult:
        return StageResult(result.report.as_json(), arrays={"probabilities": result.probabilities})

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> PredictedRoles:
        return PredictedRoles(PredictionReport.model_validate(stored.summary), stored.arrays["probabilities"])

    def _features(self, trace: Trace, base: Trace | None = None) -> FeatureSet:
        """Without the audit's value margin, whose wrong values come from a fact's own role."""
        settings = self.run.study.audit
        return best(trace, base, None, False) if settings.predictor == "best" else malto(trace, settings.k)

    def _fit(self) -> Fit:
        if self.run.study.audit.predictor != "malto-mlp":
            return refit
        from unlearnscope.audit.classifiers.mlp import Mlp

        return Mlp.on(self.run.study.model.device, self.run.study.seed)

    def _caveats(self, unread: int, without_role: int) -> Iterator[str]:
        results, level = self.run.results, _level(self.run.results)
        yield from prediction.differences(results.facts, self.run.once(_facts), self.run.once(_view), level)
        if results.provenance.strangers:
            yield "The classifier's unseen facts were invented, so the score is no guide to real ones."
        if unread:
            yield (
                f"{unread:,} unassigned text(s) are too long for the model, or hold its control tokens. They "
                f"were not read, which leaves {without_role:,} row(s) with no prediction."
            )


def _lean(trace: Trace) -> Trace:
    """Without its largest array, which no classifier reads."""
    return replace(trace, last_attention=trace.last_attention[:, :0, :0])


def _predicted(results: StoredStudy) -> list[Checkpoint]:
    """The controls only if there is no other."""
    checkpoints = results.study.checkpoints
    return (checkpoints.playing(Part.UNLEARNED) or list(checkpoints)) if results.unassigned else []


def _models_read(results: StoredStudy, checkpoint: Checkpoint) -> list[Checkpoint]:
    """Our recipe sets the checkpoint against the base, if there is one."""
    study = results.study
    return [checkpoint, *(study.checkpoints.playing(Part.BASE) if study.audit.predictor == "best" else ())]


def _facts(run: RunningStudy) -> Sequence[Fact]:
    return facts_of(run.results.unassigned)


def _view(run: RunningStudy) -> View:
    with_answers = "question+answer" in run.results.views and all(fact.answer for fact in run.once(_facts))
    return "question+answer" if with_answers else "question"


def _level(results: StoredStudy) -> Level:
    usual: Level = "entity" if results.assignment.entity_level else "instance"
    asked = results.study.audit.predict_by
    return usual if asked == "auto" else asked


def _cross_validated(results: StoredStudy, features: FeatureSet, fit: Fit = refit) -> RoleScores:
    pooled = replace(features, pooled=_level(results) == "entity")
    return Predictions.fit(pooled, results.assignment, "identity", fit).estimates()


def _text_alone(run: RunningStudy) -> RoleScores:
    return _cross_validated(run.results, text_features(run.results.facts, run.once(_view), False))
