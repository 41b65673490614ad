"""LAHIS: each class's most important heads, and the features measured on them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from unlearnscope.facts import ROLES

_PAIRS = list(combinations(range(3), 2))
_BITS = 32
HEAD_FEATURES = tuple(
    f"{measure} {what}"
    for measure in ("entropy", "focus")
    for what in (
        *(f"{statistic}, {role} heads" for statistic in ("mean", "SD") for role in ROLES),
        *(f"{ROLES[a]} minus {ROLES[b]} heads" for a, b in _PAIRS),
    )
)


def class_importance(importance: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[..., 3, L, H]: the class means of `importance` [texts, L, H], for `labels` [..., texts]."""
    members = (labels[..., None, :] == np.arange(3)[:, None]).astype(importance.dtype)
    return np.tensordot(members / np.maximum(members.sum(-1, keepdims=True), 1), importance, axes=1)


def top_heads(importance: np.ndarray, k: int) -> np.ndarray:
    """A mask of the k most important heads along the last axis; all of them if there are fewer."""
    chosen = np.zeros(importance.shape, dtype=bool)
    np.put_along_axis(chosen, np.argsort(-importance, axis=-1, kind="stable")[..., :k], True, axis=-1)
    return chosen


@dataclass(frozen=True)
class HeadFeatures:
    """The one family that depends on labels, and so is made afresh for every fold and permutation."""

    importance: np.ndarray  # [texts, L, H]
    entropy: np.ndarray
    focus: np.ndarray
    k: int

    def distinct(self, labels: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features [distinct, texts], and each labeling's places [labelings, L x HEAD_FEATURES] among them.

        Heads are chosen on the `train` texts alone. Every text is measured on all three classes' heads: using
        its own class's would reveal its label.

        A feature depends on the labels only through a set of heads, and labelings often choose the same sets.
        """
        chosen = top_heads(class_importance(self.importance[train], labels[:, train]), self.k)
        sets, layer_starts, set_of = _distinct_sets(chosen.swapaxes(1, 2))
        weights = sets / sets.sum(-1, keepdims=True, dtype=np.float32)
        first, second = (set_of[..., list(side)] for side in zip(*_PAIRS, strict=True))
        pairs, pair_of = np.unique(first * len(sets) + second, return_inverse=True)
        pair_of = pair_of.reshape(first.shape)  # flat before numpy 2

        texts = len(self.importance)
        features = np.empty((2 * len(sets) + len(pairs), 2 * texts), dtype=np.float32)  # entropy, then focus
        means, spreads, differences = np.split(features, [len(sets), 2 * len(sets)])
        centres, values, squares = self._moments
        for layer, span in enumerate(map(slice, layer_starts[:-1], layer_starts[1:])):
            offsets = weights[span] @ values[layer]
            np.subtract(weights[span] @ squares[layer], offsets**2, out=spreads[span])
            np.add(offsets, centres[layer], out=means[span])
        np.sqrt(np.maximum(spreads, 0, out=spreads), out=spreads)
        np.subtract(means[pairs // len(sets)], means[pairs % len(sets)], out=differences)

        rows = np.concatenate([set_of, len(sets) + set_of, 2 * len(sets) + pair_of], axis=-1)
        places = 2 * rows[:, :, None] + np.arange(2)[:, None]
        return features.reshape(-1, texts), places.reshape(len(labels), -1)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A layer's mean [L, 2 x texts] is taken out first, so that float32 can hold the variance."""
        values = np.concatenate([self.entropy, self.focus], dtype=np.float32).transpose(1, 2, 0).copy()
        centres = values.mean(1)
        values -= centres[:, None]
        return centres, values, values**2


def _distinct_sets(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of masks [B, L, 3, H]: each layer's distinct ones, where a layer's start, and each mask's number."""
    _, layers, _, heads = chosen.shape
    layer_of = np.broadcast_to(np.arange(layers)[:, None], chosen.shape[:-1]).ravel()
    masks, numbers = chosen.reshape(-1, heads), layer_of
    for start in range(0, heads, _BITS):  # integers sort far faster than rows
        part = masks[:, start : start + _BITS]
        _, numbers = np.unique(numbers << _BITS | part @ (1 << np.arange(part.shape[1])), return_inverse=True)
    example = np.empty(numbers.max() + 1, dtype=int)
    example[numbers] = np.arange(len(numbers))
    starts = np.searchsorted(layer_of[example], np.arange(layers + 1))
    return masks[example], starts, numbers.reshape(chosen.shape[:-1])
