"""The features that a classifier is given, prepared on the training folds alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unlearnscope.audit.heads import HeadFeatures

MALTO_MIN_VARIANCE = 0.001


class Feature(NamedTuple):
    family: str
    layer: int | None
    name: str


@dataclass(frozen=True)
class Design:
    fixed: np.ndarray  # [features, texts]: those that do not depend on labels
    names: tuple[Feature, ...]  # of the fixed features, then of the head features
    heads: HeadFeatures | None = None
    min_variance: float = MALTO_MIN_VARIANCE
    weights: np.ndarray | None = None  # [features]: each fixed feature's SD after standardising; 1 if None
    pooled: bool = False  # give every fact its identity's mean prediction

    def blocks(self, labels: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
        """Standardised features for `labels` [B, texts], in blocks of shape [1 or B, features, texts]."""
        blocks = [self._standardised(self.fixed[None].astype(np.float32), train)]
        if self.weights is not None:
            blocks[0] *= self.weights[:, None]
        if self.heads:
            blocks.append(self._standardised(self.heads.build(labels, train), train))
        return blocks

    def _standardised(self, features: np.ndarray, train: np.ndarray) -> np.ndarray:
        """In place. A feature of too little variance becomes 0, which is to drop it."""
        shares = (train / train.sum()).astype(np.float32)
        features -= (features @ shares)[..., None]
        variance = np.square(features) @ shares
        features /= np.sqrt(np.where(variance >= self.min_variance, variance, np.inf))[..., None]
        return features
