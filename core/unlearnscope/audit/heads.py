"""LAHIS: each class's most important heads, and the features measured on them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from unlearnscope.facts import ROLES

_PAIRS = list(combinations(range(3), 2))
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
    return np.argsort(np.argsort(-importance, axis=-1, kind="stable"), axis=-1) < k


@dataclass(frozen=True)
class HeadFeatures:
    """The one family that depends on labels, and so is made afresh for every fold and permutation."""

    importance: np.ndarray  # [texts, L, H]
    entropy: np.ndarray
    focus: np.ndarray
    k: int

    def build(self, labels: np.ndarray, train: np.ndarray) -> np.ndarray:
        """[labelings, L x HEAD_FEATURES, texts], with heads chosen on the `train` texts alone.

        Every text is measured on all three classes' heads: using its own class's would reveal its label.
        """
        chosen = top_heads(class_importance(self.importance[train], labels[:, train]), self.k)
        weights = (chosen / chosen.sum(-1, keepdims=True)).astype(np.float32).swapaxes(1, 2)  # [B, L, 3, H]
        texts, layers, _ = self.importance.shape
        features = np.empty((len(labels), layers, 2, 9, texts), dtype=np.float32)
        for index, measure in enumerate((self.entropy, self.focus)):
            values = np.ascontiguousarray(measure.transpose(1, 2, 0))
            centre = values.mean(1, keepdims=True)  # taken out first, so that float32 can hold the variance
            means = weights @ (values - centre)
            variances = weights @ (values - centre) ** 2 - means**2
            features[:, :, index, :3] = means + centre
            features[:, :, index, 3:6] = np.sqrt(np.maximum(variances, 0))
            for pair, (a, b) in enumerate(_PAIRS):
                features[:, :, index, 6 + pair] = means[:, :, a] - means[:, :, b]
        return features.reshape(len(labels), -1, texts)
