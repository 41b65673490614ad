"""Run a list of tasks, and say how far it is and how long it will take."""

import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from unlearnscope.runner.caching import ensure
from unlearnscope.stages.stage import Task
from unlearnscope.store import Store


@dataclass(frozen=True)
class Progress:
    label: str
    done: float
    seconds_left: float | None = None
    provisional: tuple[str, ...] = ()  # the figures so far, oldest first


Report = Callable[[Progress], None]
Finished = Callable[[str, str, str], None]
"""Told a stage's checkpoint, slot and key, once it is stored."""
Failed = Callable[[Task, Exception], None]
"""Told of a task that could not be done. It raises, or the run goes on without the task's checkpoint."""


def refuse(task: Task, error: Exception) -> None:
    raise error


class Meter:
    """Forecasts from the pace of the tasks that were really computed. Several may run at once."""

    def __init__(self, tasks: Sequence[Task], report: Report) -> None:
        self._tasks, self._report = tasks, report
        self.provisional: tuple[str, ...] = ()
        self.interrupted = False  # the report raised, which is how a caller stops a run
        self._shares = [0.0] * len(tasks)
        self._started: dict[int, float] = {}  # of the running tasks
        self._work: dict[int, tuple[float, float]] = {}  # per task: cost done, seconds taken

    def begin(self, index: int) -> None:
        self._started[index] = time.monotonic()

    def note(self, index: int, share: float) -> None:
        self._shares[index] = share
        if share:
            self._work[index] = share * self._tasks[index].cost, time.monotonic() - self._started[index]

    def end(self, index: int, done: bool = True) -> None:
        self._started.pop(index, None)
        self._shares[index] = float(done)

    def advance(self, index: int, share: float) -> None:
        self.note(index, share)
        self.tell()

    def hear(self, shares: Mapping[int, float | None], ended: Container[int]) -> None:
        """Of tasks that run elsewhere. A share of None means that the task has ended."""
        for index in range(len(self._tasks)):
            if index in ended or shares.get(index, 0) is None:
                self.end(index)
            elif (share := shares.get(index)) is not None:
                self._started.setdefault(index, time.monotonic())
                self.note(index, share)

    def tell(self, idle_label: str = "") -> None:
        running = [self._tasks[index].label for index in self._started] or [idle_label]
        label = running[0] + (f", and {len(running) - 1} more" if running[1:] else "")
        left: dict[str, float] = {}
        for task, share in zip(self._tasks, self._shares, strict=True):
            left[task.group] = left.get(task.group, 0) + (1 - share) * task.cost
        done = 1 - sum(left.values()) / sum(task.cost for task in self._tasks)
        seconds = None
        if self._work:
            seconds = sum(cost * self._pace(group) for group, cost in left.items()) / len(running)
        try:
            self._report(Progress(label, max(done, 0.0), seconds, self.provisional))
        except Exception:
            self.interrupted = True
            raise

    def _pace(self, group: str) -> float:
        alike = [work for index, work in self._work.items() if self._tasks[index].group == group]
        costs, seconds = zip(*(alike or self._work.values()), strict=True)
        return sum(seconds) / sum(costs)


def run_tasks(
    store: Store,
    tasks: Sequence[Task],
    finished: Finished,
    report: Report,
    failed: Failed = refuse,
    meter: Meter | None = None,
    first: int = 0,
) -> None:
    """One after another, in this process. In a `meter` that is given, they are the tasks from `first` on."""
    known, meter, given_up = set(store.kinds()), meter or Meter(tasks, report), set()
    for index, task in enumerate(tasks, first):
        if task.checkpoint not in given_up:
            meter.begin(index)
            meter.tell()
            try:
                stage = task.make()
                ensure(store, stage, known, partial(meter.advance, index))
                finished(task.checkpoint, stage.slot or task.slot, stage.key)
                task.verify()
                if stage.key not in known:
                    meter.provisional += tuple(filter(None, task.provisional()))
            except Exception as error:
                if meter.interrupted:
                    raise
                failed(task, error)
                given_up.add(task.checkpoint)
        meter.end(index)
