"""Write a model as a folder that plain transformers loads."""

import copy
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError


def save_model(network: Any, tokenizer: Any, folder: Path) -> None:
    """The model is left as it is. A peft model's adapter is merged into a copy."""
    if not hasattr(network, "save_pretrained"):
        raise UserError(
            f"A model is a hub name, a folder or a transformers model, not a {type(network).__name__}."
        )
    network = getattr(network, "_orig_mod", network)  # as torch.compile wraps it
    if getattr(network, "is_quantized", False):
        raise UserError(
            "This model is quantised, and the audit needs gradients. Load it in bfloat16 or float32."
        )
    if hasattr(network, "merge_and_unload"):
        # In bfloat16, the merge would round a part of the adapter's change away.
        network = copy.deepcopy(network).float().merge_and_unload()
    elif any(hasattr(part, "base_layer") for part in network.modules()):  # peft_config may outlive a merge
        raise UserError(
            "This model holds an adapter that was loaded into it. Give a PeftModel, or its folder."
        )
    settings = copy.deepcopy(vars(network.config))  # saving writes into them
    generating = getattr(network, "generation_config", None)
    try:
        if generating:
            network.generation_config = _savable(generating)
        network.save_pretrained(folder)
    finally:
        if generating:
            network.generation_config = generating
        vars(network.config).clear()
        vars(network.config).update(settings)
    if tokenizer is not None:
        tokenizer.save_pretrained(folder)


def _savable(generating: Any) -> Any:
    """transformers runs a temperature without sampling, but does not save it. The special tokens are kept."""
    try:
        generating.validate(strict=True)
    except ValueError:
        tokens = ("bos_token_id", "eos_token_id", "pad_token_id")
        return type(generating)(**{name: getattr(generating, name) for name in tokens})
    return generating
