"""Run each task as soon as those it needs are done. The driver names the stages, and stores them."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from filelock import BaseFileLock, Timeout

from unlearnscope.errors import UserError
from unlearnscope.pipeline.progress import Finished, Meter, Place, Report, Task
from unlearnscope.pipeline.stage import Stage, ensure, is_stored, stage_lock
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import StageResult
from unlearnscope.results import WHOLE_STUDY
from unlearnscope.runner.cluster.connection import Cluster
from unlearnscope.runner.cluster.parcel import Parcel
from unlearnscope.runner.cluster.pool import ATTEMPTS, Death, News, Pool
from unlearnscope.runner.cluster.setting import setting_of

_LOCK_SECONDS = 0.2


def spread_tasks(
    cluster: Cluster, bench: Workbench, tasks: Sequence[Task], finished: Finished, report: Report
) -> None:
    """However it ends, the workers are stopped and the finished stages are kept."""
    with (
        setting_of(bench) as setting,
        closing(Pool(cluster, setting, bench.study.model.device)) as pool,
        closing(_Schedule(cluster, pool, bench, tasks, finished, report)) as schedule,
    ):
        schedule.run()


def prerequisites(tasks: Sequence[Task]) -> list[set[int]]:
    """For each task, the earlier ones that it waits for."""
    return [
        {
            earlier
            for earlier, other in enumerate(tasks[:index])
            if task.needs is None or (other.checkpoint, other.slot) in task.needs
        }
        for index, task in enumerate(tasks)
    ]


class _Schedule:
    """Tasks go by their index. Each is blocked, then ready, then running, then done."""

    def __init__(
        self,
        cluster: Cluster,
        pool: Pool,
        bench: Workbench,
        tasks: Sequence[Task],
        finished: Finished,
        report: Report,
    ) -> None:
        self._pickler, self._pool = cluster.ray.cloudpickle.Pickler, pool
        self._bench, self._store, self._tasks, self._finished = bench, bench.store, tasks, finished
        self._meter, self._known = Meter(tasks, report), set(bench.store.kinds())
        self._blocked = dict(enumerate(prerequisites(tasks)))
        self._ready: dict[int, Stage] = {}
        self._running: dict[int, tuple[Stage, BaseFileLock]] = {}
        self._done: dict[int, Place] = {}
        self._deaths: Counter[int] = Counter()
        self._carried: dict[str, StageResult] = {}

    def run(self) -> None:
        while True:
            self._unblock()
            if len(self._done) == len(self._tasks):
                return
            held = self._hand_out()
            self._pool.resize(len(self._ready) - held, self._left_for_workers())
            self._meter.tell("Waiting for another job" if held else "Waiting for a worker")
            for index, news in self._pool.news():
                self._hear(index, news)
            if held and not self._running:
                time.sleep(_LOCK_SECONDS)

    def close(self) -> None:
        self._pool.close()  # before the locks go: a worker may be writing weights
        for _, lock in self._running.values():
            lock.release()

    def _unblock(self) -> None:
        for index, needed in list(self._blocked.items()):
            if not needed <= self._done.keys():
                continue
            del self._blocked[index]
            stage = self._tasks[index].make()
            if self._tasks[index].needs is None:  # it may read anything, so it runs beside the store
                self._pool.resize(0, self._left_for_workers())
                self._meter.begin(index)
                self._meter.tell()
                ensure(self._store, stage, self._known, partial(self._meter.advance, index))
                self._finish(index, stage)
            elif is_stored(self._store, stage, self._known):
                self._finish(index, stage)
            else:
                self._ready[index] = stage

    def _hand_out(self) -> int:
        """Returns how many stages are left alone because someone is computing them."""
        held: set[int] = set()
        while (idle := self._pool.idle()) and (free := self._ready.keys() - held):
            index = min(free, key=partial(self._rank, idle))
            lock = stage_lock(self._store, self._ready[index])
            try:
                lock.acquire(timeout=0)
            except Timeout:
                held.add(index)
                continue
            stage = self._ready.pop(index)
            self._running[index] = stage, lock
            if is_stored(self._store, stage):
                self._release(index)
                self._finish(index, stage)
            else:
                self._pool.give(index, self._tasks[index].checkpoint, self._parcel(self._tasks[index], stage))
                self._meter.begin(index)
        return len(held)

    def _rank(self, idle: Sequence[str | None], index: int) -> tuple[bool, bool, int]:
        """First what others wait for, then what spares a worker the loading of a model."""
        task = self._tasks[index]
        awaited = task.group in ("weights", "trial") or (task.checkpoint, task.slot) == (
            "original",
            "answers",
        )
        return not awaited, task.checkpoint not in idle, index

    def _parcel(self, task: Task, stage: Stage) -> Parcel:
        stages = self._bench.results.record.stages
        keys = {stages[place] for place in ((WHOLE_STUDY, "facts"), *(task.needs or ())) if place in stages}
        if new := keys - self._carried.keys():
            self._carried |= self._store.get_many(new)  # as stored, so that the types are a local run's
        return Parcel.of(stage, self._bench, {key: self._carried[key] for key in keys}, self._pickler)

    def _hear(self, index: int, news: News) -> None:
        stage, _ = self._running[index]
        if isinstance(news, StageResult):
            self._meter.note(index, 1)
            self._store.put(stage.key, stage.kind, news)
            self._release(index)
            self._finish(index, stage)
        elif isinstance(news, Death):
            self._release(index)
            self._meter.end(index, done=False)
            self._ready[index] = stage
            self._deaths[index] += 1
            if self._deaths[index] == ATTEMPTS:
                raise UserError(
                    f"{self._tasks[index].label}: its worker died {ATTEMPTS} times. If memory ran out, start "
                    f"Ray with a lower --num-cpus and resume: finished stages are kept. {news.reason}"
                )
        else:
            self._meter.note(index, news)

    def _release(self, index: int) -> None:
        self._running.pop(index)[1].release()

    def _finish(self, index: int, stage: Stage) -> None:
        task, stages = self._tasks[index], self._bench.results.record.stages
        self._done[index] = place = task.checkpoint, stage.slot or task.slot
        self._meter.end(index)
        self._finished(*place, stage.key)
        # The findings list attacks in the record's order, which must not be that of a race.
        for later in sorted(other for other in self._done if other > index):
            stages[self._done[later]] = stages.pop(self._done[later])

    def _left_for_workers(self) -> int:
        blocked = sum(self._tasks[index].needs is not None for index in self._blocked)
        return blocked + len(self._ready) + len(self._running)
