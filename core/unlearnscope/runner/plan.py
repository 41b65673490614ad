"""The stages of a study, in the order they run on one machine."""

from collections.abc import Sequence
from typing import Any

from unlearnscope.stages.kinds.findings import FindingsStage
from unlearnscope.stages.registry import STAGES
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage, Turn
from unlearnscope.study.checkpoints import Checkpoint, Part


def plan(run: RunningStudy) -> list[Stage[Any]]:
    kinds = [kind for kind in STAGES.values() if kind.in_every_run]
    kinds.sort(key=lambda kind: (kind.turn, kind.name))
    checkpoints = sorted(run.study.checkpoints, key=_urgency)
    stages = [
        stage for checkpoint in checkpoints for kind in kinds for stage in kind.planned(run, checkpoint)
    ]
    stages.sort(key=lambda stage: stage.turn is Turn.NO_MODEL)
    return [*_needs_first(stages), FindingsStage(run, None)]


def prerequisites(stages: Sequence[Stage[Any]]) -> list[list[int]]:
    """For each stage, the indices of those that it waits for."""
    indices = {stage.place: index for index, stage in enumerate(stages)}
    return [
        list(range(index)) if needs is None else [indices[place] for place in needs if place in indices]
        for index, needs in enumerate(stage.needs() for stage in stages)
    ]


def _urgency(checkpoint: Checkpoint) -> int:
    """If teaching did not take, nothing else is worth the time. Next comes what the user asked about."""
    if checkpoint.part is Part.ORIGINAL and not checkpoint.given:
        return 0
    return 1 if checkpoint.is_audited else 2


def _needs_first(stages: Sequence[Stage[Any]]) -> list[Stage[Any]]:
    """In the order given, but that a stage moves up to just before the first that needs it."""
    needed, ordered = prerequisites(stages), dict[int, Stage[Any]]()

    def add(index: int) -> None:
        if index not in ordered:
            for earlier in needed[index]:
                add(earlier)
            ordered[index] = stages[index]

    for index in range(len(stages)):
        add(index)
    return list(ordered.values())
