"""The paper's recipe: its four feature families, and the ablations over them."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from unlearnscope.audit.features.feature_set import Feature, FeatureSet
from unlearnscope.audit.features.heads import HEAD_FEATURES, HeadFeatures
from unlearnscope.audit.traces.trace import LAYER_FEATURES, LOGIT_FEATURES, TRANSITION_FEATURES, Trace
from unlearnscope.errors import UserError
from unlearnscope.study.settings import FAMILIES, Family

K_SWEEP = (1, 3, 5, 7, 9, 11)


def malto(
    trace: Trace, k: int = 5, families: Sequence[Family] = FAMILIES, layers: tuple[int, int] | None = None
) -> FeatureSet:
    """34 features a layer and 6 more. `layers` is the first and the last to use, counted from 0."""
    count = trace.layer.shape[1]
    first, last = layers or (0, count - 1)
    if not (families and set(families) <= set(FAMILIES) and k >= 1 and 0 <= first <= last < count):
        raise UserError(
            f"Choose one or more of the families {', '.join(FAMILIES)}, a k of 1 or more, "
            f"and layers between 0 and {count - 1}."
        )
    span = slice(first, last + 1)

    def named(family: str, features: Sequence[str]) -> list[Feature]:
        return [Feature(family, layer, name) for layer in range(first, last + 1) for name in features]

    columns: list[np.ndarray] = [np.zeros((len(trace), 0), dtype=np.float32)]
    names: list[Feature] = []
    for family, values, features in (
        ("layer", trace.layer, LAYER_FEATURES),
        ("transition", trace.transition, TRANSITION_FEATURES),
    ):
        if family in families:
            columns.append(values[:, span].reshape(len(trace), -1))
            names += named(family, features)
    if "logit" in families:
        columns.append(trace.logit)
        names += [Feature("logit", None, name) for name in LOGIT_FEATURES]
    heads = None
    if "head" in families and has_family(trace, "head"):
        heads = HeadFeatures(
            trace.importance[:, span], trace.head_entropy[:, span], trace.head_focus[:, span], k
        )
        names += named("head", HEAD_FEATURES)
    return FeatureSet(np.ascontiguousarray(np.hstack(columns).T), tuple(names), heads)


def has_family(trace: Trace, family: Family) -> bool:
    """Whether the model has the parts that it is measured on."""
    return family == "logit" or bool((trace.has_states if family == "transition" else trace.has_heads).any())


def family_ablations() -> list[tuple[str, str, tuple[Family, ...]]]:
    """(group, label, families): all four, each left out, each alone, and each pair."""
    return [
        ("all", "all families", FAMILIES),
        *(("left out", f"without {out}", tuple(f for f in FAMILIES if f != out)) for out in FAMILIES),
        *(("alone", f"{family} alone", (family,)) for family in FAMILIES),
        *(("pair", " + ".join(pair), pair) for pair in combinations(FAMILIES, 2)),
    ]


def k_sweep(heads: int) -> list[int]:
    return sorted({min(k, heads) for k in K_SWEEP if heads})
