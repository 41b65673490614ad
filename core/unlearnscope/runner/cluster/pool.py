"""The driver's workers: ask Ray for them, hand them stages, and hear how they fare."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.runner.cluster.connection import Cluster
from unlearnscope.runner.cluster.parcel import Parcel
from unlearnscope.runner.cluster.setting import Setting
from unlearnscope.runner.cluster.worker import StageWorker

ATTEMPTS = 3
_WAIT_SECONDS = 0.5
_MOST_STARTING = 16  # asked for and not yet granted


@dataclass(frozen=True)
class Death:
    reason: str


News = float | StageResult | Death  # of a task: the share that is done, its result, or its worker's end


@dataclass(eq=False)
class _Worker:
    actor: Any
    call: Any  # the reference to its start or its stage; None while it is idle
    task: int | None = None
    checkpoint: str | None = None  # of its last task
    question: Any = None  # the reference to its share


class Pool:
    """A stage goes only to a worker that is up, so asking for more than the cluster has holds nothing up."""

    def __init__(self, cluster: Cluster, setting: Setting, device: str) -> None:
        self._ray, self._setting = cluster.ray, setting
        options = {"max_concurrency": 2, "scheduling_strategy": "SPREAD", **cluster.share_of_a_worker(device)}
        self._actors = self._ray.remote(**options)(StageWorker)
        self._workers: list[_Worker] = []
        self._failed_starts = 0

    def idle(self) -> list[str | None]:
        """For each idle worker, the checkpoint that it last worked on."""
        return [worker.checkpoint for worker in self._workers if worker.call is None]

    def give(self, task: int, checkpoint: str, parcel: Parcel) -> None:
        idle = [worker for worker in self._workers if worker.call is None]
        worker = max(idle, key=lambda worker: worker.checkpoint == checkpoint)
        worker.call, worker.task, worker.checkpoint = worker.actor.compute.remote(parcel), task, checkpoint

    def resize(self, waiting: int, unfinished: int) -> None:
        """Ask for a worker for each stage that waits for one, and give back those that no stage will need."""
        spare = [worker for worker in self._workers if worker.task is None]
        for _ in range(min(waiting, _MOST_STARTING) - len(spare)):
            actor = self._actors.remote()
            self._workers.append(_Worker(actor, actor.settle.remote(self._setting)))
        spare.sort(key=lambda worker: worker.call is None)
        for worker in spare[: max(len(self._workers) - unfinished, 0)]:
            self._dismiss(worker)

    def news(self) -> Iterator[tuple[int, News]]:
        """Waits a moment for some. An error is raised after the results that came with it are handed over."""
        calls = [worker.call for worker in self._workers if worker.call is not None]
        self._ray.wait(calls, timeout=_WAIT_SECONDS)
        errors = []
        for worker in list(self._workers):
            task = worker.task
            if worker.call is None or not self._is_ready(worker.call):
                if task is not None and (share := self._share(worker)):
                    yield task, share
                continue
            outcome = self._outcome(worker)
            if isinstance(outcome, Exception):
                errors.append(outcome)
            elif task is not None:
                yield task, outcome
            elif isinstance(outcome, Death):
                self._failed_starts += 1
                if self._failed_starts >= ATTEMPTS and all(other.task is None for other in self._workers):
                    remedy = "Start Ray from the same environment on every node."
                    errors.append(UserError(f"Workers die as they start. {remedy} {outcome.reason}"))
            else:
                self._failed_starts = 0
        if errors:
            raise errors[0]

    def close(self) -> None:
        for worker in list(self._workers):
            self._dismiss(worker)

    def _outcome(self, worker: _Worker) -> Any:
        call, worker.call, worker.task, worker.question = worker.call, None, None, None
        try:
            return self._ray.get(call)
        except self._ray.exceptions.RayTaskError as error:
            return error
        except self._ray.exceptions.RayError as error:
            self._dismiss(worker)
            return Death("Ray says: " + str(error).strip().rpartition("\n")[2][:300])

    def _share(self, worker: _Worker) -> float | None:
        share = None
        if worker.question is not None:
            if not self._is_ready(worker.question):
                return None
            try:
                share = self._ray.get(worker.question)
            except self._ray.exceptions.RayError:
                return None  # its stage's own call will tell
        worker.question = worker.actor.share.remote()
        return share

    def _is_ready(self, call: Any) -> bool:
        return bool(self._ray.wait([call], timeout=0)[0])

    def _dismiss(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        self._ray.kill(worker.actor)
