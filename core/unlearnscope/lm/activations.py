"""The one way to read or replace an activation, on every family of model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Literal

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unlearnscope.errors import UserError
from unlearnscope.lm.architecture import USE_A_DECODER, Architecture

Site = Literal[
    "layer_input",  # [rows, tokens, width]
    "attention_maps",  # [rows, heads, tokens, tokens]; read-only, and only under `exposing_attention`
    "heads",  # [rows, tokens, heads, head width]: each head's output, before the output projection
    "attention",  # [rows, tokens, width]: after the output projection
    "mlp",  # [rows, tokens, width]
    "layer",  # [rows, tokens, width]; for the last layer too, it is the state before the final norm
]
Hook = Callable[[int, Tensor], Tensor | None]
"""Given a layer's number and its activation. It returns a replacement, or None to leave it as it is."""


@contextmanager
def hooked(
    architecture: Architecture, site: Site, hook: Hook, layers: Iterable[int] | None = None
) -> Iterator[None]:
    """Call `hook` at `site` in `layers`, or in all. Hooks on one site run in the order they were added."""
    modules = {
        "layer_input": architecture.blocks,
        "attention_maps": architecture.attentions,
        "heads": architecture.projections,
        "attention": architecture.projections,
        "mlp": architecture.mlps,
        "layer": architecture.blocks,
    }[site]
    if not modules:
        raise UserError(
            "This model's layers have no part called mlp or feed_forward, so their MLPs cannot be patched. "
            f"{USE_A_DECODER}"
        )

    def visit(layer: int, activation: Tensor) -> Tensor:
        shown = activation.unflatten(-1, (architecture.heads, -1)) if site == "heads" else activation
        replacement = hook(layer, shown)
        return activation if replacement is None else replacement.reshape(activation.shape).to(activation)

    def before(layer: int, _: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return visit(layer, inputs[0]), *inputs[1:]

    def after(layer: int, _: Any, __: Any, output: Any) -> Any:
        if not isinstance(output, tuple):
            return visit(layer, output)
        at = 1 if site == "attention_maps" else 0
        return *output[:at], visit(layer, output[at]), *output[at + 1 :]

    with ExitStack() as handles:
        for layer in range(len(modules)) if layers is None else layers:
            if site in ("layer_input", "heads"):
                handles.enter_context(modules[layer].register_forward_pre_hook(partial(before, layer)))
            else:
                handles.enter_context(modules[layer].register_forward_hook(partial(after, layer)))
        yield


@contextmanager
def replaced(forwards: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Each module computes by its function here, in place of its own `forward`. Its hooks still run."""
    # accelerate gives a split model's modules a forward of their own.
    own = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module, usual in own.items():
            if usual is None:
                del module.forward
            else:
                module.forward = usual


def checkpointed(blocks: Iterable[nn.Module]) -> AbstractContextManager[None]:
    """These blocks keep only their inputs. The backward pass runs them again, with the hooks inside them."""
    return replaced({block: partial(checkpoint, block.forward, use_reentrant=False) for block in blocks})
