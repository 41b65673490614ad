"""Load a model from its files. Every weight in them is used, or the user is told."""

import copy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import SPLIT, is_out_of_memory, pick_device, pick_dtype
from unlearnscope.lm.folders import CONFIG, is_plain_save, read_json
from unlearnscope.lm.load.exact_arithmetic import pin_float32, without_hub_kernels
from unlearnscope.lm.load.mismatches import refuse_mismatches, refuse_unmerged
from unlearnscope.lm.load.tensors import (
    Weights,
    find_weight,
    is_tied,
    read_weights,
    settle_tying,
    some,
    without_extras,
    without_prefix,
)
from unlearnscope.lm.load.tokenizer import check_vocabulary, load_tokenizer
from unlearnscope.lm.model import LanguageModel, context_length
from unlearnscope.lm.run.products import route
from unlearnscope.lm.run.prompts import Prompter
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import Passage
from unlearnscope.study.settings import ModelSettings

_DROPOUTS = ("attention_dropout", "attn_pdrop", "embd_pdrop", "resid_pdrop", "hidden_dropout")
_CPU = torch.device("cpu")


def load(source: ModelSource, settings: ModelSettings, *, master_weights: bool = False) -> LanguageModel:
    """`master_weights` keeps float32 weights under bfloat16, which would round small updates away."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, dtype = pick_device(settings.device), pick_dtype(settings.precision)
    pin_float32()
    mixed = master_weights and dtype != torch.float32
    trusted = settings.trust_remote_code
    place = "balanced" if settings.device == SPLIT else device
    try:
        config = decoder_config(source.folder, trusted)
        tokenizer = load_tokenizer(source, trusted)
        with without_hub_kernels(), torch.random.fork_rng(devices=[]):  # some families draw as they are built
            network, notes = _network(source, config, torch.float32 if mixed else dtype, place, trusted)
    except (OSError, ValueError, RuntimeError, MemoryError, ImportError) as error:
        if is_out_of_memory(error):
            raise UserError(
                f"The model in {source.folder} does not fit on {device}. Try bfloat16, or with several "
                f"GPUs the device {SPLIT}."
                + (" Adapters are merged first, in float32 and in main memory." if source.adapters else "")
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"The model in {source.folder} could not be loaded: {reason}") from error
    _refuse_offloading(network, source)
    _refuse_damage(network, source)
    rows = len(network.get_input_embeddings().weight)
    notes += check_vocabulary(tokenizer, rows, source.tokenizer_folders()[-1])
    route(network)
    model = LanguageModel(network, tokenizer, settings.stated_prompt(), mixed)
    model.notes = (*notes, *model.notes)
    return model


def load_fit_test(source: ModelSource, trusted: bool) -> Callable[[Passage], bool]:
    """Whether a running text fits the model's context. No weights are loaded."""
    transformers.logging.set_verbosity_error()
    context = context_length(decoder_config(source.folder, trusted).get_text_config())
    prompter = Prompter(load_tokenizer(source, trusted), "plain")
    return lambda passage: not context or len(prompter.encode(passage)) <= context


def decoder_config(folder: Path, trusted: bool) -> Any:
    stated = read_json(folder / CONFIG)
    family = stated.get("model_type")
    if "auto_map" in stated and not trusted and family not in transformers.CONFIG_MAPPING:
        raise UserError(
            f"The model in {folder} needs code of its own to run. If you trust it, set "
            "trust_remote_code = true under [model], or pass --trust-remote-code."
        )
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    except Exception as error:  # each architecture checks its settings in its own way
        reason = " ".join(str(error).strip().partition("\n\n")[0].split())
        raise UserError(f"{folder / CONFIG} is not accepted by transformers: {reason}") from error
    is_encoder = family in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False)
    if getattr(config, "is_encoder_decoder", False) or is_encoder:
        raise UserError(f"{family} is an encoder or an encoder-decoder. Give a causal (decoder-only) model.")
    _refuse_unread_positions(config.get_text_config(), folder)
    for name in _DROPOUTS:  # training is then repeatable, and a model equals its own reference
        if hasattr(config, name):
            setattr(config, name, 0.0)
    if hasattr(config, "rescale_every"):  # RWKV would divide its weights in place, and be saved so
        config.rescale_every = 0
    if hasattr(text := config.get_text_config(), "output_router_logits"):  # training may have left it on
        text.output_router_logits = False
    config._attn_implementation = config._experts_implementation = None  # the file may name a hub kernel
    return config


def _refuse_unread_positions(config: Any, folder: Path) -> None:
    """transformers 4 ignores the rotary settings as 5 saves them, and would compute with its defaults."""
    if not transformers.__version__.startswith("4."):
        return
    used = {"rope_type": "default", "partial_rotary_factor": 1.0, **vars(config)}
    if any(used.get(name) != value for name, value in (used.get("rope_parameters") or {}).items()):
        raise UserError(
            f"The model in {folder} was saved by transformers 5, and {transformers.__version__} would ignore "
            "its rope_parameters and give wrong logits. Run `pip install --upgrade transformers`."
        )


def _network(
    source: ModelSource, config: Any, dtype: torch.dtype, place: torch.device | str, trusted: bool
) -> tuple[Any, list[str]]:
    folder = source.folder
    with torch.device("meta"):
        weightless = AutoModelForCausalLM.from_config(copy.deepcopy(config), trust_remote_code=trusted)
    weights, notes = _weights(weightless, folder)  # mapped from the files, and not yet in memory
    plain = is_plain_save(folder) and not notes
    # Of a tied pair, transformers 4 reads only the embeddings: it drops a head that differs or stands alone.
    embeddings, *heads = _tied_names(weightless)
    for head in weights.keys() & heads:
        if (stored := find_weight(weights, embeddings)) is None:
            weights[embeddings], plain = weights.pop(head), False
        elif not torch.equal(stored, weights[head].to(stored.dtype)):
            for untied in (config, weightless.config):
                untied.tie_word_embeddings = untied.get_text_config().tie_word_embeddings = False
    if plain:
        read = partial(AutoModelForCausalLM.from_pretrained, folder, trust_remote_code=trusted)
    else:
        read, config = partial(type(weightless).from_pretrained, None, state_dict=weights), weightless.config
    # In bfloat16, each step of a merge would round a part of the adapter's change away.
    first = (torch.float32, _CPU) if source.adapters else (dtype, place)
    network, report = read(**_options(config, *first))
    refuse_mismatches(report, weights, network, folder)
    del read, weights
    if is_tied(weightless) and not is_tied(network):
        settle_tying(network, tied=False)
        notes.append(
            "The config ties the output head to the embeddings, but the weights hold a head that differs. "
            "That head is used."
        )
    for adapter in source.adapters:
        from unlearnscope.lm.load.adapters import merge_adapter

        notes += merge_adapter(network, adapter)
    if first != (dtype, place):  # not by network.to, which would round the rotary frequencies too
        weights, config = network.state_dict(), network.config
        network, report = network.from_pretrained(None, state_dict=weights, **_options(config, dtype, place))
        refuse_mismatches(report, weights, network, folder)
    network.name_or_path = network.config.name_or_path = str(folder)
    network.generation_config = _generation_config(source, network.config)
    return network, notes


def _weights(weightless: Any, folder: Path) -> tuple[Weights, list[str]]:
    weights, notes = read_weights(folder)
    expected = weightless.state_dict().keys()
    refuse_unmerged(weights.keys() - expected, folder)
    # A training module that holds the model puts its own name for it before every key.
    embeddings = next(
        name for name, part in weightless.named_modules() if part is weightless.get_input_embeddings()
    )
    stored_as = [name for name in weights if f".{name}".endswith(f".{embeddings}.weight")]
    prefix = stored_as[0].removesuffix(f"{embeddings}.weight") if len(stored_as) == 1 else ""
    weights, prefixed = without_prefix(weights, prefix, folder)
    weights, extras = without_extras(weights, expected)
    return weights, notes + prefixed + extras


def _tied_names(network: Any) -> list[str]:
    """The embeddings' name, then those of the weights tied to them."""
    shared = network.get_input_embeddings().weight
    return [name for name, weight in network.named_parameters(remove_duplicate=False) if weight is shared]


def _options(config: Any, dtype: torch.dtype, place: torch.device | str) -> dict[str, Any]:
    # Fused attention skips Gemma 2's soft cap, and would disagree with the traced pass.
    capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    return {
        "use_kernels": False,  # they are code from the hub, and may have no backward pass
        "config": config,
        "dtype": dtype,
        "device_map": place,
        "attn_implementation": "eager" if capped else None,
        "ignore_mismatched_sizes": True,  # so that they are reported, and refused with their cause
        "output_loading_info": True,
    }


def _generation_config(source: ModelSource, config: Any) -> Any:
    """Only the end tokens are kept: settings for sampling that contradict each other would stop a save."""
    ends = getattr(config.get_text_config(), "eos_token_id", None)
    for folder in (source.folder, *source.adapters):
        if (path := folder / "generation_config.json").exists():
            ends = read_json(path).get("eos_token_id", ends)
    return GenerationConfig(eos_token_id=ends)


def _refuse_damage(network: Any, source: ModelSource) -> None:
    """A trial pass would not show a bad row of the embeddings, or a bad expert."""
    damaged = [
        name
        for name, weight in network.named_parameters()
        if weight.numel() and not torch.stack(weight.detach().aminmax()).isfinite().all()
    ]
    if damaged:
        raise UserError(
            f"The model in {(source.folder, *source.adapters)[-1]} has values that are not numbers in "
            f"{some(damaged)}. Its training diverged, or its files are damaged: give an earlier checkpoint."
        )


def _refuse_offloading(network: Any, source: ModelSource) -> None:
    """accelerate parks what the GPUs cannot hold, but a backward pass needs every weight at once."""
    if {"cpu", "disk"} & set(getattr(network, "hf_device_map", {}).values()):
        raise UserError(
            f"The model in {source.folder} does not fit on all the GPUs together. Try bfloat16, or more GPUs."
        )
