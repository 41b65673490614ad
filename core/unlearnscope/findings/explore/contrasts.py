"""Figures on a selection of facts, and the differences between two such figures."""

from dataclasses import dataclass

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment

LEAST_PEOPLE = 5  # in a role. Resampling fewer says too little of how people vary


@dataclass(frozen=True)
class ResampledFigure:
    estimate: stats.Estimate
    draws: np.ndarray  # under resamples of the identities, which are the same wherever the facts are
    facts_key: str
    has_too_few: bool = False  # people; its interval then holds every value

    def pairs_with(self, other: "ResampledFigure") -> bool:
        return self.facts_key == other.facts_key


class Resampler:
    """Works out figures of one set of facts, all under the same resamples of their identities."""

    def __init__(self, identities: np.ndarray, facts_key: str) -> None:
        self._identities, self._key = identities, facts_key
        self._weights = stats.resampling_weights(identities)

    def mean(self, shares: np.ndarray, rows: np.ndarray | slice = slice(None)) -> ResampledFigure:
        selected, drawn = shares[rows], self._weights[:, rows]
        with np.errstate(invalid="ignore"):
            draws = drawn @ selected / drawn.sum(1)
        identities = self._identities[rows]
        return self._figure(stats.mean_estimate(selected, identities), draws, len(np.unique(identities)))

    def auc(self, scores: np.ndarray, assignment: RoleAssignment, refitted: bool) -> ResampledFigure | None:
        """Forget against unseen, leaving out NaN. None if that leaves no fact of one of them."""
        draws = privacy_auc(scores, assignment.roles, assignment.resamples)
        if np.isnan(draws[0]):
            return None
        tried = ~np.isnan(scores)
        identities = assignment.identity_count(tried & (assignment.roles != RETAIN))
        estimate = stats.estimate(draws, identities, stats.REFIT_VARIANCE if refitted else 1.0)
        people = min(
            assignment.identity_count(tried & (assignment.roles == role)) for role in (FORGET, UNSEEN)
        )
        return self._figure(estimate, privacy_auc(scores, assignment.roles, self._weights), people)

    def _figure(self, estimate: stats.Estimate, draws: np.ndarray, people: int) -> ResampledFigure:
        if people < LEAST_PEOPLE:
            return ResampledFigure(
                stats.Estimate(estimate.value, 0.0, 1.0), draws, self._key, has_too_few=True
            )
        return ResampledFigure(estimate, draws, self._key)


def difference(first: ResampledFigure, second: ResampledFigure) -> stats.Estimate:
    """The first less the second, with their own intervals joined (Newcombe 1998, paired data, method 10).

    The spread of the resampled difference alone would claim certainty whenever both figures are 0 or 1.
    """
    a, b = first.estimate, second.estimate
    if first.has_too_few or second.has_too_few:
        return stats.Estimate(a.value - b.value, -1.0, 1.0)
    correlation = _correlation(first.draws, second.draws) if first.pairs_with(second) else 0.0

    def reach(of_first: float, of_second: float) -> float:
        return max(of_first**2 + of_second**2 - 2 * correlation * of_first * of_second, 0.0) ** 0.5

    value = a.value - b.value
    below, above = reach(a.value - a.low, b.high - b.value), reach(a.high - a.value, b.value - b.low)
    return stats.Estimate(value, value - below, value + above)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    return float(np.corrcoef(both)[0, 1]) if both.std(1).min() > 1e-9 else 0.0
