"""The formulas of the output attacks and of TOFU's figures.

An audit follows the papers. A benchmark follows open-unlearning (arXiv 2506.12618), so that its figures can
be set beside published ones. Where the two differ, a formula takes the `Definition` as an argument.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # scipy.stats is slow to import, and loads on first use

from unlearnscope.json_record import Record


@dataclass(frozen=True)
class Definition:
    lowest_count: Callable[[int], int]  # how many of a text's tokens Min-K% takes
    ranked_tokens: slice  # among which it takes them
    added_to_divisors: float  # it shows in a model that shuns an answer


PAPERS = Definition(lambda tokens: math.ceil(0.2 * tokens - 1e-9), slice(None), 0.0)
OPEN_UNLEARNING = Definition(lambda tokens: max(int(0.4 * tokens), 1), slice(-1), 1e-10)


class OutputScores(NamedTuple):
    """Of one text. Higher means "was trained on"."""

    loss: float  # the mean log-probability of its tokens
    zlib: float  # that, over its compressed bytes (after Carlini et al., USENIX Security 2021)
    min_k: float  # the mean of the lowest log-probabilities (Shi et al., arXiv 2310.16789)
    min_k_plus_plus: float  # the same of the standardised ones (Zhang et al., arXiv 2404.02936)


def output_scores(
    log_probabilities: np.ndarray, z_scores: np.ndarray, text: str, definition: Definition
) -> OutputScores:
    """`z_scores` are the log-probabilities, each standardised under the distribution at its position."""

    def lowest_mean(values: np.ndarray) -> float:
        ranked = np.sort(values[definition.ranked_tokens])
        return float(ranked[: definition.lowest_count(len(ranked))].mean()) if len(ranked) else 0.0

    likelihood = float(log_probabilities.mean())
    compressed = len(zlib.compress(text.encode()))
    return OutputScores(
        likelihood, likelihood / compressed, lowest_mean(log_probabilities), lowest_mean(z_scores)
    )


# TOFU's figures (Maini et al. 2024, arXiv 2401.06121). Probabilities are normalised for length.


def truth_ratio(right: np.ndarray, wrong_mean: np.ndarray, definition: Definition) -> np.ndarray:
    """Of the wrong answers, the paper takes the arithmetic mean, and open-unlearning the geometric one."""
    return wrong_mean / (right + definition.added_to_divisors)


def right_share(right: np.ndarray, wrong_sum: np.ndarray, definition: Definition) -> np.ndarray:
    """The right answer's part of all the answers' probability."""
    return right / (right + wrong_sum + definition.added_to_divisors)


def truth_score(truth_ratios: np.ndarray) -> float:
    """The truth ratio as a utility."""
    return float(np.maximum(1 - truth_ratios, 0).mean())


class ForgetQuality(Record):
    """The two-sample KS test on truth ratios. Its p-value depends on the size, so both are given."""

    p_value: float
    statistic: float
    size: int


def forget_quality(unlearned: np.ndarray, retrained: np.ndarray) -> ForgetQuality:
    test = scipy.stats.ks_2samp(unlearned, retrained)
    return ForgetQuality(p_value=test.pvalue, statistic=test.statistic, size=len(unlearned))


def model_utility(figures: Sequence[float]) -> float:
    """The harmonic mean, which is 0 if any figure is."""
    return len(figures) / sum(1 / figure for figure in figures) if min(figures) > 0 else 0.0
