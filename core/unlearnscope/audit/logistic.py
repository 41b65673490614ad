"""Logistic regression for many labelings at once, as a permutation test needs.

It solves scikit-learn's problem (L2 penalty, balanced class weights) by repeated ridge regressions on a fixed
bound of the curvature (Böhning 1992), with momentum. One matrix inverse then serves every step, and every
labeling that shares the features.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from scipy import linalg

INVERSE_PENALTY = 0.1  # scikit-learn's C
_TOLERANCE = 1e-3
_MAX_STEPS = 400

Smoother = Callable[[np.ndarray], np.ndarray]


def logistic(
    blocks: Sequence[np.ndarray], labels: np.ndarray, train: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Logits [B, 3, other texts], from centred `blocks` [1 or B, features, texts] and `labels` [B, texts]."""
    targets, weights = _targets(labels[:, train])
    curvature = float(weights.max()) / 2
    fitted, predicted = _ridge(blocks, train, 1 / INVERSE_PENALTY / curvature)
    logits = ahead = np.zeros_like(targets)
    streak = np.zeros((len(labels), 1, 1), dtype=np.float32)
    for _ in range(_MAX_STEPS):
        response = ahead + weights / curvature * (targets - softmax(ahead))
        intercept = response.mean(-1, keepdims=True)
        previous, logits = logits, fitted(response - intercept) + intercept
        if np.abs(logits - ahead).max() < _TOLERANCE:
            break
        overshot = ((logits - ahead) * (logits - previous)).sum((1, 2), keepdims=True) < 0
        streak = np.where(overshot, 0, streak + 1)
        ahead = logits + streak / (streak + 3) * (logits - previous)
    return predicted(response - intercept) + intercept


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the classes of [..., 3, texts]."""
    raised = np.exp(logits - logits.max(-2, keepdims=True))
    return raised / raised.sum(-2, keepdims=True)


def _targets(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    targets = (labels[:, None] == np.arange(3)[:, None]).astype(np.float32)
    class_weights = labels.shape[1] / (3 * np.maximum(targets.sum(-1, keepdims=True), 1))
    return targets, (targets * class_weights).sum(1, keepdims=True)


def _ridge(blocks: Sequence[np.ndarray], train: np.ndarray, penalty: float) -> tuple[Smoother, Smoother]:
    """The maps from a response to ridge regression's fit, on the training texts and on the others."""
    seen = [block.compress(train, axis=-1) for block in blocks]
    held = [block.compress(~train, axis=-1) for block in blocks]
    if sum(block.shape[1] for block in blocks) > train.sum():  # solve among texts, which are fewer
        inverse = _inverse(reduce(np.add, (x.mT @ x for x in seen)), penalty)
        across = reduce(np.add, (x.mT @ other for x, other in zip(seen, held, strict=True)))
        return lambda r: r - penalty * _times(r, inverse), lambda r: _times(_times(r, inverse), across)
    x, other = (side_by_side(part) for part in (seen, held))
    solve = x.mT @ _inverse(x @ x.mT, penalty)
    return lambda r: _times(_times(r, solve), x), lambda r: _times(_times(r, solve), other)


def side_by_side(blocks: Sequence[np.ndarray]) -> np.ndarray:
    count = max(map(len, blocks))
    return np.concatenate([np.broadcast_to(block, (count, *block.shape[1:])) for block in blocks], axis=1)


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    ridge = gram + penalty * np.eye(gram.shape[-1], dtype=np.float32)
    return linalg.inv(ridge, assume_a="pos", check_finite=False)


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if len(matrix) > 1:
        return rows @ matrix
    return (rows.reshape(3 * len(rows), -1) @ matrix[0]).reshape(len(rows), 3, -1)  # one product, not B
