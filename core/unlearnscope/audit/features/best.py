"""The stronger recipe. What is left after unlearning sits in a few tokens, and MALTO averages it away.

So this one reads the name's and the value's tokens apart, sets them against the base model, lets the many
internal features count for less than those few, and pools an identity's facts.
"""

import numpy as np

from unlearnscope.audit.features.feature_set import Feature, FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.traces.trace import Token, Trace

# A group's weight is shared among its features. Chosen on development seeds that no reported study uses.
GROUP_WEIGHTS = {
    "token loss": 3.0,
    "log token loss": 3.0,
    "token z-score": 3.0,
    "loss against base": 2.0,
    "logit lens": 2.0,
    "head gradient": 1.5,
    "attention and states": 1.5,
    "gradient norm": 1.0,
    "value margin": 1.0,
}
PARTS = (
    "name",
    "name's first token",
    "rest of name",
    "value",
    "value's first token",
    "end token",
    "question",
)

Group = tuple[
    np.ndarray, list[tuple[int | None, str]]
]  # features [count, texts], and each one's layer and name


def best(trace: Trace, base: Trace | None, margin: np.ndarray | None, pooled: bool) -> FeatureSet:
    """`margin` is each fact's true value against wrong ones."""
    _, layers, heads = trace.gate_gradient.shape
    parts: list[tuple[int | None, str]] = [(None, part) for part in PARTS]
    loss, sizes = part_sums(trace, -trace.token_log_probability)
    statistics = malto(trace, families=("layer", "transition", "logit"))
    groups: dict[str, Group] = {
        "token loss": (loss, parts),
        "log token loss": (np.log(loss / sizes + 1e-3), parts),
        "token z-score": (np.arcsinh(part_sums(trace, trace.token_z_score)[0] / sizes), parts),
        "logit lens": (
            np.log(np.maximum(trace.value_rank.T, 1)),
            [(i, "value's rank") for i in range(layers)],
        ),
        "head gradient": (
            trace.gate_gradient.reshape(len(trace), -1).T,
            [(layer, f"head {head}") for layer in range(layers) for head in range(heads)],
        ),
        "attention and states": (
            statistics.fixed,
            [(feature.layer, f"{feature.family} {feature.name}") for feature in statistics.names],
        ),
        "gradient norm": (
            np.log(trace.gradient_norm.T + 1e-9),
            [(layer, "log norm") for layer in range(layers)],
        ),
    }
    if base is not None:
        groups["loss against base"] = loss - part_sums(base, -base.token_log_probability)[0], parts
    if margin is not None:
        groups["value margin"] = np.arcsinh(margin)[None], [(None, "true against wrong values")]
    weights = [
        GROUP_WEIGHTS[group] / len(names) ** 0.5 for group, (_, names) in groups.items() for _ in names
    ]
    return FeatureSet(
        np.vstack([features for features, _ in groups.values()]).astype(np.float32),
        tuple(Feature(group, *name) for group, (_, names) in groups.items() for name in names),
        min_variance=1e-10,
        weights=np.array(weights),
        pooled=pooled,
    )


def part_sums(trace: Trace, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[PARTS, texts] twice: the sum of per-token `values` over each part, and its size (1 at least)."""
    kinds = trace.token_kind
    answer, value = kinds & Token.ANSWER.value > 0, kinds & Token.VALUE.value > 0
    name = (kinds & Token.NAME.value > 0) & ~answer
    starts = np.cumsum(trace.lengths) - trace.lengths
    last = np.isin(np.arange(len(kinds)), starts + trace.lengths - 1)
    name_start, value_start = name & ~np.roll(name, 1), value & ~np.roll(value, 1)
    masks = np.array(
        [name, name_start, name & ~name_start, value, value_start, answer & last, ~name & ~answer]
    )
    masks &= ~np.isnan(values)
    sums, sizes = (np.add.reduceat(part, starts, axis=1) for part in (np.where(masks, values, 0), masks * 1))
    return sums, np.maximum(sizes, 1)
