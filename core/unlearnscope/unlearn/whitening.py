"""Gradient descent that avoids the directions which other texts use, so that little else changes."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.products import linear
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.unlearn.cost import charge

_MOMENTUM = 0.7


@torch.no_grad()
def input_covariances(
    model: LanguageModel, matrices: Sequence[nn.Module], texts: Sequence[Encoded]
) -> list[Tensor]:
    """Of each matrix's inputs, taken at unit length. The diagonal's mean is 1."""
    totals: dict[nn.Module, Tensor] = {}

    def add(used: Tensor, matrix: nn.Module, given: tuple[Tensor, ...]) -> None:
        inputs = given[0].flatten(0, -2)
        units = nn.functional.normalize(inputs[used.to(inputs.device)].float(), dim=-1).T.contiguous()
        charge(2 * units.numel() * len(units))
        with torch.autocast(units.device.type, enabled=False):
            totals[matrix] = linear(units, units) + totals.get(matrix, 0)

    def read(batch: list[Encoded]) -> list[Encoded]:
        packed = model.lay_out([text.ids for text in batch])
        used = torch.cat(
            [slots[: len(text)] for slots, text in zip(packed.slots, batch, strict=True)]
        ).unique()
        with ExitStack() as hooks:
            for matrix in matrices:
                hooks.enter_context(matrix.register_forward_pre_hook(partial(add, used)))
            model.forward(packed)
        return batch

    in_batches(texts, read, size=len, order=len, budget=model.batch_tokens)
    return [totals[matrix].div_(totals[matrix].diagonal().mean()) for matrix in matrices]


class WhitenedDescent(torch.optim.Optimizer):
    """Each gradient is divided by the covariance of its matrix's inputs, and all steps have one length.

    At a rate of 1 the first step would, to first order, take the whole loss away. So a rate means the same in
    any model.
    """

    def __init__(self, matrices: Sequence[nn.Module], covariances: list[Tensor], damping: float) -> None:
        """It takes the covariances out of their list, to free their memory."""
        super().__init__([matrix.get_parameter("weight") for matrix in matrices], {"lr": 0.0})
        self._is_transposed = [not isinstance(matrix, nn.Linear) for matrix in matrices]
        self._inverses = []
        while covariances:
            (covariance := covariances.pop(0)).diagonal().add_(damping)
            charge(len(covariance) ** 3)
            self._inverses.append(torch.cholesky_inverse(torch.linalg.cholesky(covariance)).contiguous())
        self._length: float | None = None

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """`closure` gives the loss whose gradient the weights hold."""
        assert closure
        (group,) = self.param_groups
        squared = 0.0
        for weight, inverse, is_transposed in zip(
            group["params"], self._inverses, self._is_transposed, strict=True
        ):
            charge(2 * weight.numel() * len(inverse))
            whitened = inverse @ weight.grad if is_transposed else linear(weight.grad, inverse)
            squared += float((whitened * weight.grad).sum())
            weight.grad = whitened
        if squared > 0:
            self._length = self._length or closure() / squared**0.5
            for weight in group["params"]:
                velocity = weight.grad.div_(squared**0.5).add_(
                    self.state[weight].get("velocity", 0), alpha=_MOMENTUM
                )
                self.state[weight]["velocity"] = velocity
                weight.sub_(velocity, alpha=group["lr"] * self._length)
