"""How far a run is, and the time left at its own pace."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from unlearnscope.stages.stage import Stage


@dataclass(frozen=True)
class Progress:
    label: str
    done: float
    seconds_left: float | None = None
    provisional: tuple[str, ...] = ()  # the figures so far, oldest first


Report = Callable[[Progress], None]


class Meter:
    """Takes the pace from the stages that were really computed. Several may run at once."""

    def __init__(self, stages: Sequence[Stage[Any]], report: Report) -> None:
        self._report = report
        self.provisional: tuple[str, ...] = ()
        self.interrupted = False  # the report raised, which is how a caller stops a run
        self._costs = {stage: stage.cost() for stage in stages}
        self._shares = dict.fromkeys(stages, 0.0)
        self._started: dict[Stage[Any], float] = {}  # of the running stages
        self._work: dict[Stage[Any], tuple[float, float]] = {}  # cost done, and seconds taken

    def begin(self, stage: Stage[Any]) -> None:
        self._started.setdefault(stage, time.monotonic())

    def note(self, stage: Stage[Any], share: float) -> None:
        self._shares[stage] = share
        if share:
            self._work[stage] = share * self._costs[stage], time.monotonic() - self._started[stage]

    def end(self, stage: Stage[Any]) -> None:
        self._started.pop(stage, None)
        self._shares[stage] = 1.0

    def advance(self, stage: Stage[Any], share: float) -> None:
        self.note(stage, share)
        self.tell()

    def tell(self, idle_label: str = "") -> None:
        running = [stage.label() for stage in self._started] or [idle_label]
        label = running[0] + (f", and {len(running) - 1} more" if running[1:] else "")
        left: dict[str, float] = {}  # by kind
        for stage, share in self._shares.items():
            left[stage.name] = left.get(stage.name, 0) + (1 - share) * self._costs[stage]
        done = 1 - sum(left.values()) / sum(self._costs.values())
        seconds = None
        if self._work:
            seconds = sum(cost * self._pace(kind) for kind, cost in left.items()) / len(running)
        try:
            self._report(Progress(label, max(done, 0.0), seconds, self.provisional))
        except Exception:
            self.interrupted = True
            raise

    def _pace(self, kind: str) -> float:
        """Seconds for a unit of cost: in stages of this kind if any has run, and else in all."""
        alike = [work for stage, work in self._work.items() if stage.name == kind]
        costs, seconds = zip(*(alike or self._work.values()), strict=True)
        return sum(seconds) / sum(costs)
