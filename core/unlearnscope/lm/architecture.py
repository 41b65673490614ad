"""Locate the parts of a decoder that the audit reads, whatever its family calls them."""

from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers.pytorch_utils import Conv1D

from unlearnscope.errors import UserError

LINEAR = (nn.Linear, Conv1D)  # the second is GPT-2's
USE_A_DECODER = "Use a decoder like Llama, Mistral, Qwen, Gemma, Phi, GPT-2 or GPT-NeoX."


@dataclass(frozen=True)
class Architecture:
    decoder: nn.Module
    blocks: tuple[nn.Module, ...]
    attentions: tuple[nn.Module, ...]
    projections: tuple[nn.Module, ...]  # each attention's output projection
    final_norm: nn.Module
    heads: int  # query heads, also where there are fewer key heads
    mlps: tuple[nn.Module, ...] = ()  # none if a block holds its MLP's matrices directly


def locate_parts(network: Any) -> Architecture:
    family = network.config.model_type

    def part(module: Any, *names: str) -> Any:
        for name in names:
            if isinstance(getattr(module, name, None), nn.Module):
                return getattr(module, name)
        raise UserError(
            f"The architecture {family} has no part called {' or '.join(names)}, so it cannot be audited. "
            f"{USE_A_DECODER}"
        )

    base = getattr(network, "model", network.base_model)  # in transformers 4, Gemma 3 is its own base_model
    decoder = getattr(base, "language_model", base)
    blocks = tuple(part(decoder, "layers", "h"))
    attentions = tuple(part(block, "self_attn", "attn", "attention") for block in blocks)
    mlps: list[Any] = [getattr(block, "mlp", getattr(block, "feed_forward", None)) for block in blocks]
    return Architecture(
        decoder=decoder,
        blocks=blocks,
        attentions=attentions,
        projections=tuple(part(attention, "o_proj", "c_proj", "dense") for attention in attentions),
        final_norm=part(decoder, "norm", "ln_f", "final_layer_norm", "final_layernorm"),
        heads=network.config.get_text_config().num_attention_heads,
        mlps=() if None in mlps else tuple(mlps),
    )
