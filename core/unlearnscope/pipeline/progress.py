"""Run a list of tasks, and say how far it is and how long it will take."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from unlearnscope.pipeline.stage import Stage, ensure
from unlearnscope.store import Store

Place = tuple[str, str]  # checkpoint, slot


@dataclass(frozen=True)
class Task:
    checkpoint: str
    slot: str
    label: str
    cost: float  # a rough count of tokens through the model
    make: Callable[[], Stage]  # called when the tasks it needs are done, as its key depends on them
    # The stages it waits for, of those that the study has. None: every task before it.
    needs: tuple[Place, ...] | None = None

    @property
    def group(self) -> str:
        """Tasks of one group go at the same pace."""
        return self.slot.partition("/")[0]


@dataclass(frozen=True)
class Progress:
    label: str
    done: float
    seconds_left: float | None = None


Report = Callable[[Progress], None]
Finished = Callable[[str, str, str], None]
"""Told a stage's checkpoint, slot and key, once it is stored."""


class Meter:
    """Forecasts from the pace of the tasks that were really computed. Several may run at once."""

    def __init__(self, tasks: Sequence[Task], report: Report) -> None:
        self._tasks, self._report = tasks, report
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
        self._report(Progress(label, max(done, 0.0), seconds))

    def _pace(self, group: str) -> float:
        alike = [work for index, work in self._work.items() if self._tasks[index].group == group]
        costs, seconds = zip(*(alike or self._work.values()), strict=True)
        return sum(seconds) / sum(costs)


def run_tasks(store: Store, tasks: Sequence[Task], finished: Finished, report: Report) -> None:
    """One after another, in this process."""
    known, meter = set(store.kinds()), Meter(tasks, report)
    for index, task in enumerate(tasks):
        meter.begin(index)
        meter.tell()
        stage = task.make()
        ensure(store, stage, known, partial(meter.advance, index))
        meter.end(index)
        finished(task.checkpoint, stage.slot or task.slot, stage.key)
