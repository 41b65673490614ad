"""Compute a shared opening once in a padded batch, while each text keeps a gradient of its own."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnscope.lm.run.activations import replaced
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.products import is_bare_linear, linear


class Openings:
    """Tokens with the same past have the same states. Places count along the flattened, padded rows."""

    def __init__(self, texts: Sequence[Ids], device: torch.device, shared: bool = True) -> None:
        """Nothing is `shared` where a token's state depends on its text's length."""
        self.shape = (len(texts), max(map(len, texts)))
        numbers: dict[tuple[int, int], int] = {}
        firsts: list[int] = []
        kinds: list[int] = []
        for row, text in enumerate(texts):
            kind = -1 if shared else -1 - row
            for token in text:
                kind = numbers.setdefault((kind, token), len(numbers))
                if kind == len(firsts):
                    firsts.append(len(kinds))
                kinds.append(kind)
            kinds += [kind] * (self.shape[1] - len(text))  # nothing reads the padding's states
        self.firsts = torch.tensor(firsts, device=device)  # each distinct token's first place
        self.kinds = torch.tensor(kinds, device=device)  # which distinct token each place holds


class _SharedLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: nn.Linear, openings: Openings) -> Tensor:
        context.layer = layer
        distinct = inputs.flatten(0, 1).index_select(0, openings.firsts.to(inputs.device))
        outputs = linear(distinct, layer.weight, layer.bias)
        return functional.embedding(openings.kinds.view(openings.shape).to(inputs.device), outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient, context.layer.weight.to(gradient.dtype).T), None, None


def sharing_openings(blocks: Iterable[nn.Module], openings: Openings) -> AbstractContextManager[None]:
    """For one forward pass over those texts, with frozen weights."""

    def forward(layer: nn.Linear, inputs: Tensor) -> Tensor:
        if inputs.shape[:-1] != openings.shape:  # an expert sees only some of the tokens
            return linear(inputs, layer.weight, layer.bias)
        return _SharedLinear.apply(inputs, layer, openings)

    # On a split model accelerate has put a forward of its own on each layer, which must stay.
    layers = [module for block in blocks for module in block.modules() if is_bare_linear(module)]
    return replaced({layer: partial(forward, layer) for layer in layers if "forward" not in vars(layer)})
