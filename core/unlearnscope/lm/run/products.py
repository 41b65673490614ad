"""Multiply by the CPU's fastest float32 product, which is found by a brief race."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from statistics import median
from typing import Any, TypeGuard

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

Product = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # as `functional.linear`, on matrices

PLAIN_VARIABLE = "UNLEARNSCOPE_PLAIN_PRODUCT"
_LEAST_WEIGHTS = 2**16  # below it, a call's overhead outweighs any gain
_FEW_ROWS = 64  # with fewer rows, a product mostly waits for its weights
_RACED_ROWS, _RACED_WIDTH = 256, 1536  # larger products rank as these do
_ROUNDS = (3, 7)  # a lead after the first rounds must last through the rest
_LEAD = 1.15  # a smaller one is noise
_winners: dict[tuple[int, ...], Product] = {}


def _onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's public way to it rounds alike, but copies its operands and is slower."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def offered(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> list[Product]:
    """torch's product, and oneDNN's if it exists here and agrees on these operands."""
    expected = functional.linear(inputs, weight, bias)
    with suppress(AttributeError, RuntimeError, TypeError):
        if (_onednn(inputs, weight, bias) - expected).norm() <= 1e-5 * expected.norm():
            return [functional.linear, _onednn]
    return [functional.linear]


def _seconds(product: Product, *operands: Any) -> float:
    """CPU time leaves out other processes' turns. Where its clock is too coarse, the wall's serves."""
    wall, cpu = time.perf_counter(), time.thread_time()
    product(*operands)
    cpu, wall = time.thread_time() - cpu, time.perf_counter() - wall
    return min(cpu or wall, wall)


def _race(inputs: Tensor, weight: Tensor) -> Product:
    random = torch.Generator().manual_seed(0)

    def like(matrix: Tensor, most_rows: int) -> Tensor:
        shape = min(len(matrix), most_rows), min(matrix.shape[1], _RACED_WIDTH)
        blank = matrix.new_empty(shape) if matrix.is_contiguous() else matrix.new_empty(shape[::-1]).T
        return blank.uniform_(-1, 1, generator=random)

    inputs, weight = like(inputs, _RACED_ROWS), like(weight, _RACED_WIDTH)
    operands = inputs, weight, weight[:, 0].contiguous()
    if _onednn not in offered(*operands):
        return functional.linear
    # In a real pass, the other layers have pushed a weight out of the cache.
    copies = cycle([weight.clone() for _ in range(2 * _ROUNDS[1] if len(inputs) < _FEW_ROWS else 1)])

    def seconds(product: Product) -> float:
        return _seconds(product, inputs, next(copies), operands[2])

    leads: list[float] = []
    # In pairs, so that a change in the machine's load meets both.
    while len(leads) < _ROUNDS[0] or (len(leads) < _ROUNDS[1] and median(leads) > _LEAD):
        leads.append(seconds(functional.linear) / seconds(_onednn))
    return _onednn if median(leads) > _LEAD else functional.linear


def fastest(inputs: Tensor, weight: Tensor) -> Product:
    """Raced once for each class of shapes, so that a process always rounds a pass in the same way."""
    rows = (min(inputs.shape[0], _RACED_ROWS).bit_length() - 1) // 2
    widths = [min(width, _RACED_WIDTH).bit_length() for width in weight.shape]
    key = (rows, *widths, inputs.is_contiguous(), weight.is_contiguous(), torch.get_num_threads())
    return _winners.get(key) or _winners.setdefault(key, _race(inputs, weight))


def _has_choice(inputs: Tensor, weight: Tensor) -> bool:
    return (
        weight.is_cpu
        and weight.numel() >= _LEAST_WEIGHTS
        and inputs.numel() > 0
        and inputs.dtype == weight.dtype == torch.float32
        and (weight.is_contiguous() or weight.T.is_contiguous())
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()  # torch.func has no rules for oneDNN
        and os.environ.get(PLAIN_VARIABLE, "0") in ("", "0")
    )


class _Linear(torch.autograd.Function):
    """Each of the three products has a winner of its own. No copy of a weight is kept, so none goes stale."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        for_inputs, for_weight, _ = context.needs_input_grad
        context.save_for_backward(inputs if for_weight else None, weight if for_inputs else None)
        context.transposed = not weight.is_contiguous()
        return fastest(inputs, weight)(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        of_inputs, of_weight = None if weight is None else linear(gradient, weight.T), None
        if inputs is not None:  # in the weight's own layout, or autograd would copy it
            of_weight = linear(inputs.T, gradient.T).T if context.transposed else linear(gradient.T, inputs.T)
        return of_inputs, of_weight, gradient.sum(0) if context.needs_input_grad[2] else None


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, up to rounding."""
    if not _has_choice(inputs, weight):
        return functional.linear(inputs, weight, bias)
    rows = inputs.reshape(-1, inputs.shape[-1])
    product = _Linear.apply if torch.is_grad_enabled() else fastest(rows, weight)
    return product(rows, weight, bias).view(*inputs.shape[:-1], -1)


class RoutedLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


class RoutedConv1D(Conv1D):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight.T, self.bias)


def is_bare_linear(module: nn.Module) -> TypeGuard[nn.Linear]:
    """Routed or not. Any other subclass may compute something else."""
    return type(module) in (nn.Linear, RoutedLinear)


def route(network: nn.Module) -> None:
    """Give a network of our own the fastest product for good. Never call it on a user's.

    A class, unlike a replaced `forward`, is still there when a checkpointed block runs again, and in a copy.
    """
    routed: dict[type, type] = {nn.Linear: RoutedLinear, Conv1D: RoutedConv1D}
    layers: list[Any] = [module for module in network.modules() if type(module) in routed]
    for layer in layers:
        if layer.weight.is_cpu and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.__class__ = routed[type(layer)]
