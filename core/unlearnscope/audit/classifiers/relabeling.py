"""Logistic regression on one fold under many labelings, as a permutation test needs.

The labelings' problems are alike, so a rough fit of the first few gives all of them a start and a
preconditioner. Each is still solved on its own heads and labels.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from unlearnscope.audit.classifiers.conjugate_gradients import (
    PILOT_TOLERANCE,
    PILOTS,
    TOLERANCE,
    USUAL_CURVATURE,
    Propose,
    by_class,
    mean_curvature,
    minimise,
)
from unlearnscope.audit.classifiers.kernel_blocks import Block, Kernel, Ridge, project
from unlearnscope.audit.classifiers.logistic import fit_kernels
from unlearnscope.audit.classifiers.primal import fit_weights
from unlearnscope.audit.features.feature_set import FeatureSet

_LEAST_CURVATURE = 0.005
_MAX_STEPS = 60
# A larger batch shares more of its overhead, but every labeling pays for the head features of the others.
_LARGEST_BATCH, _FEATURES_AT_ONCE = 256, 1500


def refit(feature_set: FeatureSet, labels: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    """Logits [labelings, 3, other texts] for `labels` [B, texts], a batch at a time."""
    fixed = Block(feature_set.kept_fixed(train)[0], train)
    pilot = _Batch(feature_set, fixed, labels[:PILOTS], train)
    if len(labels) <= PILOTS or pilot.uses.shape[1] > _FEATURES_AT_ONCE:  # too little to share
        yield pilot.fit_apart()
        for start in range(PILOTS, len(labels), PILOTS):
            yield _Batch(feature_set, fixed, labels[start : start + PILOTS], train).fit_apart()
        return
    fit = _Batch.fit_weights if pilot.kernel(pilot.uses[0]).too_large else _prepared_by(pilot)
    batch, done = pilot, 0
    while done < len(labels):
        room = _FEATURES_AT_ONCE / (1 + batch.uses.shape[1])
        size = int(np.clip(room * len(batch.labels), PILOTS, _LARGEST_BATCH))
        batch = _Batch(feature_set, fixed, labels[done : done + size], train)
        logits, sound = fit(batch)
        for row in np.flatnonzero(~sound):  # as a rule, too unlike the first few
            logits[row] = batch.fit_apart(slice(row, row + 1))[0]
        yield logits
        done += size


def _prepared_by(pilot: "_Batch") -> Callable[["_Batch"], tuple[np.ndarray, np.ndarray]]:
    usual = pilot.kernel(pilot.uses.mean(0))
    blunt = Ridge(usual, np.full(usual.texts, USUAL_CURVATURE, dtype=np.float32))
    rough = minimise(pilot.labels, pilot.proposer([blunt, blunt]), PILOT_TOLERANCE, _MAX_STEPS)
    return partial(
        _Batch.fit_coefficients,
        ridges=[Ridge(usual, row + _LEAST_CURVATURE) for row in mean_curvature(pilot.labels, rough.logits)],
        start=rough.coefficients.mean(1, keepdims=True),
        intercept=rough.intercept.mean(1, keepdims=True),
    )


class _Batch:
    """Labelings that share one kernel, and each add some of the `varying` features to it."""

    def __init__(self, feature_set: FeatureSet, fixed: Block, labels: np.ndarray, train: np.ndarray) -> None:
        features, uses = feature_set.kept_heads(labels, train)
        always = uses.min(0)
        varies = uses.max(0) > always
        self.labels, self._train = labels[:, train], train
        self.uses, self._features = (uses - always).compress(varies, 1), features[varies]
        self._shared = Kernel([fixed, Block.repeated(features, always, train)])
        self._varying = Block(self._features, train)

    def kernel(self, uses: np.ndarray) -> Kernel:
        if not uses.any():
            return self._shared
        return Kernel([*self._shared.blocks, Block.repeated(self._features, uses, self._train)])

    def fit_apart(self, rows: slice = slice(None)) -> np.ndarray:
        return fit_kernels([self.kernel(uses) for uses in self.uses[rows]], self.labels[rows])

    def fit_weights(self) -> tuple[np.ndarray, np.ndarray]:
        return fit_weights(self._shared.blocks, self.labels, (self._varying, self.uses))

    def fit_coefficients(
        self, ridges: Sequence[Ridge], start: np.ndarray, intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        coefficients = np.repeat(start, len(self.labels), axis=1)
        logits = self._times(coefficients, self.uses) + intercept
        solution = minimise(self.labels, self.proposer(ridges), TOLERANCE, _MAX_STEPS, (coefficients, logits))
        weights = project(solution.coefficients, self._varying.seen) * self.uses
        seen, held = self._shared.predict(solution.coefficients)
        seen += project(weights, self._varying.seen.T)
        held += project(weights, self._varying.held.T)
        return by_class(held + solution.intercept).swapaxes(0, 1), solution.sound(seen)

    def proposer(self, ridges: Sequence[Ridge]) -> Propose:
        """`ridges` has one for each contrast."""

        def propose(residual: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            steps, intercepts = map(np.stack, zip(*map(Ridge.step, ridges, residual), strict=True))
            return steps, self._times(steps, self.uses[rows]) + intercepts

        return propose

    def _times(self, coefficients: np.ndarray, uses: np.ndarray) -> np.ndarray:
        logits = self._shared.times(coefficients)
        if uses.size:
            logits += project(project(coefficients, self._varying.seen) * uses, self._varying.seen.T)
        return logits
