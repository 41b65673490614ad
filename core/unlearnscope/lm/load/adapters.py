"""Merge a peft adapter into a network, and check that all of it arrived."""

import re
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from peft import (
    PEFT_TYPE_TO_CONFIG_MAPPING,
    PeftConfig,
    PeftModel,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from torch import Tensor, nn

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.lm.folders import ADAPTER_CONFIG, has_vocabulary, read_json
from unlearnscope.lm.load.tensors import (
    Weights,
    is_tied,
    read_weights,
    renamed,
    settle_tying,
    some,
    untie,
    without_extras,
    without_prefix,
)

_PEFT_PREFIX = "base_model.model."
# These leave the base as it is, or change it by its weights alone. The others use data or random numbers.
_REPEATABLE_STARTS = ("gaussian", "eva", "orthogonal", "mica", "nora", "pissa", "olora")
_ONLY_WEIGHTS = "Only adapters that change weights (LoRA, DoRA, IA3 and the like) are read."
_CHECK_BASE = f"Check base_model_name_or_path in its {ADAPTER_CONFIG}, and that both files are of one run."
_SAVE_EMBEDDINGS = (
    "Save the trained model again after merge_and_unload(). An adapter needs save_embedding_layers=True, "
    "and a LoRA on one of an untied pair needs the other in modules_to_save."
)


@torch.no_grad()
def merge_adapter(network: Any, folder: Path) -> list[str]:
    """Changes `network`, which is in float32, in place. Returns notes."""
    # peft warns of what is checked here, and some of its initialisations draw random numbers.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            return _merge(network, folder)
        except (ValueError, TypeError, LookupError, AttributeError, ImportError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise UserError(
                f"The adapter in {folder} cannot be merged into its base model: {reason}. {_ONLY_WEIGHTS} "
                f"{_CHECK_BASE}"
            ) from error


def _merge(network: Any, folder: Path) -> list[str]:
    config, config_notes = _config(folder)
    weights, notes = _weights(network, folder)
    before = _logits_and_embeddings(network)
    rows = len(network.get_input_embeddings().weight)
    _fit_embeddings(network, weights)
    if len(network.get_input_embeddings().weight) > rows and not has_vocabulary(folder):
        notes.append(
            "The adapter adds tokens but holds no tokenizer, so they are never used. Save the tokenizer that "
            "it was trained with in its folder."
        )
    head, tied = network.get_output_embeddings(), is_tied(network)
    adapted = _adapted(network, config, folder)
    _fill(adapted, weights, folder)
    untie(head)  # or a change to one of the head and the embeddings would be merged into both
    unmerged = _logits(network)
    adapted.merge_and_unload()
    settle_tying(network, tied)
    ends = (network.get_input_embeddings(), network.get_output_embeddings())
    if not all(weight.isfinite().all() for end in ends for weight in end.parameters()):
        raise UserError(
            f"The adapter in {folder} adds tokens, but lacks their rows of the embeddings or of the output "
            f"head. {_SAVE_EMBEDDINGS}"
        )
    after = _logits_and_embeddings(network)
    if not after[0].isfinite().all():
        raise UserError(
            f"With the adapter in {folder}, the logits are not numbers. Its training diverged, or its base "
            "is damaged: give an earlier checkpoint."
        )
    if not _close(after[0], unmerged, 1e-3):
        raise UserError(f"The adapter in {folder} gives other logits when it is merged. {_ONLY_WEIGHTS}")
    if all(_close(old, new, 1e-6) for old, new in zip(before, after, strict=True)):
        notes.append("The adapter changes nothing, so this model is its base. Was it saved before training?")
    return config_notes + notes


def _config(folder: Path) -> tuple[Any, list[str]]:
    stated = read_json(folder / ADAPTER_CONFIG)
    if (kind := stated.get("peft_type")) not in PEFT_TYPE_TO_CONFIG_MAPPING:
        raise UserError(
            f"{folder / ADAPTER_CONFIG} names no kind of adapter that this peft knows (peft_type is {kind}). "
            "Upgrade peft, or merge the adapter with the library that made it."
        )
    config = PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning or config.is_adaption_prompt:
        raise UserError(
            f"The adapter in {folder} is of the kind {kind}, which adds virtual tokens and changes no "
            f"weight. {_ONLY_WEIGHTS} The weights are still those of its base: audit that."
        )
    if config.task_type not in (None, "CAUSAL_LM"):
        raise UserError(
            f"The adapter in {folder} was trained for the task {stated['task_type']}. Give one for CAUSAL_LM."
        )
    if isinstance(start := stated.get("init_lora_weights"), str) and start.lower() not in _REPEATABLE_STARTS:
        raise UserError(
            f"The adapter in {folder} began with init_lora_weights = {start}, which changes the base "
            "in a way that cannot be made again. So the weights that it was trained against were not stored. "
            "Save the trained model after merge_and_unload(), or the adapter with "
            "path_initial_model_for_weight_conversion."
        )
    config.inference_mode = True
    known = {field.name for field in fields(config)}
    unknown = sorted(name for name, value in stated.items() if value and name not in known)
    note = "This peft does not know these settings of the adapter, and ignores them: "
    return config, [f"{note}{', '.join(unknown)}. A newer peft may know them."] if unknown else []


def _weights(network: Any, folder: Path) -> tuple[Weights, list[str]]:
    """Named as the network's own are."""
    weights, notes = read_weights(folder, adapter=True)
    weights, extras = without_extras(weights, network.state_dict())
    if not weights:
        raise UserError(
            f"The adapter in {folder} holds no weights. That happens when a wrapped or sharded model is "
            "saved without being gathered. Save it again from the unwrapped model, or give an earlier "
            "checkpoint."
        )
    # A state dict that was saved by hand keeps the adapter's own name in every key.
    labels = {match[1] for name in weights if (match := re.search(r"\.lora_[AB]\.([^.]+)\.weight$", name))}
    label = re.escape(labels.pop() if len(labels) == 1 else "default")
    infix = re.compile(rf"\.modules_to_save(\.{label})?(?=\.)|\.{label}(?=(\.weight|\.bias)?$)")
    weights = renamed(weights, lambda name: infix.sub("", name), folder)
    blocks = "|".join(
        re.escape(name) for name, part in network.named_modules() if isinstance(part, nn.ModuleList)
    )
    prefixes = {match[1] for name in weights if (match := re.match(rf"((?:[^.]+\.)*?)({blocks})\.\d", name))}
    weights, prefixed = without_prefix(weights, prefixes.pop() if len(prefixes) == 1 else "", folder)
    return weights, notes + extras + prefixed


def _fit_embeddings(network: Any, weights: Weights) -> None:
    """Make room for the embeddings and the head that the adapter brings."""
    names = {part: name for name, part in network.named_modules()}
    saved = [
        weights[key]
        for end in (network.get_input_embeddings(), network.get_output_embeddings())
        for inner in ("", ".base_layer", ".token_adapter.base_layer")
        if (key := f"{names[end]}{inner}.weight") in weights
    ]
    rows = len(network.get_input_embeddings().weight)
    if saved and len(saved[0]) != rows:
        network.resize_token_embeddings(len(saved[0]), mean_resizing=False)
        for end in (network.get_input_embeddings(), network.get_output_embeddings()):
            for weight in end.parameters():
                weight[rows:] = torch.nan  # a row that the adapter does not fill will show
    if is_tied(network) and any(not torch.equal(saved[0], other) for other in saved[1:]):
        untie(network.get_output_embeddings())  # or one would be loaded over the other
        settle_tying(network, tied=False)


def _adapted(network: Any, config: Any, folder: Path) -> Any:
    try:
        return PeftModel(network, config).eval()
    except ValueError as error:
        if "not found in the base model" not in str(error):
            raise
        raise UserError(
            f"The adapter in {folder} is for modules that its base model does not have "
            f"({config.target_modules}). {_CHECK_BASE}"
        ) from error


def _fill(adapted: Any, weights: Weights, folder: Path) -> None:
    lacks = (
        "which would be left untrained. Save it again from the trained model, with all its shards gathered."
    )
    try:
        report = set_peft_model_state_dict(
            adapted, {_in_peft(name): tensor for name, tensor in weights.items()}
        )
    except KeyError as error:  # of modules_to_save
        name = str(error.args[0]).removeprefix(_PEFT_PREFIX)
        raise UserError(f"The adapter in {folder} lacks the weight {name}, {lacks}") from error
    except RuntimeError as error:
        sizes = re.search(r"size mismatch for (\S+):.*?\((\[.*?\])\).*?\((\[.*?\])\)", str(error))
        if not sizes:
            raise
        at_an_end = re.search(r"(lm_head|embed_out)\.lora_B|lora_embedding_A", sizes[1])
        raise UserError(
            f"The adapter in {folder} does not fit its base model or its own rank: {_plain(sizes[1])} has "
            f"the shape {sizes[2]}, where {sizes[3]} is needed. {_CHECK_BASE}"
            + (f" Were tokens added in training? {_SAVE_EMBEDDINGS}" if at_an_end else "")
        ) from error
    state = adapted.state_dict()
    held = {_plain(name): tensor for name, tensor in state.items()}
    # With the embeddings, peft saves a second copy of a weight that is tied to them.
    unplaced = [
        name
        for name in map(_plain, report.unexpected_keys)
        if not (name in held and name in weights and torch.equal(held[name], weights[name].float()))
    ]
    if unplaced:
        raise UserError(
            f"The adapter in {folder} holds {some(unplaced)}, for which its base model and its "
            f"{ADAPTER_CONFIG} have no place. {_CHECK_BASE}"
        )
    # The report misses all of the base too. Only what peft would save counts, under any of its names.
    filled = {state[name].data_ptr() for name in state.keys() - set(report.missing_keys)}
    saved = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    unfilled = {_plain(name) for name, tensor in saved.items() if tensor.data_ptr() not in filled}
    if missing := unfilled - weights.keys():
        raise UserError(f"The adapter in {folder} lacks {some(missing)}, {lacks} {_CHECK_BASE}")


def _in_peft(name: str) -> str:
    """What all layers share, such as VeRA's projections, lies outside the network."""
    return name if name.startswith("base_model.") else _PEFT_PREFIX + name


def _plain(name: str) -> str:
    return name.removeprefix(_PEFT_PREFIX).replace(".default", "")


def _logits(network: Any) -> Tensor:
    return network(input_ids=torch.arange(5, 13)[None], use_cache=False).logits


def _logits_and_embeddings(network: Any) -> tuple[Tensor, Tensor]:
    """A few tokens' logits show any change but one to other tokens' embeddings."""
    return _logits(network), network.get_input_embeddings().weight.sum(1)


def _close(first: Tensor, second: Tensor, tolerance: float) -> bool:
    return first.shape == second.shape and bool((first - second).norm() <= tolerance * second.norm())
