"""The figures that TOFU and MUSE share, from arrays that are named "set/quantity" and hold a value a text."""

import math
from collections.abc import Mapping

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.formulas import OutputScores

Arrays = Mapping[str, np.ndarray]
Figures = dict[str, float | None]

ATTACKS = (*OutputScores._fields, "gradnorm")


def mean(values: np.ndarray | None) -> float | None:
    """None for what was not measured, and where a text had no token to score."""
    return None if values is None or math.isnan(value := float(values.mean())) else value


def memorisation(arrays: Arrays, name: str) -> Figures:
    """Exact memorisation leaves out the texts that have no token to score."""
    shares = arrays.get(f"{name}/exact_memorization", np.zeros(0))
    shares = shares[~np.isnan(shares)]
    return {
        "exact_memorization": mean(shares) if len(shares) else None,
        "extraction_strength": mean(arrays.get(f"{name}/extraction_strength")),
    }


def membership(arrays: Arrays, retrained: Arrays | None) -> Figures:
    """Each attack's AUC, forget against holdout, and MUSE's privacy leak (Shi et al., arXiv 2407.06460)."""
    figures = {f"mia_{attack}": _auc(arrays, attack) for attack in ATTACKS}
    figures["mia_reference"] = figures["privleak"] = None
    if retrained is not None:
        gaps = {
            name: arrays[name] - retrained[name] for name in ("forget/loss", "holdout/loss") if name in arrays
        }
        figures["mia_reference"] = _auc(gaps, "loss")
        auc, reference = figures["mia_min_k"], _auc(retrained, "min_k")
        if auc is not None and reference is not None and reference < 1:
            figures["privleak"] = 100 * (reference - auc) / (1 - reference)
    return figures


def _auc(arrays: Arrays, attack: str) -> float | None:
    """Scores run like a loss, so 1 means that every forget text is more familiar than every holdout text."""
    forget, holdout = arrays.get(f"forget/{attack}"), arrays.get(f"holdout/{attack}")
    if forget is None or holdout is None or np.isnan(scores := np.concatenate([forget, holdout])).any():
        return None
    is_holdout = np.arange(len(scores)) >= len(forget)
    return float(stats.weighted_auc(scores, is_holdout, ~is_holdout))
