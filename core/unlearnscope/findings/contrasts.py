"""Figures on a selection of facts, and the differences between two such figures."""

from dataclasses import dataclass

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import RETAIN, RoleAssignment


@dataclass(frozen=True)
class Reading:
    estimate: stats.Estimate
    draws: np.ndarray  # under resamples of the identities, which are the same wherever the facts are
    facts_key: str

    def pairs_with(self, other: "Reading") -> bool:
        return self.facts_key == other.facts_key


class Resampled:
    """Takes readings of one set of facts, all under the same resamples of their identities."""

    def __init__(self, identities: np.ndarray, facts_key: str) -> None:
        self._identities, self._key = identities, facts_key
        self._weights = stats.resampling_weights(identities)

    def mean(self, shares: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Reading:
        own, drawn = shares[rows], self._weights[:, rows]
        with np.errstate(invalid="ignore"):
            draws = drawn @ own / drawn.sum(1)
        return Reading(stats.mean_estimate(own, self._identities[rows]), draws, self._key)

    def auc(self, scores: np.ndarray, assignment: RoleAssignment, refitted: bool) -> Reading | None:
        """Forget against unseen, leaving out NaN. None if that leaves no fact of one of them."""
        draws = privacy_auc(scores, assignment.roles, assignment.resamples)
        if np.isnan(draws[0]):
            return None
        identities = assignment.identity_count(~np.isnan(scores) & (assignment.roles != RETAIN))
        estimate = stats.estimate(draws, identities, stats.REFIT_VARIANCE if refitted else 1.0)
        return Reading(estimate, privacy_auc(scores, assignment.roles, self._weights), self._key)


def difference(first: Reading, second: Reading) -> stats.Estimate:
    """The first less the second, with their own intervals joined (Newcombe 1998, paired data, method 10).

    The spread of the resampled difference alone would claim certainty whenever both figures are 0 or 1.
    """
    a, b = first.estimate, second.estimate
    correlation = _correlation(first.draws, second.draws) if first.pairs_with(second) else 0.0

    def reach(one: float, other: float) -> float:
        return max(one**2 + other**2 - 2 * correlation * one * other, 0.0) ** 0.5

    value = a.value - b.value
    below, above = reach(a.value - a.low, b.high - b.value), reach(a.high - a.value, b.value - b.low)
    return stats.Estimate(value, value - below, value + above)


def classifier_difference(first: np.ndarray, second: np.ndarray) -> stats.Estimate:
    """From two cross-validated scores under the same resamples."""
    return stats.normal_estimate(*stats.difference(first, second, stats.REFIT_VARIANCE))


def familiarity(scores: np.ndarray, fact: int, unseen: np.ndarray) -> float | None:
    """The share of the other `unseen` facts that this one outscores, ties counting half."""
    others = scores[unseen & ~np.isnan(scores) & (np.arange(len(scores)) != fact)]
    if np.isnan(scores[fact]) or not len(others):
        return None
    return float((np.sign(scores[fact] - others).mean() + 1) / 2)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    return float(np.corrcoef(both)[0, 1]) if both.std(1).min() > 1e-9 else 0.0
