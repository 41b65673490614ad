"""Hold a network's backward pass against finite differences. A kernel may have none, or a wrong one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.run.activations import replaced

_STEPS = (1e-3, 1e-4, 1e-2, 3e-4, 3e-5, 1e-5)  # shares of the embeddings' size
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

    # A mixture's routing may jump within a step, so a direction needs to agree at one step, on either side.
    agreed = torch.zeros_like(predicted, dtype=torch.bool)
    for step in _STEPS if directions.isfinite().all() else ():
        moved = torch.cat([point, point + step * directions, point - step * directions])
        with torch.no_grad(), embeddings.register_forward_hook(partial(_give, moved)):
            states = states_of(len(moved))
        above, below = ((states[1:] - states[0]) * weights).sum((1, 2)).to(predicted.device).chunk(2)
        measured = torch.stack([above, -below, (above - below) / 2]) / step
        agreed |= ((measured - predicted).abs() < _TOLERANCE * usual).any(0)
        if agreed.all():
            return True
    return False


def _give(embedded: Tensor, *_: Any) -> Tensor:
    return embedded.clone()


@contextmanager
def in_float32(network: nn.Module, blocks: Sequence[nn.Module]) -> Iterator[None]:
    """In 16 bits, rounding drowns a finite difference. A block's weights are widened only while it runs."""

    def forward(usual: Callable[..., Any], owners: list[nn.Module], *given: Any, **named: Any) -> Any:
        with ExitStack() as restoring:
            for owner in owners:
                weights: dict[str, Any] = owner._parameters
                restoring.callback(weights.update, dict(weights))
                weights |= {name: weight.float() for name, weight in weights.items() if weight is not None}
            return usual(*given, **named)

    def widen(_: Any, __: Any, embedded: Any) -> Any:
        return embedded.float() if isinstance(embedded, Tensor) else embedded

    tables = [module for module in network.modules() if isinstance(module, nn.Embedding)]
    done = {*tables, *(module for block in blocks for module in block.modules())}
    owners = {module: [module] for module in network.modules() if module._parameters and module not in done}
    owners |= {block: list(block.modules()) for block in blocks}
    with ExitStack() as stack:
        for table in tables:
            stack.enter_context(table.register_forward_hook(widen))
        stack.enter_context(
            replaced({module: partial(forward, module.forward, parts) for module, parts in owners.items()})
        )
        yield
