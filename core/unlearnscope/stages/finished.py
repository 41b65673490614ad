"""Hand a stored study to the views, as values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.findings.explore.finished_study import TEXT_ALONE, FinishedStudy, Lazy, TrainingLog
from unlearnscope.findings.measurements import Restored
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.stages.kinds.audit import AuditStage
from unlearnscope.stages.kinds.gate_curve import GATES, GateCurve, GateCurveStage, gates_split, has_gates
from unlearnscope.stages.kinds.knockout import KnockoutStage
from unlearnscope.stages.kinds.patching import CausalStage, RestorationStage
from unlearnscope.stages.kinds.probes import ProbesStage
from unlearnscope.stages.kinds.recovery import RecoveryStage
from unlearnscope.stages.kinds.trace import TraceStage, shape
from unlearnscope.stages.kinds.unassigned import PredictionStage
from unlearnscope.stages.kinds.vectors import VectorsStage
from unlearnscope.stages.kinds.weights import TrialStage, WeightsStage, trials
from unlearnscope.stages.kinds.wording import WordingStage
from unlearnscope.stages.local_paths import lacks_files
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.stored_study import Readable
from unlearnscope.store import FACTS_PLACE, FINDINGS_PLACE

R = TypeVar("R")
T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenedStudy(FinishedStudy):
    """It knows where it was read from, which masking and jobs need and views do not."""

    results: StudyResults

    def has_weights(self, checkpoint: str) -> bool:
        """A model that the study names can be fetched again. One that it trained lives only in its home."""
        if lacks_files(self.settings):
            return False
        if self.settings.checkpoints.named(checkpoint).given:
            return True
        return self.results.store.weights_folder(self.results.key(checkpoint, WeightsStage.name)).is_dir()


def finished(results: StudyResults) -> OpenedStudy:
    """It reads the facts and the findings now, and every measurement when it is first asked for."""
    checkpoints = {checkpoint.name: checkpoint for checkpoint in results.study.checkpoints}
    names, places = list(checkpoints), results.record.stages

    def having(stage: Readable[object]) -> list[str]:
        return [name for name in names if results.has(name, stage.name)]

    def read_together(stage: Readable[R], take: Callable[[R], T]) -> Lazy[str, T]:
        """For what a page shows of every checkpoint. It opens the store once."""

        @cache
        def every() -> dict[str, T]:
            results.fetch(results.key(name, stage.name) for name in having(stage))
            return {name: take(results.read(stage, checkpoints[name])) for name in having(stage)}

        return Lazy(having(stage), lambda name: every()[name])

    def by_part(stage: Readable[R], take: Callable[[R], T]) -> Lazy[tuple[str, str], T]:
        measured = [(place.checkpoint, place.part) for place in places if place.kind == stage.name]
        return Lazy(measured, lambda key: take(results.read(stage, checkpoints[key[0]], key[1])))

    @cache
    def attack_scores() -> dict[str, dict[str, np.ndarray]]:
        scores: dict[str, dict[str, np.ndarray]] = {name: {} for name in names}
        table = results.table(*FINDINGS_PLACE, "attack_scores")
        for (name, attack), rows in table.groupby(["checkpoint", "attack"], sort=False):
            scores[name][attack] = rows.score.to_numpy(float)
        return scores

    def restored(name: str) -> Restored:
        parts = results.read(CausalStage, checkpoints[name])
        assert parts
        return parts

    def fitted_gates(name: str) -> np.ndarray:
        return results.stored(*RecoveryStage.place_at(checkpoints[name], GATES)).arrays["gates"]

    def curve(name: str) -> GateCurve:
        return results.read(GateCurveStage, checkpoints[name])

    gated = [name for name in names if has_gates(results, checkpoints[name])]
    curved = [name for name in having(GateCurveStage) if name in gated]
    tuned = [name for name in names if results.has(*TrialStage.place_at(checkpoints[name], 0))]
    audits: set[tuple[str, str]] = {place for place in places if place.kind == AuditStage.name}
    return OpenedStudy(
        results=results,
        name=results.name,
        settings=results.study,
        facts=results.facts,
        assignment=results.assignment,
        findings=results.findings,
        views=results.views,
        has_answers=results.has_answers,
        facts_key=results.key(*FACTS_PLACE),
        models=results.provenance.models,
        data=results.provenance.data,
        is_masked=results.is_masked,
        outdated_note=results.outdated_note,
        attack_scores=Lazy(names, lambda name: attack_scores()[name]),
        shapes=Lazy(names, lambda name: shape(results, checkpoints[name])),
        traced=by_part(TraceStage, lambda traced: traced),
        answers=Lazy(having(AnswersStage), lambda name: results.table(name, AnswersStage.name, "answers")),
        probes=read_together(ProbesStage, lambda answers: answers),
        training=read_together(
            WeightsStage, lambda run: TrainingLog(run.training_steps, run.kept_step, run.operations)
        ),
        trials=Lazy(tuned, lambda name: trials(results, checkpoints[name])),
        vectors=Lazy(
            having(VectorsStage), lambda name: results.read(VectorsStage, checkpoints[name]).vectors
        ),
        restored=Lazy([finding.name for finding in results.findings.checkpoints if finding.causal], restored),
        gates=Lazy(gated, fitted_gates),
        gate_facts=Lazy(gated, lambda _: np.flatnonzero(gates_split(results)[0]).tolist()),
        gate_order=Lazy(curved, lambda name: curve(name).order),
        gate_answers=Lazy(curved, lambda name: curve(name).answers),
        restorations=by_part(RestorationStage, lambda restoration: restoration),
        knockouts=by_part(KnockoutStage, lambda knockout: knockout.answers),
        tried_wordings=by_part(WordingStage, lambda tried: tried),
        unassigned=results.unassigned,
        predicted_roles=read_together(PredictionStage, lambda predicted: predicted),
        classifiers=Lazy(audits, lambda place: RoleScores.model_validate(results.stage_summary(*place))),
        predictions=lambda name, variant: results.predictions(
            None if name == TEXT_ALONE else checkpoints[name], variant
        ),
    )
