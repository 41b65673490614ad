"""Run tasks as Ray tasks. Ray waits for their dependencies, and starts one again if its worker dies."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from unlearnscope.errors import RunStopped, UserError, reason
from unlearnscope.runner.caching import ensure
from unlearnscope.runner.cluster.connection import Cluster
from unlearnscope.runner.cluster.remote_store import RemoteStore, StoreKeeper
from unlearnscope.runner.cluster.setting import Setting, setting_of
from unlearnscope.runner.progress import Failed, Finished, Meter, Report, refuse, run_tasks
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Place, Task
from unlearnscope.study.checkpoints import Part

ATTEMPTS = 3
_WAIT_SECONDS = 0.3
_GRACE_SECONDS = 2
_CANCEL_SECONDS = 10
_AWAITED = ("weights", "answers")  # unlearning waits for these of the original

Entered = dict[int, tuple[Place, str] | UserError]  # by task: its place and key, or why it could not be done


def spread_tasks(
    cluster: Cluster,
    run: RunningStudy,
    tasks: Sequence[Task],
    finished: Finished,
    report: Report,
    failed: Failed = refuse,
) -> None:
    """However it ends, the workers are stopped and the finished stages are kept."""
    ray, meter = cluster.ray, Meter(tasks, report)
    spread = [task for task in tasks if task.needs is not None]
    entered: Entered = {}
    begun: set[int] = set()
    with setting_of(run) as setting, _started(cluster, run, spread, setting, begun) as (keeper, calls):
        waiting = list(calls)
        while waiting:
            done, waiting = ray.wait(waiting, timeout=_WAIT_SECONDS)
            for call in done:
                for index, outcome in _outcome(ray, call, calls[call]).items():
                    if isinstance(outcome, UserError) and index not in entered:
                        failed(spread[index], outcome)
                    entered[index] = outcome
            begun.update(shares := ray.get(keeper.shares.remote()))
            meter.hear(shares, entered)
            meter.tell("Waiting for a worker")
    for _, outcome in sorted(entered.items()):  # the record's order must not be that of a race
        if not isinstance(outcome, UserError):
            finished(*outcome[0], outcome[1])
    # What may read anything runs beside the store.
    run_tasks(run.store, tasks[len(spread) :], finished, report, failed, meter, len(spread))


def prerequisites(tasks: Sequence[Task]) -> list[set[int]]:
    """For each task, the earlier ones that it waits for."""
    places = {(task.checkpoint, task.slot): index for index, task in enumerate(tasks)}
    return [
        set(range(index)) if task.needs is None else {places[one] for one in task.needs if one in places}
        for index, task in enumerate(tasks)
    ]


def batches(tasks: Sequence[Task]) -> list[list[int]]:
    """A checkpoint's tasks go together, so that its model is not loaded for every stage."""

    def batch(index: int) -> tuple[str, bool, bool]:
        task = tasks[index]
        awaited = task.checkpoint == Part.ORIGINAL and task.group in _AWAITED
        return task.checkpoint, awaited, task.group == "audit"

    return [list(indices) for _, indices in groupby(range(len(tasks)), batch)]


@contextmanager
def _started(
    cluster: Cluster, run: RunningStudy, tasks: Sequence[Task], setting: Setting, begun: set[int]
) -> Iterator[tuple[Any, dict[Any, str]]]:
    """The store's keeper, and each call with its label. The caller adds to `begun` the tasks seen at work."""
    ray, needed = cluster.ray, prerequisites(tasks)
    here = {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    keeper = ray.remote(num_cpus=0, **here)(StoreKeeper).remote(run.store.home, run.store.database.patience)
    on_cpu, on_device = (
        ray.remote(max_retries=ATTEMPTS - 1, scheduling_strategy="SPREAD", **share)(_work)
        for share in map(cluster.share_of_a_worker, ("cpu", run.study.model.device))
    )
    shared, calls = ray.put((run, tasks, setting)), {}
    call_of: dict[int, Any] = {}
    try:
        for indices in batches(tasks):
            before = {call_of[one] for index in indices for one in needed[index] if one not in indices}
            in_numpy = tasks[indices[0]].group == "audit" and not run.study.audit.fits_mlp
            call = (on_cpu if in_numpy else on_device).remote(shared, keeper, indices, *before)
            call_of |= dict.fromkeys(indices, call)
            calls[call] = tasks[indices[0]].label
        yield keeper, calls
    finally:
        # Ray can abort this process if a call is cancelled just as it is handed out or answers. One that has
        # not begun, or is about to answer, ends by itself, as it finds no keeper.
        ray.kill(keeper)
        at_work = list({call_of[index] for index in begun})
        _, cancelled = ray.wait(at_work, num_returns=len(at_work), timeout=_GRACE_SECONDS)
        for call in cancelled:
            ray.cancel(call, force=True)
        # It also ends this process, without a word, if it hears of a worker's death while it disconnects.
        ray.wait(cancelled, num_returns=len(cancelled), timeout=_CANCEL_SECONDS)


def _outcome(ray: Any, call: Any, label: str) -> Entered:
    try:
        return ray.get(call)
    except (
        ray.exceptions.WorkerCrashedError,
        ray.exceptions.OutOfMemoryError,
        ray.exceptions.NodeDiedError,
    ) as error:
        raise UserError(
            f"{label}: its worker died {ATTEMPTS} times. If memory ran out, start Ray with a lower "
            "--num-cpus and resume: finished stages are kept."
        ) from error


def _work(
    shared: tuple[RunningStudy, Sequence[Task], Setting], keeper: Any, indices: list[int], *before: Entered
) -> Entered:
    """A user's error is returned: Ray would put a traceback into the message of one that is raised."""
    run, tasks, setting = shared
    run.results.store = store = RemoteStore(setting.home, keeper)
    entered = {index: outcome for earlier in before for index, outcome in earlier.items()}
    try:
        setting.check_node()
        for outcome in entered.values():
            if isinstance(outcome, UserError):
                raise outcome
            run.results.enter(*outcome[0], outcome[1])
        known = set(store.kinds())
        for index in indices:
            task, stage = tasks[index], tasks[index].make()
            keeper.note.remote(index, 0.0)
            ensure(store, stage, known, partial(keeper.note.remote, index))
            run.results.enter(*(place := (task.checkpoint, stage.slot or task.slot)), stage.key)
            task.verify()
            keeper.note.remote(index, None)
            entered[index] = place, stage.key
    except Exception as error:
        if not isinstance(error, UserError):
            if tasks[indices[0]].checkpoint not in run.study.sweep:
                raise
            traceback.print_exception(error)
        plain = (RunStopped if isinstance(error, RunStopped) else UserError)(reason(error))
        return dict.fromkeys(indices, plain) | entered
    finally:
        run.unload()
    return entered
