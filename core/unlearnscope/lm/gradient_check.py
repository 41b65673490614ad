"""Hold a network's backward pass against finite differences. A kernel may have none, or a wrong one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.activations import replaced

# Shares of the embeddings' size. One step that agrees is enough: a mixture's routing may jump at another.
_STEPS = (3e-3, 3e-4, 3e-2, 3e-5)
_TOLERANCE = 0.02
_RANDOM_DIRECTIONS = 2  # besides the gradient's own, along which a missing share of it would hardly show


@torch.enable_grad()
def gradient_agrees(states_of: Callable[[int], Tensor], embeddings: nn.Module) -> bool:
    """`states_of` runs so many rows of one text, in float32. The gradient is that for its embeddings."""
    random = torch.Generator().manual_seed(0)
    points: list[Tensor] = []

    def watch(_: Any, __: Any, embedded: Tensor) -> Tensor:
        points.append(embedded.detach().requires_grad_())
        return points[-1].clone()  # some families scale it in place

    with embeddings.register_forward_hook(watch):
        states = states_of(1)
    if not states.requires_grad:
        return False
    weights = torch.randn(states.shape, generator=random).to(states.device)
    (gradient,) = torch.autograd.grad(states, points[0], weights, materialize_grads=True)
    point = points[0].detach()
    drawn = torch.randn(_RANDOM_DIRECTIONS, *point.shape[1:], generator=random)
    directions = torch.cat([gradient, drawn.to(gradient.device)])
    directions *= point.norm() / directions.norm(dim=(1, 2), keepdim=True)
    predicted = (directions * gradient).sum((1, 2))
    # Along a random direction, the slope is usually smaller by the root of the number of dimensions.
    usual = predicted[0] / predicted.new_tensor([1] + [gradient.numel()] * _RANDOM_DIRECTIONS).sqrt()

    @torch.no_grad()
    def agrees(step: float) -> bool:
        ends = torch.cat([point + step * directions, point - step * directions])
        with embeddings.register_forward_hook(lambda *_: ends.clone()):
            above, below = states_of(len(ends)).chunk(2)
        measured = ((above - below) * weights).sum((1, 2)).to(predicted.device) / (2 * step)
        return bool(((measured - predicted).abs() < _TOLERANCE * usual).all())

    return bool(directions.isfinite().all()) and any(map(agrees, _STEPS))


@contextmanager
def in_float32(network: nn.Module, blocks: Sequence[nn.Module]) -> Iterator[None]:
    """In 16 bits, rounding drowns a finite difference. A block's weights are widened only while it runs."""

    def forward(usual: Callable[..., Any], owners: list[nn.Module], *given: Any, **named: Any) -> Any:
        with ExitStack() as restoring:
            for weights in (owner._parameters for owner in owners):
                restoring.callback(weights.update, dict(weights))
                weights.update(
                    {name: weight.float() for name, weight in weights.items() if weight is not None}
                )  # type: ignore[misc]
            return usual(*given, **named)

    tables = [module for module in network.modules() if isinstance(module, nn.Embedding)]
    done = {*tables, *(module for block in blocks for module in block.modules())}
    owners = {module: [module] for module in network.modules() if module._parameters and module not in done}
    owners |= {block: list(block.modules()) for block in blocks}
    with ExitStack() as stack:
        for table in tables:
            stack.enter_context(table.register_forward_hook(lambda _, __, embedded: embedded.float()))
        stack.enter_context(
            replaced({module: partial(forward, module.forward, parts) for module, parts in owners.items()})
        )
        yield
