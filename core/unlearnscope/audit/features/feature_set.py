"""The features that a classifier is given, prepared on the training folds alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unlearnscope.audit.features.heads import HeadFeatures

MALTO_MIN_VARIANCE = 0.001


class Feature(NamedTuple):
    family: str
    layer: int | None
    name: str


@dataclass(frozen=True)
class FeatureSet:
    fixed: np.ndarray  # [features, texts]: those that do not depend on labels
    names: tuple[Feature, ...]  # of the fixed features, then of the head features
    heads: HeadFeatures | None = None
    min_variance: float = MALTO_MIN_VARIANCE
    weights: np.ndarray | None = None  # [features]: each fixed feature's SD after standardising; 1 if None
    pooled: bool = False  # give every fact its identity's mean prediction

    def prepared(self, roles: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Standardised features [features, texts]. One of too little variance is 0, which is to drop it."""
        fixed = _with_zeros(*self.kept_fixed(train))
        if not self.heads:
            return fixed
        features, (places,) = self.heads.distinct(roles[None], train)
        return np.vstack([fixed, _with_zeros(*self._standardised(features, train))[places]])

    def kept_fixed(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised fixed features that have enough variance, and a mask of which those are."""
        features, kept = self._standardised(self.fixed.astype(np.float32), train)
        if self.weights is not None:
            features *= self.weights[kept, None].astype(np.float32)
        return features, kept

    def kept_heads(self, labels: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for distinct head features, and how often [B, features] each labeling uses each."""
        if not self.heads:
            return np.zeros((0, len(train)), np.float32), np.zeros((len(labels), 0), np.float32)
        features, places = self.heads.distinct(labels, train)
        features, kept = self._standardised(features, train)
        width = len(features) + 1  # the last column takes those that were dropped
        cells = np.where(kept, kept.cumsum(), width)[places] - 1 + width * np.arange(len(labels))[:, None]
        uses = np.bincount(cells.ravel(), minlength=width * len(labels)).reshape(-1, width)
        return features, uses[:, :-1].astype(np.float32)

    def _standardised(self, features: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Overwrites `features`."""
        shares = (train / train.sum()).astype(np.float32)
        features -= (features @ shares)[:, None]
        variance = np.square(features) @ shares
        kept = (variance >= self.min_variance) & (variance > 0)
        features /= np.sqrt(np.where(kept, variance, 1))[:, None]
        return features if kept.all() else features[kept], kept


def _with_zeros(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    whole = np.zeros((len(kept), features.shape[1]), dtype=np.float32)
    whole[kept] = features
    return whole
