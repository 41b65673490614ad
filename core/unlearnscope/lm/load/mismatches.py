"""Turn transformers' report of a loading into the cause and the cure."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.lm.load.tensors import Weights, find_weight, some

_ADAPTER_PARTS = re.compile(r"\.(lora_\w+|ia3_l|base_layer|modules_to_save)(\.|$)")
_LAYER = re.compile(r"(?:^|\.)(?:layers|h)\.(\d+)\.")
_RIGHT_CONFIG = "Put the config.json that was saved with these weights beside them."


def refuse_unmerged(names: Collection[str], folder: Path) -> None:
    if parts := [name for name in names if _ADAPTER_PARTS.search(name)]:
        raise UserError(
            f"{folder} holds the layers of an unmerged LoRA or other adapter among its weights "
            f"({some(parts)}), and they do not tell its scale. Load them into the peft model that they came "
            "from, and save that with save_pretrained, before or after merge_and_unload()."
        )


def refuse_mismatches(report: Mapping[str, Any], weights: Weights, network: Any, folder: Path) -> None:
    """`weights` are those in the files."""
    config = network.config.get_text_config()
    missing, unexpected = report["missing_keys"], report["unexpected_keys"]
    if report["mismatched_keys"]:
        shapes = [  # transformers 4 reports only the names
            (
                mismatch,
                getattr(find_weight(weights, mismatch), "shape", ()),
                network.state_dict()[mismatch].shape,
            )
            if isinstance(mismatch, str)
            else mismatch
            for mismatch in sorted(report["mismatched_keys"])
        ]
        raise UserError(_wrong_shapes(shapes, config, folder))
    if not missing and not unexpected:
        return
    layers = {int(match[1]) for name in weights if (match := _LAYER.search(name))}
    stated = getattr(config, "num_hidden_layers", None)
    if layers and layers == set(range(len(layers))) and len(layers) != stated:
        raise UserError(
            f"The weights in {folder} have {len(layers)} layers, but its config.json says {stated}. "
            f"{_RIGHT_CONFIG}"
        )
    if missing and unexpected:
        raise UserError(
            f"The model in {folder} lacks {some(missing)}, which would be left random, and holds "
            f"{some(unexpected)}, for which a causal {config.model_type} model has no place. Give a causal "
            "language model, with the config.json that was saved with it."
        )
    if missing:
        only_head = all(name.startswith(("lm_head.", "embed_out.")) for name in missing)
        raise UserError(
            f"The model in {folder} lacks {some(missing)}, which would be left random. Give a whole causal "
            "language model."
            + (" If its head is its embeddings, set tie_word_embeddings in config.json." if only_head else "")
        )
    raise UserError(
        f"The model in {folder} holds {some(unexpected)}, for which a causal {config.model_type} model has "
        f"no place. {_RIGHT_CONFIG} If they have no part in the model's answers, save it without them."
    )


def _wrong_shapes(mismatched: list[tuple[str, Any, Any]], config: Any, folder: Path) -> str:
    name, stored, needed = mismatched[0]
    fault = f"In {folder}, {name} has the shape {list(stored)}, but config.json calls for {list(needed)}."
    if any(len(stored) < len(needed) for _, stored, needed in mismatched):
        return f"{fault} It is one of FSDP's flat shards, never gathered. Save again with FULL_STATE_DICT."
    if all(needed[0] == config.vocab_size and stored[1:] == needed[1:] for _, stored, needed in mismatched):
        return f"{fault} If tokens were added or removed in training, set vocab_size to {stored[0]} there."
    return f"{fault} {_RIGHT_CONFIG}"
