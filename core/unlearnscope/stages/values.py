"""Score each fact's true value against wrong ones."""

from collections.abc import Iterator, Sequence

import numpy as np

from unlearnscope.audit import values
from unlearnscope.findings.measurements import ScoredCandidates
from unlearnscope.records import Advance
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Checkpoint

SWAPPED = "swapped"


def value_test(run: RunningStudy, checkpoint: str, candidates: Sequence[values.Candidate]) -> Stage:
    running_text = [row for row, fact in enumerate(run.results.facts) if not fact.asked]

    def compute(advance: Advance) -> ScoredCandidates:
        return ScoredCandidates(
            values.score_candidates(run.model(checkpoint), candidates, advance, set(running_text))
        )

    inputs = {"model": run.signature(checkpoint), "candidates": candidates, "running_text": running_text}
    return VALUES.stage(inputs, compute)


def margin(results: StoredStudy, checkpoint: str) -> np.ndarray | None:
    """None unless every fact could be set against wrong values: a gap would betray its role."""
    scored = results.find(VALUES, checkpoint)
    if scored is None:
        return None
    margins = values.value_figures(scored.candidates, len(results.facts)).margin.to_numpy()
    return None if np.isnan(margins).any() else margins


def _candidates(run: RunningStudy) -> dict[str, list[values.Candidate]]:
    """By slot. TOFU gives wrong answers for its forget facts alone, and a test needs them for both roles."""
    facts, seed = run.results.facts, run.study.seed
    own = values.candidates(facts, seed)
    tried = np.isin(np.arange(len(facts)), [one.fact for one in own])
    if values.covers_both_roles(tried, run.results.assignment.roles):
        return {"values": own}
    return {"values": own, f"values/{SWAPPED}": values.swapped_candidates(facts, seed)}


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    for slot, candidates in run.once(_candidates).items() if run.results.has_answers else ():
        if candidates:
            cost = run.tokens * len(candidates) / len(run.results.facts) / 2
            yield run.task(checkpoint, slot, "Weighing values in", cost, value_test, candidates)


VALUES = Kind("values", version=1, result=ScoredCandidates, tasks=_tasks)
