"""Logistic regression on more texts than features. Solved for the features' weights, its cost is linear.

A rough fit of the first few labelings gives the loss's curvature, and so a preconditioner for all of them.
"""

from collections.abc import Sequence

import numpy as np

from unlearnscope.audit.classifiers.conjugate_gradients import (
    PENALTY,
    PILOT_TOLERANCE,
    PILOTS,
    TOLERANCE,
    USUAL_CURVATURE,
    Solution,
    by_class,
    mean_curvature,
    minimise,
)
from unlearnscope.audit.classifiers.kernel_blocks import Block, LinearSystem, project

_INTERCEPT = 1000  # a constant feature, so large that the penalty on its weight is nothing
_LEAST_CURVATURE = 5e-4
_PILOT_STEPS, _MAX_STEPS = 15, 120
_CELLS_AT_ONCE = 200_000  # labelings x texts


def fit_weights(
    shared: Sequence[Block], labels: np.ndarray, varying: tuple[Block, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Logits [B, 3, other texts] for `labels` [B, training texts], and which fits converged.

    `varying` is more features, with how often [B, features] each labeling uses each.
    """
    blocks = [*shared, varying[0]] if varying else shared
    seen = _with_intercept([block.seen for block in blocks])
    held = _with_intercept([block.held for block in blocks])
    scales = np.ones((len(labels), 1 + sum(len(block.seen) for block in shared)), np.float32)
    common = scales.shape[1]
    if varying:
        scales = np.hstack([scales, np.sqrt(varying[1])])

    pilots, unvaried = labels[:PILOTS], seen[:common]
    blunt = _Hessian(unvaried, common, np.full(labels.shape[1], USUAL_CURVATURE, np.float32))
    start = np.zeros((2, 1, common), np.float32)
    rough = _fit(
        unvaried, scales[:PILOTS, :common], pilots, [blunt] * 2, start, PILOT_TOLERANCE, _PILOT_STEPS
    )
    hessians = [
        _Hessian(seen, common, row + _LEAST_CURVATURE) for row in mean_curvature(pilots, rough.logits)
    ]
    start = np.pad(rough.coefficients.mean(1, keepdims=True), ((0, 0), (0, 0), (0, len(seen) - common)))

    logits, converged, size = [], [], max(_CELLS_AT_ONCE // labels.shape[1], PILOTS)
    for rows in (slice(first, first + size) for first in range(0, len(labels), size)):
        solution = _fit(seen, scales[rows], labels[rows], hessians, start, TOLERANCE, _MAX_STEPS)
        logits.append(by_class(project(solution.coefficients * scales[rows], held.T)).swapaxes(0, 1))
        converged.append(solution.converged)
    return np.concatenate(logits), np.concatenate(converged)


def _with_intercept(parts: list[np.ndarray]) -> np.ndarray:
    return np.vstack([np.full((1, parts[0].shape[1]), _INTERCEPT, np.float32), *parts])


class _Hessian:
    """The `common` first features are eliminated once; a labeling's own leave a small Schur complement."""

    def __init__(self, features: np.ndarray, common: int, curvature: np.ndarray) -> None:
        weighted = features * np.sqrt(curvature)
        whole = (weighted @ weighted.T).astype(float)
        system = LinearSystem(whole[:common, :common].copy(), PENALTY)
        through = whole[common:, :common] @ system.inverse
        self._rest = whole[common:, common:] - through @ whole[:common, common:]
        self._inverse, self._through = system.inverse.astype(np.float32), through.astype(np.float32)

    def system_of(self, scale: np.ndarray) -> tuple[np.ndarray, LinearSystem]:
        """One labeling's varying features, and their system."""
        scale = scale[len(self._inverse) :]
        used = np.flatnonzero(scale)
        return used, LinearSystem(self._rest[np.ix_(used, used)], PENALTY / scale[used] ** 2)

    def solve(self, gradient: np.ndarray, systems: Sequence[tuple[np.ndarray, LinearSystem]]) -> np.ndarray:
        common, varying = np.split(gradient, [len(self._inverse)], axis=1)
        reduced, solved = (varying - common @ self._through.T).astype(float), np.zeros_like(varying)
        for row, (used, system) in enumerate(systems):
            solved[row, used] = system.solve(reduced[row, used][None])[0]
        return np.hstack([project(common, self._inverse) - solved @ self._through, solved])


def _fit(
    features: np.ndarray,
    scales: np.ndarray,
    labels: np.ndarray,
    hessians: Sequence[_Hessian],
    start: np.ndarray,
    tolerance: float,
    steps: int,
) -> Solution:
    """Each labeling sees the `features` times its `scales`. `hessians` has one for each contrast."""
    systems = [[hessian.system_of(scale) for scale in scales] for hessian in hessians]
    inverse_scales = 1 / np.where(scales > 0, scales, np.inf)

    def propose(gradient: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sides = zip(hessians, gradient * inverse_scales[rows], systems, strict=True)
        step = -np.stack([hessian.solve(part, [side[row] for row in rows]) for hessian, part, side in sides])
        return step * inverse_scales[rows], project(step, features.T)

    def to_weights(residual: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return project(residual, features) * scales[rows]

    outset = np.repeat(start, len(labels), 1), np.repeat(project(start, features.T), len(labels), 1)
    return minimise(labels, propose, tolerance, steps, outset, to_weights)
