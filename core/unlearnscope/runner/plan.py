"""The tasks of a study, in the order they run on one machine."""

from unlearnscope.stages.findings import findings_task
from unlearnscope.stages.order import KINDS
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Task
from unlearnscope.study.checkpoints import Part


def plan(run: RunningStudy, batch_mlps: bool = False) -> list[Task]:
    """`batch_mlps` has no effect."""
    # A taught original goes first: if teaching did not take, nothing else is worth the time. Then comes
    # what the user asked about, so that its provisional figures show early.
    checkpoints = sorted(
        run.study.all_checkpoints,
        key=lambda one: (one.part is not Part.ORIGINAL or bool(one.given), not one.is_audited),
    )
    tasks = [task for checkpoint in checkpoints for kind in KINDS for task in kind.tasks(run, checkpoint)]
    # Classifiers need no model, but may read the traces of a checkpoint that comes later.
    return [*sorted(tasks, key=lambda task: task.group == "audit"), findings_task(run)]
