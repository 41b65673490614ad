"""The one way to read or replace an activation, on every family of model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, Literal

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unlearnscope.lm.architecture import Architecture, ByLayer, present

Site = Literal[
    "layer_input",  # [rows, tokens, width]
    "attention_maps",  # [rows, heads, tokens, tokens]; read-only, and only under `exposing_attention`
    "heads",  # [rows, tokens, heads, head width]: each head's output, before the output projection
    "attention",  # [rows, tokens, width]: after the output projection
    "mlp",  # [rows, tokens, width], or [rows x tokens, width]
    "layer",  # [rows, tokens, width]; for the last layer too, it is the state before the final norm
]
Hook = Callable[[int, Tensor], Tensor | None]
"""Given a layer's number and its activation. It returns a replacement, or None to leave it as it is."""


def modules_at(architecture: Architecture, site: Site) -> ByLayer:
    return {
        "layer_input": architecture.readable_blocks,
        "attention_maps": architecture.attentions,
        "heads": architecture.projections,
        "attention": architecture.projections,
        "mlp": architecture.mlps,
        "layer": architecture.readable_blocks,
    }[site]


def first_input(given: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
    return given[0] if given else named.get("hidden_states")


def first_output(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) and output else output


def attention_maps(output: Any) -> Tensor | None:
    others = output[1:] if isinstance(output, tuple | list) else ()
    return next((other for other in others if isinstance(other, Tensor) and other.ndim == 4), None)


@contextmanager
def hooked(
    architecture: Architecture, site: Site, hook: Hook, layers: Iterable[int] | None = None
) -> Iterator[None]:
    """Call `hook` at `site` in `layers`, or in all that have it. Hooks run in the order they were added."""
    modules = modules_at(architecture, site)

    def visit(layer: int, activation: Tensor) -> Tensor:
        shown = activation.unflatten(-1, (architecture.heads, -1)) if site == "heads" else activation
        if site in ("layer_input", "layer") and activation.ndim > 3:  # several streams, read as one wide one
            axes = architecture.rows_axis, architecture.rows_axis + 1
            streams = activation.movedim(axes, (0, 1))
            replacement = hook(layer, streams.flatten(2))
            if replacement is not None:
                replacement = replacement.reshape(streams.shape).movedim((0, 1), axes)
        else:
            replacement = hook(layer, shown)
        return activation if replacement is None else replacement.reshape(activation.shape).to(activation)

    def before(layer: int, _: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        state = visit(layer, first_input(given, named))
        return ((state, *given[1:]), named) if given else (given, named | {"hidden_states": state})

    def after(layer: int, _: Any, __: Any, output: Any) -> Any:
        if site == "attention_maps":
            hook(layer, attention_maps(output))  # type: ignore[arg-type]
            return output
        state = visit(layer, first_output(output))
        return (state, *output[1:]) if isinstance(output, tuple | list) else state

    with ExitStack() as handles:
        for layer in present(modules) if layers is None else layers:
            if site in ("layer_input", "heads"):
                handle = modules[layer].register_forward_pre_hook(partial(before, layer), with_kwargs=True)
            else:
                handle = modules[layer].register_forward_hook(partial(after, layer))
            handles.enter_context(handle)
        yield


@contextmanager
def replaced(forwards: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """Each module computes by its function here, in place of its own `forward`. Its hooks still run."""
    # accelerate gives a split model's modules a forward of their own.
    earlier = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module, usual in earlier.items():
            if usual is None:
                del module.forward
            else:
                module.forward = usual


def giving(outputs: Mapping[Any, Any]) -> AbstractContextManager[None]:
    """Each module gives its output here, and computes nothing."""
    return replaced({module: partial(_constant, output) for module, output in outputs.items()})


def _constant(output: Any, *_: Any, **__: Any) -> Any:
    return output


def with_state(output: Any, state: Tensor) -> Any:
    """In the form of a block's `output`, but with nothing besides `state`."""
    return (state, *[None] * (len(output) - 1)) if isinstance(output, tuple | list) else state


def checkpointed(blocks: Iterable[nn.Module]) -> AbstractContextManager[None]:
    """These blocks keep only their inputs. The backward pass runs them again, with the hooks inside them."""
    return replaced({block: partial(checkpoint, block.forward, use_reentrant=False) for block in blocks})
