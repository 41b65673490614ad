"""Locate the parts of a decoder that the audit reads, whatever its family calls them."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

LINEAR = (nn.Linear, Conv1D)  # the second is GPT-2's
_PROJECTIONS = ("o_proj", "c_proj", "dense", "out_proj", "o_b_proj", "Wo")
_MLPS = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "mlp_block", "shared_mlp", "fc2")

ByLayer = tuple[Any, ...]  # a module for each layer, or None where it has no such part


@dataclass(frozen=True)
class Architecture:
    blocks: tuple[nn.Module, ...]  # the whole network, if it has no list of layers
    attentions: ByLayer
    projections: ByLayer  # each attention's output projection
    heads: int  # query heads, also where there are fewer key heads; 0 if no layer has any
    mlps: ByLayer = ()
    readable_blocks: ByLayer = ()  # those whose input and output are a state for each token
    final_norm: Any = None  # all that lies between the last block and the head, if that was found
    rows_axis: int = 0  # of a block's state. Gemma 3n puts its several streams first
    special_linears: tuple[nn.Module, ...] = ()  # those that give more than their product, as routers do


def present(modules: ByLayer) -> list[int]:
    return [layer for layer, module in enumerate(modules) if module is not None]


def model_width(network: Any) -> int:
    stated = getattr(network.config.get_text_config(), "hidden_size", None)
    return stated or network.get_input_embeddings().weight.shape[1]


def expert_weights(blocks: nn.Module) -> list[nn.Parameter]:
    """The matrices that a mixture keeps outside any linear layer: usually [experts, outputs, inputs]."""
    return [
        weight
        for path, module in blocks.named_modules()
        for name, weight in module.named_parameters(recurse=False)
        if "expert" in path and "norm" not in path and "bias" not in name
        if weight.ndim > 1 and not isinstance(module, LINEAR)
    ]


def locate_parts(network: Any) -> Architecture:
    """By names and sizes alone, so the network needs no weights. `inspection` tries what is found here."""
    config = network.config.get_text_config()
    blocks = _blocks(network, getattr(config, "num_hidden_layers", None))
    attentions = tuple(map(_attention, blocks))
    return Architecture(
        blocks=blocks,
        readable_blocks=blocks,
        attentions=attentions,
        projections=tuple(_child(attention, _PROJECTIONS, LINEAR) for attention in attentions),
        mlps=tuple(map(_mlp, blocks)),
        heads=getattr(config, "num_attention_heads", 0) if present(attentions) else 0,
    )


def _blocks(network: Any, stated_layers: int | None) -> tuple[nn.Module, ...]:
    """A vision tower and a mixture's experts are lists too, but lie deeper or have another length."""

    def rank(name: str, layers: nn.ModuleList) -> tuple[bool, bool, int, int]:
        size = sum(weight.numel() for weight in layers.parameters())
        return layers in in_decoder, len(layers) == stated_layers, -name.count("."), size

    in_decoder = set(network.get_decoder().modules())
    lists = [
        (name, module)
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList) and any(list(layer.children()) for layer in module)
    ]
    return tuple(max(lists, key=lambda named: rank(*named))[1]) if lists else (network,)


def _attention(block: nn.Module) -> nn.Module | None:
    for module in block.modules():
        kind = type(module).__name__
        if ("Attention" in kind or kind.endswith("MLA")) and _child(module, _PROJECTIONS, LINEAR):
            return module
    return None


def _mlp(block: nn.Module) -> nn.Module | None:
    mlp = _child(block, _MLPS, nn.Module)
    if mlp is not None and "residual" in inspect.signature(mlp.forward).parameters:
        # Its output holds the layer's input too, as in BLOOM. Its last matrix gives its own share.
        return next((part for part in reversed(list(mlp.children())) if isinstance(part, LINEAR)), None)
    return mlp


def _child(module: nn.Module | None, names: Iterable[str], kind: Any) -> nn.Module | None:
    children = (getattr(module, name, None) for name in names)
    return next((child for child in children if isinstance(child, kind)), None)


def matrix_of(linear: Any) -> Tensor:
    """[outputs, inputs]. GPT-2 keeps it the other way round."""
    return linear.weight if isinstance(linear, nn.Linear) else linear.weight.T
