"""What one forward and one backward pass reveal about each text. It holds no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from enum import IntFlag

import numpy as np

LAYER_FEATURES = ("entropy", "concentration", "sparsity", "previous token", "same token", "distance")
TRANSITION_FEATURES = (
    *(f"distance {statistic}" for statistic in ("min", "max", "mean", "SD")),
    *(f"unit distance {statistic}" for statistic in ("mean", "SD")),
    *(f"cosine {statistic}" for statistic in ("mean", "SD", "min", "max")),
)
LOGIT_FEATURES = tuple(
    f"{value} {statistic}"
    for value in ("entropy", "top probability", "top gap")
    for statistic in ("mean", "SD")
)

Head = tuple[int, int]  # layer, head


class Token(IntFlag):
    """What part of the fact a token belongs to."""

    NAME = 1
    ANSWER = 2  # the scored span, with its end token
    VALUE = 4


@dataclass(frozen=True)
class Trace:
    """Arrays over texts (n), layers (L) and heads (H), then over all the texts' tokens end to end (T).

    A layer that has no heads, or whose states cannot be read, holds 0 for them. With no heads at all, H is 0.
    """

    lengths: np.ndarray  # [n]
    gate_gradient: np.ndarray  # [n, L, H], of the text's mean next-token loss
    head_entropy: np.ndarray  # [n, L, H]
    head_focus: np.ndarray  # [n, L, H]
    layer: np.ndarray  # [n, L, LAYER_FEATURES]
    transition: np.ndarray  # [n, L, TRANSITION_FEATURES]
    logit: np.ndarray  # [n, LOGIT_FEATURES]
    gradient_norm: np.ndarray  # [n, L], of that loss for the attention output projection's weights
    value_rank: np.ndarray  # [n, L], of the value's first token under the logit lens; 0 with no answer
    token_kind: np.ndarray  # [T], Token flags
    token_log_probability: np.ndarray  # [T]; NaN for a text's first token, which nothing predicts
    token_z_score: np.ndarray  # [T], the same, standardised under that position's distribution
    last_attention: np.ndarray  # [T, L, H] in 255ths: where the last token looks. Question view only

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def importance(self) -> np.ndarray:
        """[n, L, H]: LAHIS importance is the mean of this over a class."""
        return np.maximum(-self.gate_gradient, 0)

    @property
    def has_heads(self) -> np.ndarray:
        """[L]"""
        return np.asarray(self.head_focus.any((0, 2)))

    @property
    def heads(self) -> list[Head]:
        """Each head that the model has."""
        layers, per_layer = self.has_heads.nonzero()[0].tolist(), self.gate_gradient.shape[2]
        return [(layer, head) for layer in layers for head in range(per_layer)]

    @property
    def has_states(self) -> np.ndarray:
        """[L]"""
        return np.asarray(self.transition.any((0, 2)))

    def by_text(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut a per-token array into texts."""
        return np.split(values, np.cumsum(self.lengths)[:-1])

    def scored(self, values: np.ndarray) -> list[np.ndarray]:
        """Of a per-token array: each text's answer, or all but its first token if it has no answer."""
        answers = self.by_text(self.token_kind & Token.ANSWER.value > 0)
        rows = zip(self.by_text(values), answers, strict=True)
        return [row[answer] if answer.any() else row[1:] for row, answer in rows]

    def loss_score(self) -> np.ndarray:
        """[n]: minus the loss per scored token."""
        return np.array([row.mean() for row in self.scored(self.token_log_probability)], dtype=float)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Trace":
        spans = self.by_text(np.arange(self.lengths.sum()))
        tokens = np.concatenate([spans[row] for row in rows])
        return Trace(
            **{
                name: values[tokens if name.startswith(("token_", "last_")) else np.asarray(rows)]
                for name, values in self.arrays().items()
            }
        )

    def arrays(self) -> Mapping[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def join(traces: Sequence["Trace"]) -> "Trace":
        return Trace(*(np.concatenate([getattr(t, field.name) for t in traces]) for field in fields(Trace)))
