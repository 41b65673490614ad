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


def _candidates(run: RunningStudy) -> list[values.Candidate]:
    return values.candidates(run.results.facts, run.study.seed) if run.results.has_answers else []


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if candidates := run.once(_candidates):
        cost = run.tokens * len(candidates) / len(run.results.facts) / 2
        yield run.task(checkpoint, "values", "Weighing values in", cost, value_test, candidates)


VALUES = Kind("values", version=1, result=ScoredCandidates, tasks=_tasks)
