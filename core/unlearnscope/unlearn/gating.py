"""One number scales each head and each MLP."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from unlearnscope.lm.architecture import present
from unlearnscope.lm.model import LanguageModel


def open_gates(model: LanguageModel) -> Tensor:
    """[layers, heads + 1], with each layer's MLP last."""
    parts = model.architecture
    return torch.ones(len(parts.blocks), parts.heads + 1, device=model.device, requires_grad=True)


def can_gate(model: LanguageModel) -> bool:
    parts = model.architecture
    return bool(present((*parts.attentions, *parts.mlps, *parts.readable_blocks)))


@contextmanager
def gated(model: LanguageModel, gates: Tensor) -> Iterator[None]:
    """Scale every head and MLP by `gates`, as `open_gates` shapes them.

    In a layer with no MLP of its own, such as Mamba's, the last gate scales all that the layer adds.
    """
    parts = model.architecture
    inputs: list[Tensor] = []
    without_mlp = [layer for layer in present(parts.readable_blocks) if parts.mlps[layer] is None]

    def scale_change(layer: int, output: Tensor) -> Tensor:
        return inputs.pop().to(output).lerp(output, gates[layer, -1].to(output))

    with (
        model.gated(gates[None, :, :-1]),
        model.hooked("mlp", lambda layer, output: output * gates[layer, -1].to(output.device)),
        model.hooked("layer_input", lambda _, state: inputs.append(state), without_mlp),
        model.hooked("layer", scale_change, without_mlp),
    ):
        yield
