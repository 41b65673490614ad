"""Logistic regression as scikit-learn poses it (L2 penalty, balanced class weights), several fits at once."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from unlearnscope.audit.classifiers.conjugate_gradients import (
    INVERSE_PENALTY,
    PENALTY,
    TOLERANCE,
    USUAL_CURVATURE,
    by_class,
    minimise,
)
from unlearnscope.audit.classifiers.kernel_blocks import Kernel, Ridge
from unlearnscope.audit.classifiers.primal import fit_weights

_MAX_STEPS = 120


def fit_kernels(kernels: Sequence[Kernel], labels: np.ndarray) -> np.ndarray:
    """Logits [B, 3, other texts], for a kernel and a row of `labels` [B, training texts] each."""
    logits = np.empty((len(labels), 3, kernels[0].blocks[0].held.shape[1]), dtype=np.float32)
    sound, small = np.empty(len(labels), dtype=bool), np.array([not kernel.too_large for kernel in kernels])
    if small.any():
        logits[small], sound[small] = _fit_coefficients(list(compress(kernels, small)), labels[small])
    for row in np.flatnonzero(~small).tolist():
        (logits[row],), (sound[row],) = fit_weights(kernels[row].blocks, labels[row][None])
    for row in np.flatnonzero(~sound).tolist():
        logits[row] = _in_float64(kernels[row], labels[row])
    return logits


def _fit_coefficients(kernels: Sequence[Kernel], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    curvature = np.full(labels.shape[1], USUAL_CURVATURE, dtype=np.float32)
    ridges = [Ridge(kernel, curvature) for kernel in kernels]

    def propose(residual: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        response = residual / -USUAL_CURVATURE
        centred = response - response.mean(-1, keepdims=True)  # the mean moves the intercept
        steps = np.empty_like(residual)
        for place, row in enumerate(rows):
            steps[:, place] = ridges[row].solve(centred[:, place])
        return steps, response - PENALTY / USUAL_CURVATURE * steps  # a ridge's fit, without its kernel

    solution = minimise(labels, propose, TOLERANCE, _MAX_STEPS)
    seen, held = zip(*map(Kernel.predict, kernels, solution.coefficients.swapaxes(0, 1)), strict=True)
    return by_class(np.stack(held, 1) + solution.intercept).swapaxes(0, 1), solution.sound(np.stack(seen, 1))


def _in_float64(kernel: Kernel, labels: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # slow to import, and seldom needed

    seen = np.vstack([block.seen for block in kernel.blocks], dtype=float)
    held = np.vstack([block.held for block in kernel.blocks])
    regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", tol=1e-7, max_iter=5000)
    return regression.fit(seen.T, labels).decision_function(held.T).T
