"""Minimise many penalised three-class log losses at once, by preconditioned conjugate gradients.

A fit's weights are a combination of its training texts' features, so the unknowns are a coefficient for each
text; or, where features are fewer, the weights themselves. Only differences between logits count, which
leaves two contrasts: arrays are [2, fits, texts or features].
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

INVERSE_PENALTY = 0.1  # scikit-learn's C
PENALTY = 1 / INVERSE_PENALTY
TOLERANCE = 2e-3  # in logits
PILOTS, PILOT_TOLERANCE = 8, 0.05  # the labelings whose rough fit serves the others
USUAL_CURVATURE = 0.1  # of the loss at a fitted text. It sets the pace of the descent, not where that ends
# Orthonormal, so the penalty is that of three classes. A permutation test changes mostly the second.
_CONTRASTS = (np.array([[2, -1, -1], [0, 1, -1]]) / np.sqrt([[6], [2]])).astype(np.float32)
_LONGEST_MOVE = 3.0  # of a logit in one step: the curvature holds no further
_LONGEST_STEP = 10.0  # in proposed steps: a longer one magnifies their rounding errors
_MOST_DRIFT = 5e-3
_TINY = 1e-30

# From the residuals of the fits numbered `rows`: a change of the coefficients, and the change of the logits.
Propose = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Solution:
    coefficients: np.ndarray  # they sum to 0 over the texts
    logits: np.ndarray  # their mean is the intercept, as features are centred
    converged: np.ndarray  # [fits]

    @property
    def intercept(self) -> np.ndarray:
        return self.logits.mean(-1, keepdims=True)

    def sound(self, products: np.ndarray) -> np.ndarray:
        """[fits]: converged, with logits that the kernel's `products` with the coefficients bear out.

        Where a few directions separate the classes widely, float32 lets the two drift apart.
        """
        return self.converged & (_largest(products + self.intercept - self.logits) < _MOST_DRIFT)


def minimise(
    labels: np.ndarray,
    propose: Propose,
    tolerance: float,
    steps: int,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    to_weights: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Solution:
    """A fit ends once no logit is asked to move by `tolerance`. `start` is coefficients and their logits.

    With `to_weights`, which turns a gradient for the logits into one for the weights, those are the unknowns.
    """
    members, weights = _balanced(labels)
    pull = weights * _contrasts(members)
    coefficients, logits = np.zeros((2, *pull.shape), np.float32) if start is None else map(np.array, start)
    solution = Solution(np.empty_like(coefficients), np.empty_like(pull), np.zeros(len(labels), dtype=bool))
    rows, done = np.arange(len(labels)), np.zeros(len(labels), dtype=bool)
    direction, move, previous = map(np.zeros_like, (coefficients, logits, coefficients))
    for _ in range(steps):
        chances = _chances(logits)
        residual = weights * _contrasts(chances) - pull
        residual = PENALTY * coefficients + (to_weights(residual, rows) if to_weights else residual)
        step, effect = propose(residual, rows)

        # A slope is the residual times the change of the weights, or for coefficients, of the logits.
        change, previous = residual - previous, residual
        bend = _dot(direction if to_weights else move, change)
        gain = np.maximum(-_dot(step if to_weights else effect, change), 0)
        kept = gain / np.where(bend > 0, bend, np.inf)  # Hestenes and Stiefel
        direction, move = step + kept * direction, effect + kept * move
        along = direction if to_weights else move
        length = _newton_length(_dot(residual, along), _dot(direction, along), move, chances, weights)
        length[done] = 0  # they would only chase rounding errors
        taken = length * move
        coefficients += length * direction
        logits += taken
        done |= (_largest(effect) < tolerance) & (_largest(taken) < 2 * tolerance)

        if 4 * done.sum() >= len(rows):  # taking out a few at a time would cost more than it saves
            ended = rows[done]
            solution.coefficients[:, ended], solution.logits[:, ended] = (
                coefficients[:, done],
                logits[:, done],
            )
            solution.converged[ended] = True
            rows, weights = rows[~done], weights[~done]
            coefficients, logits, direction, move, previous, pull = (
                part.compress(~done, 1) for part in (coefficients, logits, direction, move, previous, pull)
            )
            done = done[~done]
            if not len(rows):
                break
    solution.coefficients[:, rows], solution.logits[:, rows], solution.converged[rows] = (
        coefficients,
        logits,
        done,
    )
    return solution


def mean_curvature(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """[2, texts]: the loss's second derivative along each contrast, averaged over the fits."""
    chances = _chances(logits)
    spread = np.tensordot(_CONTRASTS**2, chances, 1) - _contrasts(chances) ** 2
    return (_balanced(labels)[1] * spread).mean(1)


def by_class(contrasts: np.ndarray) -> np.ndarray:
    """[3, ...] from [2, ...]."""
    return (_CONTRASTS.T @ contrasts.reshape(2, -1)).reshape(3, *contrasts.shape[1:])


def _contrasts(classes: np.ndarray) -> np.ndarray:
    return (_CONTRASTS @ classes.reshape(3, -1)).reshape(2, *classes.shape[1:])


def _chances(logits: np.ndarray) -> np.ndarray:
    raised = by_class(logits)
    raised -= raised.max(0)
    np.exp(raised, out=raised)
    raised /= raised.sum(0)
    return raised


def _balanced(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's members [3, fits, texts], and the weights [fits, texts] that make classes count alike."""
    members = (labels == np.arange(3)[:, None, None]).astype(np.float32)
    class_weights = labels.shape[1] / (3 * np.maximum(members.sum(-1, keepdims=True), 1))
    return members, (members * class_weights).sum(0)


def _newton_length(
    slope: np.ndarray, squared_norm: np.ndarray, move: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    moves = by_class(move)
    moves -= (chances * moves).sum(0)
    curvature = _dot(weights * chances * moves, moves) + PENALTY * np.maximum(squared_norm, 0)
    length = -slope / (curvature + _TINY)
    reach = _LONGEST_MOVE / (_largest(move)[:, None] + _TINY)
    return np.copysign(np.minimum(np.abs(length), np.minimum(reach, _LONGEST_STEP)), length)


def _largest(values: np.ndarray) -> np.ndarray:
    return np.abs(values).max(0).max(-1)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[fits, 1]"""
    return (first[..., None, :] @ second[..., None]).sum(0)[..., 0]
