"""Teach facts in a few steps, by solving for the MLPs' output matrices. The method `rewind` rests on it.

A step asks how each token's state should move to lower its text's loss, then finds the least change of each
matrix that moves it so. That is gradient descent preconditioned by the matrix's inputs (FOOF; Benzing 2022),
with a step of its own for each text (Polyak 1969).
"""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unlearnscope.errors import Diverged, Unsuited, UserError
from unlearnscope.lm.architecture import LINEAR, matrix_of
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.forward_pass import Likelihoods, Reading
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance, unwatched
from unlearnscope.unlearn import replay
from unlearnscope.unlearn.cost import charge
from unlearnscope.unlearn.losses import kl_divergence

_LEARNT = 0.03  # a text's loss, summed over its answer
_REPLAY_BATCH = 96  # as many general texts as teaching replays beside so many


class Held(NamedTuple):
    """General texts, in which a step undoes the drift from the base."""

    texts: Sequence[Encoded]
    base: Reading


def relearn(
    model: LanguageModel,
    facts: Sequence[Sequence[Encoded]],
    epochs: int,
    rate: float,
    seed: int,
    advance: Advance = unwatched,
    rank: int | None = None,
    replays: bool = False,
    *,
    start: float,
    damping: float,
    tokens: float,
) -> list[float]:
    """Train in place, and give each step's loss. An epoch reads each fact once, in the next of its texts.

    No matrix's change exceeds `rank`. If it `replays`, every step also reads general texts.
    """
    matrices, draw, losses = output_matrices(model, start), random.Random(seed), []
    by_epoch, directions = [], Directions(rank) if rank else None
    steps = epochs * math.ceil(sum(len(wordings[0]) for wordings in facts) / tokens)
    held = cycle(_held(model, steps, seed) if replays else ())
    for epoch in range(epochs):
        texts = [wordings[(epoch + place) % len(wordings)] for place, wordings in enumerate(facts)]
        draw.shuffle(texts)
        batches = list(_batches(texts, tokens))
        for number, batch in enumerate(batches, start=1):
            try:
                losses.append(step(model, matrices, batch, rate, damping, directions, next(held, None)))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                # A step solves for all of its texts at once, so halves of it would give other weights.
                raise UserError(f"Memory ran out. Lower rewind's setting tokens, now {tokens:g}.") from error
            if not math.isfinite(losses[-1]):
                raise _diverged(len(losses))
            advance((epoch + number / len(batches)) / epochs)
        by_epoch.append(fmean(losses[-len(batches) :]))
        if max(losses[-len(batches) :]) < _LEARNT:
            break
    if by_epoch[-1] > by_epoch[0]:
        raise _diverged(len(losses))
    return losses


@torch.no_grad()
def _held(model: LanguageModel, steps: int, seed: int) -> list[Held]:
    return [Held(texts, model.read(texts)) for texts in replay.batches(model, _REPLAY_BATCH, steps, seed)]


def _diverged(steps: int) -> Diverged:
    return Diverged(f"Training diverged by step {steps}. Lower learning_rate, or raise the setting start.")


def output_matrices(model: LanguageModel, start: float, method: str = "rewind") -> list[nn.Module]:
    """Of the MLPs from `start` on, which is a share of the model's depth."""
    mlps, width = model.architecture.mlps, model.width
    first = min(round(start * len(mlps)), len(mlps) - 1)
    by_mlp = [
        [
            layer
            for layer in (mlp, *mlp.children())
            if isinstance(layer, LINEAR) and matrix_of(layer).shape[0] == width
        ]
        if mlp is not None
        else []
        for mlp in mlps[first:]
    ]
    if not all(by_mlp) or None in model.architecture.readable_blocks:
        raise Unsuited(
            f"{method} needs MLPs with one output matrix each, which this model lacks. Choose another method."
        )
    return [layers[-1] for layers in by_mlp]


class Directions:
    """The few in which each matrix's output may move: those that the first step's slopes lean on most."""

    def __init__(self, count: int) -> None:
        self._count, self._bases = count, list[Tensor]()

    def confine(self, slopes: Sequence[Tensor]) -> list[Tensor]:
        """Each is [tokens, outputs]."""
        if not self._bases:
            self._bases = [torch.linalg.eigh(slope.T @ slope)[1][:, -self._count :] for slope in slopes]
        return [slope @ basis @ basis.T for slope, basis in zip(slopes, self._bases, strict=True)]


def step(
    model: LanguageModel,
    matrices: Sequence[nn.Module],
    texts: Sequence[Encoded],
    rate: float,
    damping: float,
    directions: Directions | None = None,
    held: Held | None = None,
) -> float:
    """To first order, each text's loss falls by `rate` times itself. Returns the mean loss before.

    A `held` text's loss is how far the model's predictions in it are from the base's.
    """
    taught, texts = texts, [*texts, *(held.texts if held else ())]
    fed = [text.ids[:-1] or text.ids for text in taught] + [text.ids for text in texts[len(taught) :]]
    packed = model.lay_out(fed) if held else model.lay_out([text.ids for text in texts], last_token=False)
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    sizes: list[Tensor] = []

    def keep(_: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> Tensor:
        inputs.append(given[0].detach().flatten(0, -2))
        outputs.append(output.requires_grad_())
        return output.clone()  # Falcon adds to it in place

    def keep_size(_: int, state: Tensor) -> None:
        sizes.append(state.detach().flatten(0, -2).float().square().sum(-1).to(model.device))

    layers = range(len(model.architecture.blocks))[-len(matrices) :]  # `output_matrices` runs to the last
    with ExitStack() as hooks, model.hooked("layer", keep_size, layers), torch.enable_grad():
        for matrix in matrices:
            hooks.enter_context(matrix.register_forward_hook(keep))
        states = model.forward(packed).flatten(0, 1)
        losses = -Likelihoods(taught, states, packed.slots[: len(taught)], model).log_probability()
        if held:
            now = Reading(held.texts, states, packed.slots[len(taught) :], model)
            drifts = held.base.compare(now, kl_divergence).clamp(min=0).split(list(map(len, held.texts)))
            losses = torch.cat([losses, torch.stack([drift.sum() for drift in drifts])])
        slopes = [
            slope.flatten(0, -2).float().to(model.device)
            for slope in torch.autograd.grad(losses.sum(), outputs)
        ]
    with torch.no_grad():
        used, owner = _owners(packed.slots, list(map(len, fed)))
        slopes = [slope[used] * (owner < len(texts))[:, None] for slope in slopes]
        slopes = directions.confine(slopes) if directions else slopes
        # A state moves in proportion to its size, which grows by orders of magnitude with depth.
        moves = [size[used, None] * slope for size, slope in zip(sizes, slopes, strict=True)]
        falls = sum((move * slope).sum(-1) for move, slope in zip(moves, slopes, strict=True))
        by_text = losses.new_zeros(len(texts) + 1).index_add_(0, owner, torch.as_tensor(falls))
        lengths = torch.cat([-rate * losses / by_text[:-1].clamp(min=1e-12), losses.new_zeros(1)])
        for matrix, given, move in zip(matrices, inputs, moves, strict=True):
            change = least_change(given.to(model.device)[used].float(), lengths[owner, None] * move, damping)
            matrix_of(matrix).add_(change.to(matrix_of(matrix)))
    return float(losses.detach()[: len(taught)].mean())


def least_change(inputs: Tensor, moves: Tensor, damping: float) -> Tensor:
    """[outputs, inputs]: ridge regression of the moves on the inputs, each taken at unit length."""
    (count, wide), narrow = inputs.shape, moves.shape[1]
    norms = inputs.norm(dim=1, keepdim=True).clamp(min=1e-12)
    units = inputs / norms
    overlaps = units @ units.T + damping * torch.eye(count, device=inputs.device)
    charge(2 * count * (count * (wide + narrow) + wide * narrow) + 2 * count**3 // 3)
    return torch.linalg.solve(overlaps, moves / norms).T @ units


def _owners(slots: Tensor, lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The slots in use, and each one's text. An opening that texts share is nobody's, and must stay put.

    So must a first token: attention sinks into it, and its huge state would take nearly the whole move.
    """
    real = torch.arange(slots.shape[1], device=slots.device) < slots.new_tensor(lengths)[:, None]
    used, place, users = slots[real].unique(return_inverse=True, return_counts=True)
    owner = torch.empty_like(used).scatter_(0, place, real.nonzero()[:, 0])
    return used, owner.masked_fill((users > 1) | torch.isin(used, slots[:, 0]), len(lengths))


def _batches(texts: Sequence[Encoded], tokens: float) -> Iterator[Sequence[Encoded]]:
    count = min(math.ceil(sum(map(len, texts)) / tokens), len(texts))
    return (texts[first::count] for first in range(count))
