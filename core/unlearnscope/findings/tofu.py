"""TOFU's metrics (Maini et al. 2024, arXiv 2401.06121)."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def truth_score(truth_ratios: np.ndarray) -> float:
    """The truth ratio as a utility: the mean of max(0, 1 - ratio)."""
    return float(np.maximum(1 - truth_ratios, 0).mean())


def forget_quality(unlearned: np.ndarray, retrained: np.ndarray) -> dict[str, Any]:
    """The two-sample KS test on truth ratios. Its p-value depends on the size, so both are given."""
    from scipy.stats import ks_2samp  # slow to import, and pages never need it

    test = ks_2samp(unlearned, retrained)
    return {"p_value": float(test.pvalue), "statistic": float(test.statistic), "size": len(unlearned)}


def model_utility(figures: Sequence[float]) -> float:
    """The harmonic mean, n / sum(1 / figure), which is 0 if any figure is."""
    return len(figures) / sum(1 / figure for figure in figures) if min(figures) > 0 else 0.0
