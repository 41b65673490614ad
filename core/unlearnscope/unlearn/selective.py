"""RepSelect (Sondej, Yang and Mahdi, arXiv 2606.17168): ascend one gradient, less its main components."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from unlearnscope.errors import Diverged, Unsuited
from unlearnscope.lm.architecture import LINEAR, matrix_of
from unlearnscope.unlearn.losses import with_gradient
from unlearnscope.unlearn.step import Brief, Course, Example, Step

_ADAPTER_RANK = 8
_BATCH = 4


def course(brief: Brief, components: int, adapter_rate: float) -> Course:
    """The gradient is taken once, through an adapter that has first been fitted to the forget texts."""
    model = brief.trainable.model
    mlps = [mlp for mlp in model.architecture.mlps if mlp is not None]
    if not (matrices := [layer for mlp in mlps for layer in mlp.modules() if isinstance(layer, LINEAR)]):
        raise Unsuited(
            "repselect needs MLPs of linear layers, which this model lacks. Choose another method."
        )
    brief.trainable.confine_to(weights := [matrix.weight for matrix in matrices])
    # As for the other methods: or it would learn to give the value and merely fail to stop.
    texts = [model.prompter.encode(text.passage).without(model.prompter.end_id) for text in brief.forget]
    batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
    with _adapted(matrices, brief.seed) as adapter:
        for batch in batches:
            slopes = torch.autograd.grad(model.score(batch)[0].nll(), adapter)
            for part, slope in zip(adapter, slopes, strict=True):
                part.detach().sub_(slope, alpha=adapter_rate)
        for done, batch in enumerate(batches, 1):
            model.score(batch)[0].nll().backward(inputs=weights)
            brief.advance(done / len(batches))
    directions = []
    for weight in weights:
        if weight.grad is None or not weight.grad.isfinite().all():
            raise Diverged("The adapter of repselect diverged. Lower its setting adapter_rate.")
        directions.append(collapsed(weight.grad, components))
        weight.grad = None
    length = sum(float(direction.square().sum()) for direction in directions) ** 0.5
    examples = [Example(text) for text in texts]
    loss = partial(_along, [direction.div_(-length) for direction in directions])
    return Course(loss, examples, examples, optimizer=partial(torch.optim.SGD, weights))


def collapsed(gradient: Tensor, components: int) -> Tensor:
    """On both sides, each main component is divided by its size over that of the least of them."""
    left, sizes, right = torch.linalg.svd(gradient, full_matrices=False)
    # Few texts give a gradient of low rank, whose further components are rounding.
    least = sizes[: min(components, max(int((sizes > 1e-4 * sizes[0]).sum()), 1))][-1]
    return (left * (sizes * (least / sizes.clamp(min=1e-30)).clamp(max=1).square())) @ right


def _along(directions: Sequence[Tensor], step: Step) -> Tensor:
    """Its value is that of gradient ascent's loss, and its gradient is the same at every step."""
    with torch.no_grad():
        loss = -step.score(step.forget)[0].nll()
    return with_gradient(loss, step.trainable.parameters, directions)


@contextmanager
def _adapted(matrices: Sequence[nn.Module], seed: int) -> Iterator[list[Tensor]]:
    """A low-rank adapter on each matrix, as peft begins one. Gives its weights."""
    generator, parts = torch.Generator().manual_seed(seed), []

    def add(down: Tensor, up: Tensor, _: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + (given[0].to(down) @ down @ up).to(output)

    with ExitStack() as hooks:
        for matrix in matrices:
            outputs, inputs = (weight := matrix_of(matrix)).shape
            down = (2 * torch.rand(inputs, _ADAPTER_RANK, generator=generator) - 1) / inputs**0.5
            pair = [part.to(weight).requires_grad_() for part in (down, torch.zeros(_ADAPTER_RANK, outputs))]
            hooks.enter_context(matrix.register_forward_hook(partial(add, pair[0], pair[1])))
            parts += pair
        yield parts
