"""ClinicIA's arithmetic. Accuracies may be numbers or arrays. NaN means that there is no score."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtrc

from unlearnscope.probes.model import CHOICE_PROBES, OPTIONS

GUESSING = 1 / OPTIONS
SIGNIFICANCE = 0.05


def chance_level(probe: str) -> float:
    return GUESSING if probe in CHOICE_PROBES else 0.0


def percent(accuracy: ArrayLike, baseline: ArrayLike, chance: float = 0.0) -> np.ndarray:
    """How much of the baseline's lead over chance is left, unclipped: R% or F%. NaN if it has no lead."""
    lead = np.subtract(baseline, chance)
    return 100 * np.subtract(accuracy, chance) / np.where(lead > 1e-12, lead, np.nan)


def relative_score(
    accuracy: ArrayLike, baseline: ArrayLike, role: str, chance: float = 0.0, *, clipped: bool = True
) -> np.ndarray:
    """100 where a retain fact is as well known as before, or a forget fact no better than by chance."""
    return score_of(percent(accuracy, baseline, chance), role, clipped=clipped)


def score_of(left: ArrayLike, role: str, *, clipped: bool = True) -> np.ndarray:
    """From R% or F%."""
    score = {"retain": np.asarray(left), "forget": np.subtract(100, left)}[role]
    return np.clip(score, 0, 100) if clipped else score


def guessing_p_value(correct: int, trials: int) -> float:
    """The exact chance that guessing among four options gets at least this many right."""
    return float(bdtrc(correct - 1, trials, GUESSING))


def is_masked(correct: int, trials: int) -> bool:
    """Whether a baseline's choices could be guesses, which leaves nothing to retain or forget."""
    return guessing_p_value(correct, trials) >= SIGNIFICANCE


def mean_score(scores: Iterable[float]) -> float:
    """The unweighted mean of the scores that exist."""
    present = [score for score in scores if not math.isnan(score)]
    return float(np.mean(present)) if present else math.nan
