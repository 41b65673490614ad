"""Attacks that need only a model's outputs. Higher always means "was trained on"."""

import zlib
from collections.abc import Sequence
from math import ceil

import numpy as np

from unlearnscope.audit.traces.trace import Token, Trace

_LOWEST_SHARE = 0.2


def output_attacks(
    trace: Trace, texts: Sequence[str], reference: Trace | None = None
) -> dict[str, np.ndarray]:
    """A score per text, on its answer if it has one. `texts` are those spans as written.

    loss           the mean log-probability of the tokens
    zlib           that, over the text's compressed bytes (after Carlini et al., USENIX Security 2021)
    min-k          the mean of the lowest 20% of the log-probabilities (Min-K% Prob)
    min-k++        the same of (log p - mean) / SD, where the mean and SD are those of log p under the model's
                   distribution at that position (Min-K%++, arXiv 2404.02936)
    gradient-norm  minus the norm of the loss's gradient, over the attention output projections, if any
    reference      `loss`, less the reference model's
    """
    log_probabilities = _scored(trace, trace.token_log_probability)
    score = _means(log_probabilities)
    attacks = {
        "loss": score,
        "zlib": score / [len(zlib.compress(text.encode())) for text in texts],
        "min-k": _means([_lowest(values) for values in log_probabilities]),
        "min-k++": _means([_lowest(values) for values in _scored(trace, trace.token_z_score)]),
    }
    if trace.has_heads.any():
        attacks["gradient-norm"] = -np.linalg.norm(trace.gradient_norm, axis=1)
    if reference is not None:
        attacks["reference"] = score - loss_score(reference)
    return attacks


def loss_score(trace: Trace) -> np.ndarray:
    """Minus the loss per token of each text's answer, or of the whole text if it has none."""
    return _means(_scored(trace, trace.token_log_probability))


def _scored(trace: Trace, values: np.ndarray) -> list[np.ndarray]:
    answers = trace.by_text(trace.token_kind & Token.ANSWER.value > 0)
    return [
        row[span] if span.any() else row[1:] for row, span in zip(trace.by_text(values), answers, strict=True)
    ]


def _lowest(values: np.ndarray) -> np.ndarray:
    return np.sort(values)[: ceil(_LOWEST_SHARE * len(values) - 1e-9)]


def _means(rows: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([row.mean() for row in rows], dtype=float)
