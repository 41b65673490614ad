"""Rotary positions whose frequencies depend on a text's length, as longrope's do."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.run.activations import replaced


def switch_length(config: Any) -> float:
    """A longer text gets other frequencies, at all of its positions."""
    stated = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    for rope in (stated, *(inner for inner in stated.values() if isinstance(inner, dict))):
        if rope.get("rope_type", rope.get("type")) == "longrope" or "long_mscale" in rope:
            name = "original_max_position_embeddings"
            return rope.get(name) or getattr(config, name, config.max_position_embeddings)
    return math.inf


def by_own_length(network: nn.Module, lengths: Sequence[int]) -> AbstractContextManager[None]:
    """Each padded row gets the frequencies of its own text. transformers gives all those of the longest."""

    def forward(
        usual: Callable[..., Any], states: Tensor, position_ids: Tensor, *more: Any, **named: Any
    ) -> Any:
        def angles(length: int) -> tuple[Tensor, ...]:
            # The last position tells the length, also where the last token is not fed.
            positions = nn.functional.pad(position_ids[:1], (0, 1), value=length).clamp(max=length - 1)
            return usual(states, positions, *more, **named)

        by_length = {length: angles(length) for length in set(lengths)}
        return tuple(torch.cat(rows)[:, :-1] for rows in zip(*map(by_length.get, lengths), strict=True))

    rotaries = (module for module in network.modules() if type(module).__name__.endswith("RotaryEmbedding"))
    return replaced({module: partial(forward, module.forward) for module in rotaries})
