"""Run stages as Ray tasks. Ray waits for their dependencies, and starts one again if its worker dies."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from unlearnscope.errors import RunStopped, UserError, reason
from unlearnscope.runner.cluster.connection import Cluster
from unlearnscope.runner.cluster.remote_store import RemoteStore, StoreKeeper
from unlearnscope.runner.cluster.setting import Setting, setting_of
from unlearnscope.runner.performing import Failed, perform
from unlearnscope.runner.plan import prerequisites
from unlearnscope.runner.progress import Meter
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.stages.kinds.audit import AuditStage
from unlearnscope.stages.kinds.weights import WeightsStage
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage, Turn
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Part

ATTEMPTS = 3
_WAIT_SECONDS = 0.3
_GRACE_SECONDS = 2
_CANCEL_SECONDS = 10

Entered = dict[int, tuple[Place, str] | UserError]  # by index: a stage's place and key, or why it failed


def spread(
    cluster: Cluster, run: RunningStudy, stages: Sequence[Stage[Any]], meter: Meter, failed: Failed
) -> None:
    """However it ends, the workers are stopped and the finished stages are kept."""
    ray = cluster.ray
    entered: Entered = {}
    begun: set[int] = set()
    with setting_of(run) as setting, _started(cluster, run, stages, setting, begun) as (keeper, calls):
        waiting = list(calls)
        while waiting:
            done, waiting = ray.wait(waiting, timeout=_WAIT_SECONDS)
            for call in done:
                for index, outcome in _outcome(ray, call, calls[call]).items():
                    if isinstance(outcome, UserError) and index not in entered:
                        failed(stages[index], outcome)
                    entered[index] = outcome
            begun.update(shares := ray.get(keeper.shares.remote()))
            for index, share in sorted((shares | dict.fromkeys(entered)).items()):
                if share is None:
                    meter.end(stages[index])
                else:
                    meter.begin(stages[index])
                    meter.note(stages[index], share)
            meter.tell("Waiting for a worker")
    for _, outcome in sorted(entered.items()):  # the record's order must not be that of a race
        if not isinstance(outcome, UserError):
            run.enter(*outcome)


def batches(stages: Sequence[Stage[Any]]) -> list[list[int]]:
    """A checkpoint's stages go together, so that its model is not loaded for each."""

    def batch(index: int) -> tuple[str, bool, bool]:
        stage = stages[index]
        owner = stage.place.checkpoint
        unlearning_waits = owner == Part.ORIGINAL and isinstance(stage, WeightsStage | AnswersStage)
        return owner, unlearning_waits, stage.turn is Turn.NO_MODEL

    return [list(indices) for _, indices in groupby(range(len(stages)), batch)]


@contextmanager
def _started(
    cluster: Cluster, run: RunningStudy, stages: Sequence[Stage[Any]], setting: Setting, begun: set[int]
) -> Iterator[tuple[Any, dict[Any, str]]]:
    """The store's keeper, and each call with its label. The caller notes in `begun` the stages at work."""
    ray, needed = cluster.ray, prerequisites(stages)
    here = {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    keeper = ray.remote(num_cpus=0, **here)(StoreKeeper).remote(run.store.home, run.store.database.patience)
    on_cpu, on_device = (
        ray.remote(max_retries=ATTEMPTS - 1, scheduling_strategy="SPREAD", **share)(_work)
        for share in map(cluster.share_of_a_worker, ("cpu", run.study.model.device))
    )
    shared, calls = ray.put((run, stages, setting)), {}
    call_of: dict[int, Any] = {}
    try:
        for indices in batches(stages):
            before = {
                call_of[earlier] for index in indices for earlier in needed[index] if earlier not in indices
            }
            in_numpy = isinstance(stages[indices[0]], AuditStage) and not run.study.audit.fits_mlp
            call = (on_cpu if in_numpy else on_device).remote(shared, keeper, indices, *before)
            call_of |= dict.fromkeys(indices, call)
            calls[call] = stages[indices[0]].label()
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
    shared: tuple[RunningStudy, Sequence[Stage[Any]], Setting],
    keeper: Any,
    indices: list[int],
    *before: Entered,
) -> Entered:
    """A user's error is returned: Ray would put a traceback into the message of one that is raised."""
    run, stages, setting = shared
    run.results.store = store = RemoteStore(setting.home, keeper)
    entered = {index: outcome for earlier in before for index, outcome in earlier.items()}
    try:
        setting.check_node()
        for _, outcome in sorted(entered.items()):
            if isinstance(outcome, UserError):
                raise outcome
            run.enter(*outcome)
        stored_keys = set(store.kinds())
        for index in indices:
            keeper.note.remote(index, 0.0)
            perform(stage := stages[index], stored_keys, partial(keeper.note.remote, index))
            keeper.note.remote(index, None)
            entered[index] = stage.stored_place(), stage.key
    except Exception as error:
        if not isinstance(error, UserError):
            if stages[indices[0]].place.checkpoint not in run.study.sweep:
                raise
            traceback.print_exception(error)
        plain = (RunStopped if isinstance(error, RunStopped) else UserError)(reason(error))
        return dict.fromkeys(indices, plain) | entered
    finally:
        run.unload()
    return entered
