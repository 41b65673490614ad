"""Put a LoRA adapter on every matrix of some blocks, a mixture's experts among them."""

from collections.abc import Iterable
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import nn

from unlearnscope.lm.architecture import LINEAR, expert_weights
from unlearnscope.lm.model import LanguageModel


def add_lora(model: LanguageModel, blocks: nn.Module, rank: int, seed: int) -> Any:
    unfit = {*model.architecture.special_linears, *_read_by_scans(blocks)}
    linear = {module for module in blocks.modules() if isinstance(module, LINEAR)} - unfit
    modules = [name for name, module in model.network.named_modules() if module in linear]
    stacked = {weight for weight in expert_weights(blocks) if weight.ndim == 3}
    experts = [name for name, weight in model.network.named_parameters() if weight in stacked]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=modules,
        target_parameters=experts or None,
        fan_in_fan_out=not all(isinstance(module, nn.Linear) for module in linear),
        task_type="CAUSAL_LM",
    )
    torch.manual_seed(seed)
    adapted: Any = get_peft_model(model.network, config)
    if experts:  # peft shortens the names, and on loading would take a bare gate_proj for the experts' own
        adapted.peft_config["default"].target_modules = set(modules)
    return adapted


def _read_by_scans(blocks: nn.Module) -> Iterable[nn.Module | None]:
    """Mamba's fused scan reads these layers' weights without calling them, and would miss an adapter."""
    for module in blocks.modules():
        if "Mamba" in type(module).__name__ or type(module).__name__.endswith("Mixer"):
            yield from (getattr(module, name, None) for name in ("out_proj", "dt_proj"))
