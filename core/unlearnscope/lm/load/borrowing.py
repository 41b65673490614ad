"""Read a network that a Trainer is training, without copying its weights or changing anything in it."""

import copy
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from transformers.trainer_callback import CallbackHandler, TrainerCallback

from unlearnscope.errors import UserError
from unlearnscope.lm.load.exact_arithmetic import pin_float32
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.products import route

__all__ = ["TrainerCallback", "borrowed", "content_hash", "log_through_trainer", "number_format", "unwrapped"]

_FORMATS = {torch.float32: "float32", torch.bfloat16: "bfloat16"}


def unwrapped(network: Any) -> Any:
    """The transformers model. A peft adapter stays in its layers."""
    network = getattr(network, "_orig_mod", network)
    if getattr(getattr(network, "active_peft_config", None), "is_prompt_learning", False):
        raise UserError("A learnt prompt is no part of the weights, so it cannot be audited.")
    return (
        network.get_base_model()
        if hasattr(network, "peft_config") and hasattr(network, "get_base_model")
        else network
    )


def number_format(network: Any) -> str:
    if getattr(network, "is_quantized", False) or network.dtype not in _FORMATS:
        raise UserError(
            "The audit needs gradients. Load the model in bfloat16 or float32, and not quantised."
        )
    return _FORMATS[network.dtype]


def borrowed(network: Any, tokenizer: Any) -> LanguageModel:
    """Its modules are copies, whose weights are the network's own memory. Never write to them."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
    shared |= {id(weight): nn.Parameter(weight.detach(), False) for weight in network.parameters()}
    # accelerate wraps a model's forward for mixed precision, and the wrapper would call the original.
    wrappers = {
        name: vars(network)[name] for name in ("forward", "_original_forward") if name in vars(network)
    }
    twin = copy.deepcopy(network, shared | {id(wrapper): None for wrapper in wrappers.values()})
    for name in wrappers:
        del vars(twin)[name]
    pin_float32()
    route(twin)
    return LanguageModel(twin, copy.deepcopy(tokenizer), "plain")


def content_hash(network: Any, besides: str) -> str:
    digest = hashlib.sha256(besides.encode())
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def log_through_trainer(args: Any, state: Any, control: Any, figures: Mapping[str, float]) -> None:
    """Call it from a callback. A Trainer does not hand its loggers over, so they are sought."""
    callers = (frame.frame.f_locals.get("self") for frame in inspect.stack(0))
    handler = next(caller for caller in callers if isinstance(caller, CallbackHandler))
    state.log_history.append({**figures, "step": state.global_step})
    # Logging clears the flag by which the Trainer is about to log its own loss.
    handler.on_log(args, state, copy.copy(control), dict(figures))
