"""What training costs, in floating-point operations. Unlike seconds, they ignore a machine's load."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook

from unlearnscope.lm.architecture import LINEAR


@dataclass
class Cost:
    operations: int = 0


_counting: ContextVar[Cost | None] = ContextVar("cost", default=None)


@contextmanager
def counted() -> Iterator[Cost]:
    """Counts the products of every model's linear layers, forward and backward, and whatever is `charge`d."""
    cost = Cost()

    def count(module: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> None:
        if not isinstance(module, LINEAR) or _counting.get() is not cost:
            return
        product = 2 * inputs[0].numel() * output.shape[-1]
        gradients = inputs[0].requires_grad + module.weight.requires_grad
        cost.operations += product

        def count_backward(_: Tensor) -> None:
            cost.operations += gradients * product

        if output.requires_grad:
            output.register_hook(count_backward)

    token = _counting.set(cost)
    try:
        with register_module_forward_hook(count):
            yield cost
    finally:
        _counting.reset(token)


def charge(operations: int) -> None:
    """For arithmetic outside a model."""
    if cost := _counting.get():
        cost.operations += operations
