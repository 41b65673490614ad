"""The control that uses no model: can the roles be told apart by their text alone?"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from unlearnscope.audit.features.feature_set import Feature, FeatureSet

# Of the words, and again of the letter runs. With fewer features than texts, a fit's cost is linear.
_BUCKETS, _FEWER_BUCKETS, _MANY_TEXTS = 2048, 512, 1500


def text_alone(texts: Sequence[str], pooled: bool) -> FeatureSet:
    """Words, letter runs and length. Hashing needs no fitting, so nothing is learnt from held-out texts."""
    buckets = _FEWER_BUCKETS if len(texts) > _MANY_TEXTS else _BUCKETS
    words = HashingVectorizer(n_features=buckets, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    letters = HashingVectorizer(n_features=buckets, ngram_range=(2, 4), analyzer="char_wb", lowercase=False)
    lengths = np.log1p([[len(text), len(text.split())] for text in texts])
    counts = [kind.transform(texts).astype(np.float32).toarray() for kind in (words, letters)]
    features = np.hstack([lengths, *counts], dtype=np.float32).T
    weights = np.r_[np.ones(2), np.full(2 * buckets, 0.1)]
    names = tuple(Feature("text", None, str(index)) for index in range(len(features)))
    return FeatureSet(features, names, min_variance=1e-9, weights=weights, pooled=pooled)
