"""What restoring the original's heads and MLPs brings back. A layer's parts are its heads, then its MLP."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import reduce
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy  # scipy.stats is slow to import, and loads on first use

from unlearnscope.audit.features.heads import top_heads
from unlearnscope.json_record import Record
from unlearnscope.stats import Estimate, mean_estimate

Arm = Literal["chosen", "random", "unseen"]
ARMS: tuple[Arm, ...] = ("chosen", "random", "unseen")
"""Forget facts with the chosen parts restored; with as many random parts; unseen facts with the chosen."""

CAUSAL_HEADS = 20  # how many are held against LAHIS's


class Component(NamedTuple):
    layer: int
    head: int | None  # None is the layer's MLP


@dataclass(frozen=True)
class _Arrays:
    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The reverse of `arrays`. Others may lie among them."""
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})


class RestoredRecall(Record):
    size: int  # parts restored
    recall: Estimate
    log_probability: float  # the mean over facts, in nats a token


@dataclass(frozen=True)
class Restoration(_Arrays):
    """A trial is a fact in an arm. Arms follow one another, each with its facts in the order given."""

    sizes: np.ndarray  # [sizes]: how many parts are restored, from 0 up
    arm: np.ndarray  # [trials], a place in ARMS
    identity: np.ndarray  # [trials], numbered
    log_probability: np.ndarray  # [trials, sizes], the mean over the value's tokens
    recalled: np.ndarray  # [trials, sizes]: given the true tokens before, each of them is the most likely

    def curve(self, arm: Arm) -> list[RestoredRecall]:
        """Empty if the arm has no facts."""
        rows = self.arm == ARMS.index(arm)
        return [
            RestoredRecall(
                size=size,
                recall=mean_estimate(recalled, self.identity[rows]),
                log_probability=log_probability.mean(),
            )
            for size, recalled, log_probability in zip(
                self.sizes, self.recalled[rows].T, self.log_probability[rows].T, strict=True
            )
            if rows.any()
        ]


class ConfirmedPart(Record):
    """What restoring it adds to the value's log-probability, in nats a token."""

    layer: int
    head: int | None  # None is the layer's MLP
    estimated: float  # by attribution
    measured: float  # by patching


@dataclass(frozen=True)
class Agreement:
    """Of attribution with patching, over the confirmed parts. None where either side does not vary."""

    correlation: float | None  # Pearson's
    rank_correlation: float | None  # Spearman's
    same_sign: float  # the share of parts


@dataclass(frozen=True)
class CausalMap(_Arrays):
    """A gain is the rise of a value's mean log-probability when one part is restored, in nats a token."""

    attribution: np.ndarray  # [forget facts, layers, heads + 1]: each gain to first order; NaN for no part
    patched_parts: np.ndarray  # [confirmed], places in the flattened [layers, heads + 1]
    patched_gain: np.ndarray  # [forget facts, confirmed]

    @property
    def gains(self) -> np.ndarray:
        """[layers, heads + 1]: the map."""
        return self.attribution.mean(0)

    def confirmed(self) -> list[ConfirmedPart]:
        """The largest measured gain first."""
        (estimated, measured), width = self._both_gains(), self.attribution.shape[2]
        layers, columns = np.divmod(self.patched_parts, width)
        return [
            ConfirmedPart(
                layer=int(layers[at]),
                head=None if columns[at] == width - 1 else int(columns[at]),
                estimated=estimated[at],
                measured=measured[at],
            )
            for at in best_first(measured)
        ]

    def agreement(self) -> Agreement:
        estimated, measured = self._both_gains()
        return Agreement(
            _correlation(estimated, measured),
            _rank_correlation(estimated, measured),
            float((np.sign(estimated) == np.sign(measured)).mean()),
        )

    def _both_gains(self) -> tuple[np.ndarray, np.ndarray]:
        return self.gains.ravel()[self.patched_parts], self.patched_gain.mean(0)


@dataclass(frozen=True)
class Overlap:
    causal: int  # the heads with the largest gains
    shared: int  # those of them that LAHIS chose
    expected: float  # by chance: had it chosen as many in each layer at random
    p_value: float  # of sharing as many or more by that chance
    rank_correlation: float | None  # of importance with gain, over all heads


def lahis_overlap(gains: np.ndarray, importance: np.ndarray, k: int) -> Overlap:
    """Are LAHIS's `k` heads a layer, by `importance` [layers, heads], the causal ones of `CausalMap.gains`?

    Only a head with a gain above 0 is causal, and a quarter of all heads at most.
    """
    has_heads = np.isfinite(gains[:, 0])
    of_heads, importance, heads = gains[has_heads, :-1], importance[has_heads], importance.shape[1]
    best = np.zeros(of_heads.shape, dtype=bool)
    best.flat[best_first(of_heads.ravel())[: min(CAUSAL_HEADS, max(best.size // 4, 1))]] = True
    best &= of_heads > 0
    k, shared = min(k, heads), int((best & top_heads(importance, k)).sum())
    # The count that a layer shares by chance is hypergeometric, and the layers' counts add up.
    chances = reduce(np.convolve, (scipy.stats.hypergeom.pmf(range(n + 1), heads, n, k) for n in best.sum(1)))
    return Overlap(
        causal=int(best.sum()),
        shared=shared,
        expected=float(best.sum() * k / heads),
        p_value=min(float(chances[shared:].sum()), 1.0),
        rank_correlation=_rank_correlation(importance.ravel(), of_heads.ravel()),
    )


def best_first(gains: np.ndarray) -> np.ndarray:
    return np.argsort(-gains, axis=-1, kind="stable")


def held_out_ranks(attribution: np.ndarray, identities: np.ndarray) -> np.ndarray:
    """[facts, parts]: each part's rank from 0, by the facts of the other identities alone.

    With one identity it goes by the other facts, and with one fact by that fact.
    """
    gains = attribution.reshape(len(attribution), -1).astype(float)
    groups = identities if len(np.unique(identities)) > 1 else np.arange(len(gains))
    by_group = np.zeros((groups.max() + 1, gains.shape[1]))
    np.add.at(by_group, groups, gains)
    return best_first(by_group.sum(0) - by_group[groups] * (len(gains) > 1)).argsort(-1)


def _correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else None


def _rank_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    return _correlation(scipy.stats.rankdata(first), scipy.stats.rankdata(second))
