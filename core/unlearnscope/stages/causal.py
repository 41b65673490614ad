"""Restore the original's heads and MLPs in a checkpoint: each part's effect, and a curve over the top k."""

from collections.abc import Iterator
from functools import partial

from unlearnscope.audit.patching.parts import CausalMap, Restoration
from unlearnscope.findings.measurements import Restored
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.facts import contents
from unlearnscope.stages.falls import can_patch, needing_original, with_role
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint, Part


def causal(run: RunningStudy, checkpoint: str) -> Stage:
    forget, unseen, seed = with_role(run, "forget"), with_role(run, "unseen"), run.study.seed

    def compute(advance: Advance) -> Restored | None:
        from unlearnscope.audit.patching.pairs import Incomparable
        from unlearnscope.audit.patching.passes import causal_map

        loaders = partial(run.model, Part.ORIGINAL), partial(run.model, checkpoint)
        try:
            return Restored(*causal_map(*loaders, forget, unseen, seed, advance))
        except Incomparable:  # a failed check or a note says why
            return None

    return CAUSAL.stage(patching_inputs(run, checkpoint), compute)


def patching_inputs(run: RunningStudy, checkpoint: str) -> dict[str, object]:
    both = [with_role(run, role) for role in ("forget", "unseen")]
    return {
        "models": [run.signature(checkpoint), run.signature(Part.ORIGINAL)],
        "facts": [[contents(facts), [fact.identity for fact in facts]] for facts in both],
        "seed": run.study.seed,
    }


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if can_patch(run) and not checkpoint.is_control:
        yield needing_original(
            run.task(checkpoint, "causal", "Restoring the heads of", 5 * run.tokens, causal)
        )


def _write(found: Restored | None) -> StageResult:
    return StageResult(arrays=found.map.arrays() | found.curve.arrays() if found else {})


def _read(stored: StageResult, results: object) -> Restored | None:
    return Restored(CausalMap.of(stored.arrays), Restoration.of(stored.arrays)) if stored.arrays else None


CAUSAL: Kind[Restored | None] = Kind(
    "causal", version=1, result=Restored, tasks=_tasks, write=_write, read=_read
)
