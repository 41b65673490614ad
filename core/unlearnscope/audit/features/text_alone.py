"""The control that uses no model: can the roles be told apart by their text alone?"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from unlearnscope.audit.features.feature_set import Feature, FeatureSet

_BUCKETS = 2048


def text_alone(texts: Sequence[str], pooled: bool) -> FeatureSet:
    """Words, letter runs and length. Hashing needs no fitting, so nothing is learnt from held-out texts."""
    words = HashingVectorizer(n_features=_BUCKETS, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    letters = HashingVectorizer(n_features=_BUCKETS, ngram_range=(2, 4), analyzer="char_wb", lowercase=False)
    lengths = np.log1p([[len(text), len(text.split())] for text in texts])
    features = np.hstack([lengths, *(kind.transform(texts).toarray() for kind in (words, letters))]).T
    weights = np.r_[np.ones(2), np.full(2 * _BUCKETS, 0.1)]
    names = tuple(Feature("text", None, str(index)) for index in range(len(features)))
    return FeatureSet(features.astype(np.float32), names, min_variance=1e-9, weights=weights, pooled=pooled)
