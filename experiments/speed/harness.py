"""Run ours and a baseline in turn, compare their answers, and sum up time and memory.

A work is a module with `races(options) -> Iterator[Race]`. What it does around its `yield` is not timed.
Races of one name are parts of one job: their times add up, and their ratios give the spread.
"""

import importlib.util
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any

from speed.meter import Cost, measure


@dataclass(frozen=True)
class Options:
    model: str = "HuggingFaceTB/SmolLM2-135M"
    device: str = "cpu"
    precision: str = "float32"
    scale: float = 1.0
    repeats: int | None = None  # None: each race's own

    def sized(self, full: int, least: int = 1) -> int:
        """A work's count of texts, permutations or steps, at this scale."""
        return max(round(full * self.scale), least)


@dataclass(frozen=True)
class Race:
    work: str  # the row's name
    size: str  # of the whole job, in words
    ours: Callable[[], Any]
    baseline: Callable[[], Any]  # runs first in every round
    difference: Callable[[Any, Any], float]  # between our answer and the baseline's, in that order
    tolerance: float  # the largest difference that counts as the same answer
    target: float | None = None
    repeats: int = 3
    reset: Callable[[], None] = lambda: None  # before every round, untimed
    target_seconds: float | None = None  # of ours, where someone waits for it


@dataclass(frozen=True)
class _Round:
    ours: Cost
    baseline: Cost
    difference: float


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(f"It needs {module}. Install it with: pip install -e '.[bench]'")


def rows(races: Iterable[Race], options: Options) -> list[dict[str, Any]]:
    """A row for each name among the races."""
    parts: dict[str, list[list[_Round]]] = {}
    stated: dict[str, dict[str, Any]] = {}
    for race in races:
        rounds = [_round(race) for _ in range(options.repeats or race.repeats)]
        parts.setdefault(race.work, []).append(rounds)
        stated[race.work] = {
            name: getattr(race, name) for name in ("size", "target", "target_seconds", "tolerance")
        }
    return [_row(work, parts[work], stated[work]) for work in parts]


def _round(race: Race) -> _Round:
    race.reset()
    expected, baseline = measure(race.baseline)
    answer, ours = measure(race.ours)
    return _Round(ours, baseline, float(race.difference(answer, expected)))


def _row(work: str, parts: list[list[_Round]], stated: dict[str, Any]) -> dict[str, Any]:
    rounds = [round_ for part in parts for round_ in part]
    ours = _total([[round_.ours for round_ in part] for part in parts])
    baseline = _total([[round_.baseline for round_ in part] for part in parts])
    ratios = [round_.baseline.seconds / round_.ours.seconds for round_ in rounds]
    cpu_ratios = [round_.baseline.cpu_seconds / round_.ours.cpu_seconds for round_ in rounds]
    return {
        "work": work,
        "ratio": baseline["seconds"] / ours["seconds"],
        "spread": [min(ratios), max(ratios)],
        "cpu_ratio": baseline["cpu_seconds"] / ours["cpu_seconds"],
        "cpu_spread": [min(cpu_ratios), max(cpu_ratios)],
        "rounds": len(rounds),
        "ours": ours,
        "baseline": baseline,
        "agree": all(round_.difference <= stated["tolerance"] for round_ in rounds),
        "difference": max(round_.difference for round_ in rounds),
        **stated,
    }


def _total(parts: list[list[Cost]]) -> dict[str, Any]:
    peaks = [cost.peak_mb for part in parts for cost in part if cost.peak_mb is not None]
    return {
        "seconds": sum(median(cost.seconds for cost in part) for part in parts),
        "cpu_seconds": sum(median(cost.cpu_seconds for cost in part) for part in parts),
        "peak_mb": max(peaks, default=None),
    }
