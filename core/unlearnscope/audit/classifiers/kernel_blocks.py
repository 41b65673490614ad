"""Products of texts' features, and the ridge regressions on them that precondition the fits."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import blas, cho_factor, lapack
from threadpoolctl import ThreadpoolController

from unlearnscope.audit.classifiers.conjugate_gradients import PENALTY

_FEW_ROWS = 2
_FEW_TEXTS = 300
_BLAS = ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    """numpy and scipy each bring a pool of threads, and on matrices this small the pools only fight."""
    return _BLAS.limit(limits=1)


class Block:
    """Centred features [features, texts] that several fits of one fold can share."""

    def __init__(self, features: np.ndarray, train: np.ndarray) -> None:
        self.seen, self.held = features.compress(train, 1), features.compress(~train, 1)
        # Centring a feature far from 0 leaves a remainder in float32, which would act as a second intercept.
        remainder = self.seen.mean(1, keepdims=True)
        self.seen -= remainder
        self.held -= remainder

    @staticmethod
    def repeated(features: np.ndarray, uses: np.ndarray, train: np.ndarray) -> "Block":
        """Under an L2 penalty, m copies of a feature act as one that is the root of m times as large."""
        return Block(features[uses > 0] * np.sqrt(uses[uses > 0, None]), train)

    @cached_property
    def gram(self) -> np.ndarray:
        return self.seen.T @ self.seen


class Kernel:
    """The training texts' inner products over some blocks."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.texts = blocks[0].seen.shape[1]

    @property
    def too_large(self) -> bool:
        """It grows with the square of the texts, so `primal` takes over once they outnumber the features."""
        return self.texts > max(_FEW_TEXTS, sum(len(block.seen) for block in self.blocks))

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.new_matrix()

    def new_matrix(self) -> np.ndarray:
        """For the caller to overwrite."""
        total = self.blocks[0].gram.copy()
        for block in self.blocks[1:]:
            total += block.gram
        return total

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """From [..., training texts] to those texts' logits, less the intercept."""
        return project(coefficients, self._matrix)

    def predict(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same by way of the features' weights, and the same for the other texts."""
        weighted = [(project(coefficients, block.seen), block) for block in self.blocks]
        seen = reduce(np.add, (project(weights, block.seen.T) for weights, block in weighted))
        return seen, reduce(np.add, (project(weights, block.held.T) for weights, block in weighted))


class Ridge:
    """Newton's step for a loss whose `curvature` [training texts] is taken as known."""

    def __init__(self, kernel: Kernel, curvature: np.ndarray) -> None:
        self._curvature, self._system = curvature, LinearSystem(kernel.new_matrix(), PENALTY / curvature)

    def step(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The changes of the coefficients [rows, texts] and of the unpenalised intercept [rows, 1]."""
        response = residual / -self._curvature
        intercept = (response @ self._shares)[:, None]
        return self.solve(response - intercept), intercept

    def solve(self, response: np.ndarray) -> np.ndarray:
        """The coefficients of a weighted ridge regression on each row, with no intercept."""
        return self._system.solve(response)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each text's say in the intercept."""
        level = self.solve(np.ones_like(self._curvature)[None])[0]
        return level / level.sum()


class LinearSystem:
    """A Gram matrix with a ridge, factorised in place. The inverse pays only for many rows."""

    def __init__(self, gram: np.ndarray, ridge: np.ndarray | float) -> None:
        gram.flat[:: len(gram) + 1] += ridge
        self._factor, _ = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self._substitute = blas.get_blas_funcs("trsv", dtype=gram.dtype)

    @cached_property
    def inverse(self) -> np.ndarray:
        half, _ = lapack.get_lapack_funcs("potri", dtype=self._factor.dtype)(self._factor, lower=True)
        return np.tril(half) + np.tril(half, -1).T

    def solve(self, rows: np.ndarray) -> np.ndarray:
        if not rows.size:
            return rows
        if len(rows) > _FEW_ROWS:
            return rows @ self.inverse
        solved = rows.copy()
        for row in solved:
            half = self._substitute(self._factor, row, lower=True)
            row[:] = self._substitute(self._factor, half, lower=True, trans=1)
        return solved


def project(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows` [..., columns] against each row of `matrix`."""
    count = math.prod(rows.shape[:-1])
    if count <= _FEW_ROWS:  # a matrix product would first copy the matrix, which takes longer
        return (matrix @ rows[..., None])[..., 0]
    return (rows.reshape(count, rows.shape[-1]) @ matrix.T).reshape(*rows.shape[:-1], len(matrix))
