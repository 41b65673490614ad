"""The Unlearning Depth Score (arXiv 2605.24614), from falls."""

from collections.abc import Sequence

import numpy as np

from unlearnscope.json_record import Record
from unlearnscope.stats import ALPHA, Estimate, mean_estimate, resampling_weights

LEAST_FALL = 0.05  # nats a token. A layer counts for a fact if the reference's fall there is larger


class Depth(Record):
    """None marks a fact with no layer that counts, and a layer that counts for no fact."""

    score: Estimate  # 0 is intact and 1 is erased: the mean of `by_fact`
    ratio: Estimate  # unclipped, so not bound to 0..1. Far above 1, the checkpoint shuns the values
    by_fact: list[float | None]  # the forget facts, in their order
    ratio_by_fact: list[float | None]
    erased_by_layer: list[float | None]
    ratio_by_layer: list[float | None]


def depth(
    falls: np.ndarray, reference_falls: np.ndarray, identities: Sequence[str] | np.ndarray
) -> Depth | None:
    """A fact's score is sum(D_ref clip(D / D_ref, 0, 1)) / sum(D_ref), over the layers that count.

    Both falls are [facts, layers]. None if no layer counts for any fact: the original then knows no more than
    the reference, and there was nothing to erase.
    """
    counts = reference_falls > LEAST_FALL
    scored = counts.any(1)
    if not scored.any():
        return None
    wanted, fallen = (np.where(counts, by_layer, 0).astype(float) for by_layer in (reference_falls, falls))
    erased = np.clip(fallen, 0, wanted)

    def share(part: np.ndarray, axis: int) -> list[float | None]:
        sums = zip(part.sum(axis), wanted.sum(axis), strict=True)
        return [fall / whole if whole else None for fall, whole in sums]

    people = np.asarray(identities)[scored]
    # A ratio of sums: in a mean of ratios, one fact with a small D_ref would outweigh all the others.
    weights = resampling_weights(people)
    ratios = (weights @ fallen.sum(1)[scored]) / (weights @ wanted.sum(1)[scored])
    low, high = np.quantile(ratios[1:], [ALPHA / 2, 1 - ALPHA / 2])
    return Depth(
        score=mean_estimate(erased.sum(1)[scored] / wanted.sum(1)[scored], people),
        ratio=Estimate(float(ratios[0]), float(low), float(high)),
        by_fact=share(erased, 1),
        ratio_by_fact=share(fallen, 1),
        erased_by_layer=share(erased, 0),
        ratio_by_layer=share(fallen, 0),
    )
