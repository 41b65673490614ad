"""Read a folder's tensors, under the names that a plain save would have given them.

Notes name no folder: they are kept with results, which go by content and travel to other machines.
"""

import pickle
import re
import zipfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.lm.folders import QUANTISED_CURE, WeightSet, readable_sets

Weights = dict[str, Tensor]

# What torch.compile, FSDP, activation checkpointing and Lightning put anywhere in a name.
_WRAPPERS = re.compile(
    r"(?<![^.])(_orig_mod|_(fsdp|checkpoint|offload)_wrapped_module|_fpw_module|_forward_module)\."
)
_OUTER_WRAPPERS = re.compile(r"^(module\.|base_model\.model\.|pretrained_model\.)+")  # DDP, peft and TRL
_NO_PART_IN_LOGITS = re.compile(
    r"(^|\.)(v_head|value_head)\."
    r"|(^|\.)(rotary_emb\.(inv_freq|cos_cached|sin_cached)|(attn|attention)\.(masked_)?bias|position_ids)$"
)
_QUANTISED = {
    "bitsandbytes": r"\.(absmax|quant_map|SCB)$",
    "GPTQ or AWQ": r"\.(qweight|qzeros)$",
    "FP8 or compressed-tensors": r"\.weight_(scale|scale_inv|packed)$",
}
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model", "module")  # of a training loop's own save


def read_weights(folder: Path, adapter: bool = False) -> tuple[Weights, list[str]]:
    """With notes. Where several saves have left files, they must hold the same weights."""
    (chosen, *others), _ = readable_sets(folder, str(folder), adapter)
    stored = _read_set(chosen)
    weights = renamed(stored, _unwrapped, folder)
    for other in others:
        theirs = renamed(copy := _read_set(other), _unwrapped, folder)
        if difference := _first_difference(weights, theirs, whole=not other.fault):
            raise UserError(
                f"{folder} holds two sets of weights that differ (in {difference}): {chosen}, and {other}. "
                "One is left from another save. Delete or move the stale one."
            )
        if not other.fault and _number_size(theirs) > _number_size(weights):
            chosen, stored, weights = other, copy, theirs
    _refuse_unusable(weights, folder)
    # peft's own prefix is how an adapter is always saved.
    names = (name.removeprefix("base_model.model.") if adapter else name for name in stored)
    wrapped = [name for name in names if name != _unwrapped(name)]
    return weights, [_renaming_note(wrapped[0], _unwrapped(wrapped[0]))] if wrapped else []


def renamed(weights: Weights, rename: Callable[[str], str], folder: Path) -> Weights:
    result: Weights = {}
    for name, tensor in weights.items():
        if (kept := result.setdefault(rename(name), tensor)) is not tensor and not _same(kept, tensor):
            raise UserError(
                f"{folder} holds two different weights for {rename(name)}, one of them named {name}. "
                "Save the one model that you mean, with save_pretrained."
            )
    return result


def without_prefix(weights: Weights, prefix: str, folder: Path) -> tuple[Weights, list[str]]:
    if not prefix:
        return weights, []
    example = next(name for name in weights if name.startswith(prefix))
    note = _renaming_note(example, example.removeprefix(prefix))
    return renamed(weights, lambda name: name.removeprefix(prefix), folder), [note]


def _renaming_note(stored: str, read: str) -> str:
    return f"The weights were saved from inside a wrapper, and are renamed: {stored} is {read}."


def without_extras(weights: Weights, expected: Collection[str]) -> tuple[Weights, list[str]]:
    """Value heads, and the masks and tables that some releases of transformers save with the weights."""
    extras = {name for name in weights if _NO_PART_IN_LOGITS.search(name) and name not in expected}
    if not extras:
        return weights, []
    note = f"Left out, as a value head or old buffers with no part in the logits: {some(extras)}."
    return {name: tensor for name, tensor in weights.items() if name not in extras}, [note]


def find_weight(weights: Weights, name: str) -> Tensor | None:
    """A save of the decoder alone, such as GPT-2's, lacks the first part of each name."""
    return weights.get(name, weights.get(name.partition(".")[2]))


def some(names: Collection[str]) -> str:
    return f"the weight {min(names)}" if len(names) == 1 else f"{len(names)} weights, such as {min(names)}"


def _unwrapped(name: str) -> str:
    return _OUTER_WRAPPERS.sub("", _WRAPPERS.sub("", name))


def _read_set(save: WeightSet) -> Weights:
    weights: Weights = {}
    for path in save.files:
        for name, tensor in _read_file(path).items():
            if name in weights and not _same(weights[name], tensor):
                raise UserError(
                    f"The shards in {path.parent} come from different saves: two of them differ in {name}. "
                    "Fetch or save the model again, into an empty folder."
                )
            weights[name] = tensor
    return weights


def _read_file(path: Path) -> Weights:
    try:
        if path.suffix == ".safetensors":
            content: Any = load_file(path)
        else:
            content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except (
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        LookupError,
        SafetensorError,
        pickle.PickleError,
    ) as error:
        if is_out_of_memory(error):
            raise
        if needed := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise UserError(
                f"{path} is a pickle of more than tensors ({needed[1]}), and reading it could run code. If "
                "you trust it, load it yourself and write it out with save_pretrained."
            ) from error
        raise UserError(
            f"{path} is damaged, or is no file of weights. If its download or copy was cut short, fetch it "
            "again."
        ) from error
    if isinstance(content, Mapping):
        inner = [content[key] for key in _STATE_DICT_KEYS if isinstance(content.get(key), Mapping)]
        content = inner[0] if len(inner) == 1 else content
    if not isinstance(content, Mapping) or not all(
        isinstance(name, str) and (isinstance(value, Tensor) or name.endswith("_extra_state"))
        for name, value in content.items()
    ):
        raise UserError(f"{path} is no state dict of named tensors. Save the model with save_pretrained.")
    weights: Weights = {}
    places: set[int] = set()
    for name, tensor in content.items():
        if not name.endswith("_extra_state"):
            # A pickle's tensors may share memory, and changing one weight must not change another.
            weights[name] = tensor.clone() if tensor.data_ptr() in places else tensor
            places.add(tensor.data_ptr())
    return weights


def _same(first: Tensor, second: Tensor) -> bool:
    """A copy that was rounded to another number format counts as the same."""
    return first.shape == second.shape and (
        torch.equal(first, second.to(first.dtype)) or torch.equal(first.to(second.dtype), second)
    )


def _first_difference(ours: Weights, theirs: Weights, whole: bool) -> str | None:
    for name in sorted(ours.keys() | theirs.keys() if whole else theirs):
        if _NO_PART_IN_LOGITS.search(name):
            continue
        if name in ours and name in theirs:
            agree = _same(ours[name], theirs[name])
        else:  # safetensors leaves out a tied head, and a pickle keeps it
            tensor, other_set = (ours[name], theirs) if name in ours else (theirs[name], ours)
            agree = any(_same(tensor, other) for other in other_set.values())
        if not agree:
            return name
    return None


def _number_size(weights: Weights) -> int:
    return min((tensor.element_size() for name, tensor in weights.items() if "weight" in name), default=0)


def _refuse_unusable(weights: Weights, folder: Path) -> None:
    if empty := [name for name, tensor in weights.items() if not tensor.numel() or tensor.is_meta]:
        raise UserError(
            f"{folder} holds only empty placeholders for {some(empty)}: the ZeRO-3 or FSDP shards were never "
            "gathered. Gather them with DeepSpeed's zero_to_fp32.py, or save again with "
            "stage3_gather_16bit_weights_on_model_save (for FSDP, with FULL_STATE_DICT)."
        )
    if any(name.endswith("flat_param") for name in weights):
        raise UserError(
            f"{folder} holds FSDP's flat shards, which were never gathered. Save again with FULL_STATE_DICT."
        )
    methods = [
        method for method, sign in _QUANTISED.items() if any(re.search(sign, name) for name in weights)
    ]
    if methods or any(
        name.endswith(".weight") and (tensor.element_size() == 1 or not tensor.is_floating_point())
        for name, tensor in weights.items()
    ):
        raise UserError(f"{folder} is quantised{f' with {methods[0]}' if methods else ''}, {QUANTISED_CURE}")


def is_tied(network: Any) -> bool:
    return network.get_output_embeddings().weight is network.get_input_embeddings().weight


def untie(head: torch.nn.Module) -> None:
    head.weight = torch.nn.Parameter(torch.as_tensor(head.weight).detach().clone())


def settle_tying(network: Any, tied: bool) -> None:
    """With `tied`, the two become one tensor if they are equal. The config then says which they are."""
    head, embeddings = network.get_output_embeddings(), network.get_input_embeddings()
    if tied := tied and torch.equal(head.weight, embeddings.weight):
        head.weight = embeddings.weight
    elif is_tied(network):  # a merge may have tied them
        untie(head)
    # A config that wrongly said tied would lose the head at the next resize or save.
    network.config.tie_word_embeddings = network.config.get_text_config().tie_word_embeddings = tied
    if hasattr(network, "all_tied_weights_keys"):  # since transformers 5
        network.all_tied_weights_keys = network.get_expanded_tied_weights_keys(all_submodels=True)
