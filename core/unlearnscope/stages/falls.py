"""How far the original's forget facts fall, with each layer's output taken from a checkpoint."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from unlearnscope.facts import Fact
from unlearnscope.findings.measurements import Falls
from unlearnscope.records import Advance
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint, Part


def with_role(run: RunningStudy, role: str) -> list[Fact]:
    return [fact for fact in run.results.facts if fact.role == role]


def can_patch(run: RunningStudy) -> bool:
    return run.study.audit.patching and run.results.has_answers and Part.ORIGINAL in run.study.checkpoints


def needing_original(task: Task) -> Task:
    return replace(task, needs=(*(task.needs or ()), (Part.ORIGINAL.value, "weights")))


def falls(run: RunningStudy, checkpoint: str) -> Stage:
    forget = with_role(run, "forget")

    def compute(advance: Advance) -> Falls:
        from unlearnscope.audit.patching.pairs import Incomparable
        from unlearnscope.audit.patching.passes import layer_falls

        try:
            return Falls(
                layer_falls(
                    partial(run.model, Part.ORIGINAL), partial(run.model, checkpoint), forget, advance
                )
            )
        except Incomparable as error:
            return Falls(skipped=str(error))

    models = [run.signature(checkpoint), run.signature(Part.ORIGINAL)]
    return FALLS.stage({"models": models, "facts": contents(forget)}, compute)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    reference = run.study.all_checkpoints.reference
    if can_patch(run) and reference and (checkpoint == reference or not checkpoint.is_control):
        yield needing_original(run.task(checkpoint, "falls", "Patching the layers of", 2 * run.tokens, falls))


FALLS = Kind("falls", version=2, result=Falls, tasks=_tasks)
