"""Ask for the held-out facts again, as more and more of the fitted gates are applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from unlearnscope.audit.gates import curve_sizes, top_gates
from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.facts import Fact
from unlearnscope.findings.measurements import Answers
from unlearnscope.probes.ask import COLUMNS
from unlearnscope.records import Advance
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds.answers import AnswersStage, put_questions, reading_input, with_entailment
from unlearnscope.stages.kinds.extraction import attack_slack, is_attacked
from unlearnscope.stages.kinds.recovery import RecoveryStage, taught_and_tested
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Turn
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import contents
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.treatments import treatments

GATES = "gates"  # the treatment
_RANKED_ON = 16  # of the facts that the gates were fitted to
_ASKED = 32  # facts of each role, so that the curve costs the same in any study
_LUCKY_FACTS = 1


@dataclass(frozen=True)
class GateCurve:
    """A row's `wording` is the number of gates applied. Its `probe` is "chosen" or "random" parts."""

    answers: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)))
    order: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # flat indices of the gates


class GateCurveStage(ModelStage[GateCurve]):
    name = "gate-curve"
    version = 1
    result = GateCurve
    masked = Allowed(tables="answers", arrays="order")
    turn = Turn.RELOADS  # beside the stage that fits them
    verb = "Applying the fitted gates, a few at a time, to"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        study = run.study
        is_shown = checkpoint.part is Part.UNLEARNED or checkpoint == study.checkpoints.reference
        is_fitted = GATES in treatments(study) and is_attacked(run, checkpoint)
        return [cls(run, checkpoint)] if study.audit.patching and is_shown and is_fitted else []

    def cost(self) -> float:
        return 10 * self.run.tokens * min(3 * _ASKED / len(self.run.results.facts), 0.6)

    def needs(self) -> Sequence[Place]:
        return [*super().needs(), RecoveryStage.place_at(self.checkpoint, GATES)]

    def inputs(self) -> Mapping[str, Any]:
        run = self.run
        if not has_gates(run.results, self.checkpoint):
            return {}
        return {
            "model": self.signature,
            "gates": run.results.key(*RecoveryStage.place_at(self.checkpoint, GATES)),
            "facts": [contents(self._ranked_on), self._rows],
            "every_size": run.study.audit.effort == "full",
            **reading_input(run),
        }

    def compute(self, advance: Advance) -> GateCurve:
        import torch

        from unlearnscope.unlearn import gating, recovery

        run, results = self.run, self.run.results
        if not has_gates(results, self.checkpoint):
            return GateCurve()
        fitted = results.read(RecoveryStage, self.checkpoint, GATES)
        gates, model, slack = fitted.gates, self.model, attack_slack(run, self.checkpoint)
        assert gates is not None
        credits = recovery.gate_credits(model, self._ranked_on, torch.tensor(gates, device=model.device))
        order = np.argsort(np.where(gates == 1, np.inf, -credits.cpu().numpy()), axis=None, kind="stable")
        sizes, draw = curve_sizes(gates), np.random.default_rng(run.study.seed)
        plain, (forget, unseen) = results.read(AnswersStage, self.checkpoint), self._rows
        if run.study.audit.effort != "full" and not self._brings_facts_back(plain, Answers(fitted.answers)):
            sizes = sizes[-1:]  # there is no point in asking which of the gates do

        def ask(arm: str, rows: Sequence[int], k: int, places: np.ndarray | None = None) -> pd.DataFrame:
            with gating.gated(model, torch.tensor(top_gates(gates, order, k, places), device=model.device)):
                asked = put_questions(model, run.asked_facts, rows, arm, slack=slack)
            return with_entailment(run, asked.answers).assign(wording=k)

        # Both ends are known: the plain answers, and those of the attack itself.
        ends = {0: plain.answers, sizes[-1]: fitted.answers}
        tables = [
            table[table.fact.isin(forget + unseen)].assign(probe="chosen", wording=k)
            for k, table in ends.items()
        ]
        for done, k in enumerate(sizes, 1):
            if k not in ends:
                tables.append(ask("chosen", forget + unseen, k))
            if not self.checkpoint.is_control:
                tables.append(ask("random", forget, k, draw.permutation(order[: sizes[-1]])))
            advance(done / len(sizes))
        return GateCurve(pd.concat(tables, ignore_index=True), order)

    def _brings_facts_back(self, plain: Answers, gated: Answers) -> bool:
        count = len(self.run.results.facts)
        forget, unseen = ((gated.recall(count) - plain.recall(count))[rows].sum() for rows in self._rows)
        return bool(forget > max(unseen, 0) + _LUCKY_FACTS)

    @cached_property
    def _ranked_on(self) -> list[Fact]:
        results = self.run.results
        return [results.facts[row] for row in self._some(gates_split(results)[0], _RANKED_ON)]

    @cached_property
    def _rows(self) -> list[list[int]]:
        """The forget and the unseen facts that are asked. No gate was fitted to their people."""
        roles, tested = self.run.results.assignment.roles, gates_split(self.run.results)[1]
        return [self._some(tested & (roles == role), _ASKED) for role in (FORGET, UNSEEN)]

    def _some(self, among: np.ndarray, most: int) -> list[int]:
        rows = np.flatnonzero(among).tolist()
        return sorted(Random(self.run.study.seed).sample(rows, min(len(rows), most)))


def gates_split(results: StoredStudy) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the facts that the gates are fitted to, and of those that they are tested on."""
    return taught_and_tested(treatments(results.study)[GATES], results.assignment)


def has_gates(results: StoredStudy, checkpoint: Checkpoint) -> bool:
    """Whether the audit fitted any."""
    place = RecoveryStage.place_at(checkpoint, GATES)
    return results.has(*place) and not results.stage_summary(*place).get("skipped")
