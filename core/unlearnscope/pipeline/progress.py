"""Run a list of tasks, and say how far it is and how long it will take."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from unlearnscope.pipeline.stage import Stage, ensure
from unlearnscope.store import Store


@dataclass(frozen=True)
class Task:
    checkpoint: str
    slot: str
    label: str
    cost: float  # a rough count of tokens through the model
    make: Callable[[], Stage]  # called when the tasks before it are done, as its key depends on them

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


class _Meter:
    """Forecasts from the pace of the tasks that were really computed."""

    def __init__(self, tasks: Sequence[Task], report: Report) -> None:
        self._tasks, self._report = tasks, report
        self._work: dict[int, tuple[float, float]] = {}  # per task: cost done, seconds taken
        self._index, self._started = 0, 0.0

    def begin(self, index: int) -> None:
        self._index, self._started = index, time.monotonic()
        self.advance(0)

    def advance(self, share: float) -> None:
        task, later = self._tasks[self._index], self._tasks[self._index + 1 :]
        if share:
            self._work[self._index] = share * task.cost, time.monotonic() - self._started
        left = [(task.group, (1 - share) * task.cost), *((other.group, other.cost) for other in later)]
        done = 1 - sum(cost for _, cost in left) / sum(other.cost for other in self._tasks)
        seconds = sum(cost * self._pace(group) for group, cost in left) if self._work else None
        self._report(Progress(task.label, max(done, 0.0), seconds))

    def _pace(self, group: str) -> float:
        alike = [work for index, work in self._work.items() if self._tasks[index].group == group]
        costs, seconds = zip(*(alike or self._work.values()), strict=True)
        return sum(seconds) / sum(costs)


def run_tasks(
    store: Store, tasks: Sequence[Task], finished: Callable[[str, str, str], None], report: Report
) -> None:
    """`finished` is told each stage's checkpoint, slot and key."""
    known, meter = set(store.kinds()), _Meter(tasks, report)
    for index, task in enumerate(tasks):
        meter.begin(index)
        stage = task.make()
        ensure(store, stage, known, meter.advance)
        finished(task.checkpoint, stage.slot or task.slot, stage.key)
