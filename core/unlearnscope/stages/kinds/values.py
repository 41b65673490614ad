"""Score each fact's true value against wrong ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unlearnscope.audit import values
from unlearnscope.findings.measurements import ScoredCandidates
from unlearnscope.records import Advance
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Checkpoint

SWAPPED = "swapped"


@dataclass(eq=False)
class ValuesStage(ModelStage[ScoredCandidates]):
    candidates: Sequence[values.CandidateAnswer]
    is_swapped: bool  # the wrong values are other facts' true ones

    name = "values"
    version = 1
    result = ScoredCandidates
    masked = Allowed(tables="candidates")
    verb = "Setting true values against wrong ones in"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        tests = run.once(_candidates) if run.results.has_answers else {}
        return [
            cls(run, checkpoint, candidates, swapped) for swapped, candidates in tests.items() if candidates
        ]

    def part(self) -> str | None:
        return SWAPPED if self.is_swapped else None

    def cost(self) -> float:
        return self.run.tokens * len(self.candidates) / len(self.run.results.facts) / 2

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "candidates": self.candidates, "running_text": self._running_text()}

    def compute(self, advance: Advance) -> ScoredCandidates:
        scored = values.score_candidates(self.model, self.candidates, advance, set(self._running_text()))
        return ScoredCandidates(scored)

    def _running_text(self) -> list[int]:
        return [row for row, fact in enumerate(self.run.results.facts) if not fact.asked]


def margin(results: StoredStudy, checkpoint: Checkpoint) -> np.ndarray | None:
    """None unless every fact could be set against wrong values: a gap would betray its role."""
    scored = results.find(ValuesStage, checkpoint)
    if scored is None:
        return None
    margins = values.value_figures(scored.candidates, len(results.facts)).margin.to_numpy()
    return None if np.isnan(margins).any() else margins


def _candidates(run: RunningStudy) -> dict[bool, list[values.CandidateAnswer]]:
    """By `is_swapped`. TOFU gives wrong answers for its forget facts alone, and a test needs both roles."""
    facts, seed = run.results.facts, run.study.seed
    candidates = values.candidates(facts, seed)
    tried = np.isin(np.arange(len(facts)), [candidate.fact for candidate in candidates])
    if values.covers_both_roles(tried, run.results.assignment.roles):
        return {False: candidates}
    return {False: candidates, True: values.swapped_candidates(facts, seed)}
