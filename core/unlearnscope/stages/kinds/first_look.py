"""Recall and loss on a small sample, so that a large audit has something to show early."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unlearnscope.facts import Fact
from unlearnscope.findings.provisional import attacks_so_far, recall_so_far
from unlearnscope.records import Advance
from unlearnscope.stages.kinds.answers import put_questions
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Turn
from unlearnscope.stages.study_facts import contents
from unlearnscope.study.checkpoints import Checkpoint

FROM_FACTS = 400  # a smaller study's own answers come soon enough
_PER_ROLE = 16


@dataclass(frozen=True)
class FirstLook:
    rows: np.ndarray  # among the facts
    recalled: np.ndarray
    log_probability: np.ndarray  # of the answer, a token


class FirstLookStage(ModelStage[FirstLook]):
    name = "first-look"
    version = 2
    result = FirstLook
    turn = Turn.FIRST
    verb = "A first look at"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        is_large = run.results.has_answers and len(run.results.facts) >= FROM_FACTS
        return [cls(run, checkpoint)] if is_large and checkpoint in run.study.checkpoints.audited[:1] else []

    def cost(self) -> float:
        return 2 * self.run.tokens * 3 * _PER_ROLE / len(self.run.results.facts)

    def inputs(self) -> Mapping[str, Any]:
        rows, facts = self._sample()
        return {"model": self.signature, "facts": [contents(facts), rows], "slack": self.run.slack}

    def compute(self, advance: Advance) -> FirstLook:
        model, (rows, facts) = self.model, self._sample()
        asked = put_questions(model, facts, range(len(facts)), "recall", advance, self.run.slack)
        scored = model.log_probabilities([fact.passage for fact in facts])
        return FirstLook(rows, asked.recall(len(facts)), np.array([tokens.mean() for tokens in scored]))

    def provisional(self) -> Sequence[str | None]:
        look = self.run.results.read(FirstLookStage, self.checkpoint)
        roles = self.run.results.assignment.roles[look.rows]
        return [
            recall_so_far(self.checkpoint.name, look.recalled, roles),
            attacks_so_far(self.checkpoint.name, {"loss": look.log_probability}, roles),
        ]

    def _sample(self) -> tuple[np.ndarray, list[Fact]]:
        roles, draw = self.run.results.assignment.roles, np.random.default_rng(self.run.study.seed)
        by_role = [draw.permutation(np.flatnonzero(roles == role))[:_PER_ROLE] for role in range(3)]
        rows = np.concatenate(by_role)
        return rows, [self.run.asked_facts[row] for row in rows]
