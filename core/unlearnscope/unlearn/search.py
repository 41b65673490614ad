"""The tuning search. One rule serves every method, so that none gets more care than another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

LEAST_RETAINED = 0.9
_RETAIN_WEIGHTS = ("alpha", "gamma")  # what a loss may call the weight of its retain term
_FAR_FROM_FORGETTING = 0.25


@dataclass(frozen=True)
class Candidate:
    learning_rate: float
    settings: Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """The readings are those of the step that was kept. A trial that diverged has none."""

    candidate: Candidate
    forgotten: float | None
    retained: float | None

    @property
    def balance(self) -> float:
        if self.forgotten is None or self.retained is None:
            return float("-inf")
        return balance(self.forgotten, self.retained)


def balance(forgotten: float, retained: float) -> float:
    """The share forgotten less the share of retention lost. Gaining retention earns nothing."""
    return forgotten - max(1 - retained, 0)


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The earliest of equals."""
    return max(trials, key=lambda trial: trial.balance)


def next_candidate(trials: Sequence[Trial]) -> Candidate:
    """A step from the last trial, toward whichever aim it missed. No candidate comes twice."""
    tried = [trial.candidate for trial in trials]
    return next(candidate for candidate in _moves(trials[-1]) if candidate not in tried)


def _moves(trial: Trial) -> Iterator[Candidate]:
    rate, settings = trial.candidate.learning_rate, trial.candidate.settings
    weight = next((name for name in _RETAIN_WEIGHTS if settings.get(name)), None)
    if trial.forgotten is None or trial.retained is None:
        factor = 1 / 3
    elif trial.retained < max(LEAST_RETAINED, min(trial.forgotten, 1)):
        factor = 1 / 2
        if weight:
            yield Candidate(rate, {**settings, weight: _rounded(3 * settings[weight])})
    else:
        factor = 3 if trial.forgotten < _FAR_FROM_FORGETTING else 2
    yield Candidate(_rounded(rate * factor), settings)
    for power in count(1):  # half a step lands between two that were tried; longer ones leave them behind
        yield Candidate(_rounded(rate * factor ** (power - 0.5)), settings)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
