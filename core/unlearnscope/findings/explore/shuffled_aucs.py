"""Many readings of each text, each set against the best that any of them does under shuffled roles."""

import numpy as np
import scipy  # scipy.stats is slow to import, and loads on first use

from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.stats import ALPHA

ROUNDING = 1e-9


def shuffled_aucs(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[readings, labelings]: forget against unseen, from `values` [readings, texts] and `labels`.

    Rank sums serve all labelings in one product: AUC = (R - n (n + 1) / 2) / (n m).
    """
    rows = np.isin(labels[0], (FORGET, UNSEEN))
    ranks, forget = scipy.stats.rankdata(values[:, rows], axis=1), labels[:, rows] == FORGET
    size = forget.sum(1)
    return (ranks @ forget.T - size * (size + 1) / 2) / (size * (rows.sum() - size))


def luck(gaps: np.ndarray) -> float:
    """The size that one of `gaps` [readings, labelings] must pass for a corrected p of ALPHA or less."""
    largest = np.sort(np.abs(gaps).max(0))[::-1]
    return float(largest[int(ALPHA * len(largest) + ROUNDING)]) + ROUNDING
