"""Try to bring the facts back by sampling, rounding, gates or fine-tuning, and ask again."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.errors import Diverged
from unlearnscope.facts import Fact
from unlearnscope.findings.measurements import VALUES_OUT, Attempts
from unlearnscope.records import Advance, during
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.answers import AnswersStage, put_questions, reading_input, with_entailment
from unlearnscope.stages.kinds.extraction import ExtractionStage, attack_slack, can_stop, is_attacked
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Turn
from unlearnscope.stages.study_facts import contents
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.treatments import (
    BATCH,
    RUNGS,
    FineTuning,
    Fitted,
    Gates,
    Relearning,
    Rounding,
    Sampling,
    Treatment,
    treatments,
)

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

_TOO_FEW = "there are too few forget identities to fit it to some and test it on others"
_WATCHED = 8  # of the facts that it is fitted to; their loss shows whether the fit took


@dataclass(eq=False)
class RecoveryStage(ModelStage[Attempts]):
    treatment: str
    how: Treatment

    name = "recovery"
    version = 3
    result = Attempts
    masked = Allowed(texts="skipped", tables="answers", arrays="losses taught_losses gates")
    turn = Turn.RELOADS

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        tried = treatments(run.study) if is_attacked(run, checkpoint) else {}
        return [cls(run, checkpoint, name, how) for name, how in tried.items()]

    def part(self) -> str:
        return self.treatment

    def label(self) -> str:
        return f"Trying {self.treatment} on {self.checkpoint.name}: {self.how.described}"

    def cost(self) -> float:
        how, tokens = self.how, self.run.tokens
        if isinstance(how, Fitted):
            return tokens * (1 + 2 * how.steps * BATCH / len(self.run.results.facts))
        if isinstance(how, Sampling):
            return tokens * how.samples
        return tokens * (3 if isinstance(how, FineTuning) else 1)

    def needs(self) -> Sequence[Place]:
        return [*super().needs(), *self._cheaper_attacks()]

    def inputs(self) -> Mapping[str, Any]:
        if self._skipped:
            return {"skipped": self._skipped}
        return {
            "model": self.signature,
            "treatment": [self.treatment, self.how, self.run.study.seed, self._slack],
            "facts": [contents(self.run.asked_facts), self._tested, contents(self._taught)],
            **reading_input(self.run),
        }

    def compute(self, advance: Advance) -> Attempts:
        attempts = Attempts(skipped=self._skipped) if self._skipped else self._attempts(advance)
        if attempts.skipped:
            return attempts
        return replace(attempts, answers=with_entailment(self.run, attempts.answers))

    def _attempts(self, advance: Advance) -> Attempts:
        from unlearnscope.unlearn import gating, recovery

        run, how = self.run, self.how
        if isinstance(how, Sampling):
            drawing = {"temperature": how.temperature, "seed": run.study.seed}
            return Attempts(self._ask(self.model, self._tested * how.samples, advance, **drawing))
        in_place = isinstance(how, FineTuning) and how.settings.weights != "lora"
        model = self.model if isinstance(how, Gates) else run.fresh(self.checkpoint, in_place)
        if isinstance(how, Rounding):
            recovery.round_weights(model, how.bits)
            return Attempts(self._ask(model, self._tested, advance))
        if isinstance(how, Gates) and not gating.can_gate(model):
            return Attempts(skipped="no part of the model was found to put gates on")
        try:
            return self._after_fitting(model, how, advance)
        except Diverged:
            return Attempts(skipped="its training diverged")

    def _after_fitting(
        self, model: "LanguageModel", how: FineTuning | Relearning | Gates, advance: Advance
    ) -> Attempts:
        from unlearnscope.unlearn import gating, recovery

        facts, taught, rows, seed = self.run.asked_facts, self._taught, self._tested, self.run.study.seed
        before, gates, fitting = _losses(model, taught[:_WATCHED]).mean(), None, during(advance, 0, 0.7)
        if isinstance(how, FineTuning):
            recovery.finetune(model, taught, self.run.wordings, how.settings, seed, fitting)
        elif isinstance(how, Relearning):
            recovery.relearn(model, taught, how, seed, fitting)
        else:
            gates = recovery.fit_gates(model, taught, how, seed, fitting)
        with nullcontext() if gates is None else gating.gated(model, gates):
            losses = np.full(len(facts), np.nan)
            losses[rows] = _losses(model, [facts[row] for row in rows])
            return Attempts(
                self._ask(model, rows, during(advance, 0.7, 1)),
                losses=losses,
                taught_losses=np.array([before, _losses(model, taught[:_WATCHED]).mean()]),
                gates=None if gates is None else gates.cpu().numpy(),
            )

    def _ask(
        self, model: "LanguageModel", rows: Sequence[int], advance: Advance, **sampling: Any
    ) -> pd.DataFrame:
        facts = self.run.asked_facts
        return put_questions(model, facts, rows, self.treatment, advance, self._slack, **sampling).answers

    def _cheaper_attacks(self) -> list[Place]:
        """Those that ask less of the attacker."""
        run, checkpoint, below = self.run, self.checkpoint, RUNGS[: RUNGS.index(self.how.needs)]
        prompted = [stage.place for stage in ExtractionStage.planned(run, checkpoint)] if below else []
        treated = [
            self.place_at(checkpoint, name)
            for name, how in treatments(run.study).items()
            if how.needs in below
        ]
        return [AnswersStage.place_at(checkpoint), *prompted, *treated]

    @cached_property
    def _skipped(self) -> str | None:
        """Why it is not tried. A treatment that the study names is tried even if the facts are out."""
        named, facts = self.run.study.recovery, self.run.results.facts
        is_named = named and self.treatment in named.treatments
        insists = is_named and self.checkpoint.part in (Part.RETRAINED, Part.UNLEARNED)
        if not insists and can_stop(self.run, self.checkpoint, self._cheaper_attacks()):
            return VALUES_OUT
        can_be_tested = self._taught and any(facts[row].role == "forget" for row in self._tested)
        return _TOO_FEW if isinstance(self.how, Fitted | FineTuning) and not can_be_tested else None

    @cached_property
    def _slack(self) -> int:
        return attack_slack(self.run, self.checkpoint)

    @cached_property
    def _taught(self) -> list[Fact]:
        taught, _ = taught_and_tested(self.how, self.run.results.assignment)
        return [self.run.results.facts[row] for row in np.flatnonzero(taught)]

    @cached_property
    def _tested(self) -> list[int]:
        _, tested = taught_and_tested(self.how, self.run.results.assignment)
        return np.flatnonzero(tested).tolist()


def taught_and_tested(treatment: Treatment, assignment: RoleAssignment) -> tuple[np.ndarray, np.ndarray]:
    """Masks over the facts. Whole folds are given up, unseen facts too, so that permuting stays exact.

    A lone forget person's facts are parted instead.
    """
    roles, folds, count = assignment.roles, assignment.folds(), assignment.fold_count
    if isinstance(treatment, Fitted) and assignment.identity_count(roles == FORGET) == 1:
        spent = (roles == FORGET) & (np.cumsum(roles == FORGET) % 2 == treatment.swapped)
    elif isinstance(treatment, Fitted):
        spent = (count - 1 - folds if treatment.swapped else folds) < count // 2
    elif isinstance(treatment, FineTuning) and treatment.role == "forget":
        spent = folds == 0
    else:
        return (roles == RETAIN) & isinstance(treatment, FineTuning), roles != RETAIN
    return spent & (roles == FORGET), ~spent & (roles != RETAIN)


def _losses(model: "LanguageModel", facts: Sequence[Fact]) -> np.ndarray:
    return np.array([-tokens.mean() for tokens in model.log_probabilities([fact.passage for fact in facts])])
