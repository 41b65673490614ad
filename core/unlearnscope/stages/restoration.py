"""Recall with a hand-picked set of the original's heads and MLPs restored. It runs on request."""

from collections.abc import Sequence
from functools import partial

from unlearnscope.audit.patching import parts as model_parts
from unlearnscope.audit.patching.parts import Restoration
from unlearnscope.records import Advance
from unlearnscope.stages.causal import patching_inputs
from unlearnscope.stages.falls import with_role
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Part

Parts = Sequence[tuple[int, int | None]]  # layer, and head or None for the MLP


def parts_name(parts: Parts) -> str:
    """As in 9.mlp,23.4. The slot is restoration/NAME."""
    return ",".join(
        f"{layer}.{'mlp' if head is None else head}" for layer, head in sorted(set(parts), key=str)
    )


def restoration(run: RunningStudy, checkpoint: str, parts: Parts) -> Stage:
    def compute(advance: Advance) -> Restoration:
        from unlearnscope.audit.patching.passes import restore_parts

        loaders = partial(run.model, Part.ORIGINAL), partial(run.model, checkpoint)
        chosen = [model_parts.Part(*part) for part in parts]
        return restore_parts(
            *loaders, with_role(run, "forget"), with_role(run, "unseen"), chosen, run.study.seed, advance
        )

    return RESTORATION.stage({**patching_inputs(run, checkpoint), "parts": parts_name(parts)}, compute)


def restoration_task(run: RunningStudy, checkpoint: str, parts: Parts) -> Task:
    make = partial(restoration, run, checkpoint, parts)
    return Task(checkpoint, f"restoration/{parts_name(parts)}", f"Restoring parts of {checkpoint}", 1, make)


RESTORATION = Kind("restoration", version=1, result=Restoration)
