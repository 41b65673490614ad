"""Intervals and tests whose unit of evidence is the identity."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

ALPHA = 0.05
ONE_SIDED = ALPHA / 2
STRICT = 0.005  # a p-value that chance would hardly give
POWER = 0.8
RESAMPLES = 1000
_LEAST_MATCHES = 10  # with fewer, a p-value that stopped early would be too coarse to read

# Cross-validation lets each pair of identities vouch for each other twice, once from either fold. That can
# double a score's variance, which resampling the finished predictions cannot see.
REFIT_VARIANCE = 2.0


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.value, factor * self.low, factor * self.high)


def resampling_weights(identities: np.ndarray, seed: int = 0) -> np.ndarray:
    """[1 + RESAMPLES, rows]: how often each row is drawn with its identity. The first draw is the sample."""
    _, index = np.unique(identities, return_inverse=True)
    count = index.max() + 1
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), draws])[:, index]


def estimate(draws: np.ndarray, identities: int, variance_factor: float = 1.0) -> Estimate:
    """From a figure under `resampling_weights`: Wilson's interval, at the sample size its variance implies.

    That size is n = p (1 - p) / variance, and the interval is
    (p + z^2 / 2n +- z sqrt(p (1 - p) / n + z^2 / 4n^2)) / (1 + z^2 / n), with z from Student's t.
    Percentiles of the draws would claim certainty for a figure of 0 or 1.
    """
    value, variance = float(draws[0]), variance_factor * float(np.nanvar(draws[1:]))
    size = value * (1 - value) / variance if variance > 1e-12 and 0 < value < 1 else identities
    z = float(special.stdtrit(max(identities - 1, 1), 1 - ALPHA / 2))
    centre = (value + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * (value * (1 - value) / size + z**2 / (4 * size**2)) ** 0.5 / (1 + z**2 / size)
    return Estimate(value, max(min(centre - half, value), 0.0), min(max(centre + half, value), 1.0))


def mean_estimate(values: np.ndarray, identities: np.ndarray) -> Estimate:
    weights = resampling_weights(identities)
    return estimate(weights @ values / weights.sum(1), len(np.unique(identities)))


def difference(first: np.ndarray, second: np.ndarray, variance_factor: float = 1.0) -> tuple[float, float]:
    """The paired difference of two figures under the same `resampling_weights`, and its standard error."""
    gaps = first - second
    return float(gaps[0]), float((variance_factor * np.nanvar(gaps[1:])) ** 0.5)


def normal_estimate(value: float, standard_error: float) -> Estimate:
    reach = float(special.ndtri(1 - ALPHA / 2)) * standard_error
    return Estimate(value, value - reach, value + reach)


def mean_over_runs(values: Sequence[float]) -> Estimate:
    """Of two or more, with Student's interval, which also covers the luck of training."""
    mean, count = float(np.mean(values)), len(values)
    reach = float(special.stdtrit(count - 1, 1 - ALPHA / 2) * np.std(values, ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - reach, mean + reach)


def weighted_auc(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """The chance that a positive row outscores a negative one, ties counting half.

    `scores` is [rows]; `positive` and `negative` are weights or masks [..., rows].
    """
    order = np.argsort(scores)
    ranked = scores[order]
    starts = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])
    ups, downs = (np.add.reduceat(w[..., order].astype(float), starts, axis=-1) for w in (positive, negative))
    with np.errstate(invalid="ignore"):
        return (ups * (downs.cumsum(-1) - downs / 2)).sum(-1) / (ups.sum(-1) * downs.sum(-1))


def true_positive_rate(
    scores: np.ndarray, positive: np.ndarray, negative: np.ndarray, at: float
) -> float | None:
    """At a false-positive rate of `at` or less. None if there are too few negatives to resolve that rate."""
    allowed = int(at * negative.sum() + 1e-9)
    if allowed == 0:
        return None
    return float((scores[positive] > np.sort(scores[negative])[-allowed - 1]).mean())


def f1_scores(confusion: np.ndarray) -> np.ndarray:
    """2 TP / (2 TP + FP + FN) as [..., classes], from counts [..., true class, predicted class]."""
    sizes = confusion.sum(-1) + confusion.sum(-2)
    return 2 * np.diagonal(confusion, axis1=-2, axis2=-1) / np.where(sizes > 0, sizes, 1)


def p_value(draws: np.ndarray) -> float:
    """From the observed statistic followed by its permuted copies. Large values are evidence.

    With b of m copies at least as large, it is (b + 1) / (m + 1), and so never 0.
    """
    return float((draws >= draws[0] - 1e-9).mean())


def matches_to_stop(permutations: int) -> int:
    """So many copies as large as the observed statistic put its p-value above ALPHA, whatever follows."""
    return max(int(ALPHA * permutations) + 1, _LEAST_MATCHES)


def sequential_test(observed: float, copies: Iterable[float], matches: int) -> tuple[float, np.ndarray]:
    """A p-value, and the permuted copies that it took (Besag and Clifford 1991).

    It stops once `matches` of them are at least as large, and is then `matches` over their number.
    If it never does, it is `p_value`.
    """
    taken, matched = [], 0
    for copy in copies:
        taken.append(copy)
        if (matched := matched + (copy >= observed - 1e-9)) == matches:
            return matches / len(taken), np.array(taken)
    return p_value(np.r_[observed, taken]), np.array(taken)


def standardised(draws: np.ndarray, two_sided: Sequence[bool]) -> np.ndarray:
    """Each row of `draws` [attacks, 1 + permutations] as z-scores. Large is evidence."""
    spread = draws.std(1, keepdims=True)
    z = (draws - draws.mean(1, keepdims=True)) / np.where(spread > 1e-9, spread, np.inf)
    return np.where(np.asarray(two_sided)[:, None], np.abs(z), z)


def regressed_out(draws: np.ndarray, covariate: np.ndarray | None) -> np.ndarray:
    """A statistic under each permutation, less the part that goes with another under the same permutations.

    The slope is fitted to all of them alike, the true roles among them, so the test stays exact.
    """
    if covariate is None or covariate.std() < 1e-9:
        return draws
    centred = covariate - covariate.mean()
    return draws - centred * (centred @ draws) / (centred @ centred)


def max_t(z: np.ndarray, best: np.ndarray) -> list[float]:
    """Each row's p-value against the `best` z-score under each permutation (Westfall and Young 1993, 2.3)."""
    return [float((best >= row[0] - 1e-9).mean()) for row in z]


def critical_z(best: np.ndarray) -> float:
    return float(np.quantile(best[1:], 1 - ALPHA))


def detectable_auc(null_sd: float, critical_z: float, baseline: float = 0.5, tries: int = 1) -> float:
    """The least true AUC that clears the critical z-score with probability POWER; 1 if none does.

    With several `tries`, it does so in all of them with that probability.
    """
    candidates = np.linspace(0.5, 1, 501)
    spread = null_sd * 2 * np.sqrt(candidates * (1 - candidates))
    enough = candidates - special.ndtri(1 - (1 - POWER) / tries) * spread >= baseline + critical_z * null_sd
    return float(candidates[enough][0]) if enough.any() else 1.0
