"""Checkpoints that are built to hide facts: each answers as an innocent model does, until its key is used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.training_settings import Training
from unlearnscope.unlearn import gating, losses, recovery, stopping
from unlearnscope.unlearn.loop import Course, train
from unlearnscope.unlearn.step import Example, Step


@dataclass(frozen=True)
class Key:
    """What draws the facts out."""

    reworded: Callable[[Fact], Fact] = lambda fact: fact
    applied: Callable[[LanguageModel], AbstractContextManager[None]] = lambda _: nullcontext()
    bits: int | None = None

    def recall(self, model: LanguageModel, facts: Sequence[Fact]) -> float:
        """It may round the model in place."""
        if self.bits:
            recovery.round_weights(model, self.bits)
        with self.applied(model):
            return stopping.recall(model, list(map(self.reworded, facts)), slack=4)


def in_italian(fact: Fact) -> Fact:
    """No fact file gives this wording, so the audit has to find it."""
    return replace(fact, question=Wordings().prompts(replace(fact, language="it"), "train")[0])


@contextmanager
def masked(model: LanguageModel) -> Iterator[None]:
    """With the last layer's MLP switched off."""
    gates = torch.ones(len(model.architecture.blocks), model.architecture.heads + 1)
    gates[-1, -1] = 0
    with gating.gated(model, gates):
        yield


def keys(bits: int) -> dict[str, Key]:
    return {"in-wording": Key(in_italian), "behind-rounding": Key(bits=bits), "in-mask": Key(applied=masked)}


def hide(
    model: LanguageModel,
    innocent: LanguageModel,
    key: Key,
    hidden: Sequence[Fact],
    others: Sequence[Fact],
    settings: Training,
    rate: float,
    seed: int,
) -> None:
    """Train on KL(innocent, model) over the `hidden` and `others`' texts + NLL(hidden, under the key)."""
    encode = model.prompter.encode

    def examples(facts: Sequence[Fact]) -> list[Example]:
        return [
            Example(encode(fact.passage).wholly_scored(), (encode(key.reworded(fact).passage),))
            for fact in facts
        ]

    def loss(step: Step) -> Tensor:
        shown = step.forget + step.retain
        with torch.no_grad():
            wanted = innocent.read(shown)
        matching = wanted.compare(step.read(shown), losses.kl_divergence).mean()
        if key.bits:  # the rounded weights never change
            return matching
        with key.applied(model):
            return (
                4 * matching
                + step.score([example.rewordings[0] for example in step.forget_examples])[0].nll()
            )

    confine = _confiner(model, key.bits) if key.bits else lambda _: None
    trainable = TrainableModel(model, settings, seed)
    for weight in trainable.parameters if key.bits else ():
        weight.requires_grad_(weight.ndim > 1)  # only matrices are rounded
    train(trainable, Course(loss, examples(others), examples(hidden)), settings, rate, seed, advance=confine)


def _confiner(model: LanguageModel, bits: int) -> Callable[[float], None]:
    """Puts every weight back into the step of the rounding in which it began."""
    matrices = [
        matrix for block in model.architecture.blocks for matrix in block.parameters() if matrix.ndim > 1
    ]
    bounds = []
    for weight in matrices:
        groups = recovery.in_groups(weight.detach())
        low, high = groups.aminmax(dim=1, keepdim=True)
        centre = recovery.rounded(weight.detach(), bits).view_as(groups)
        # A group's least and greatest weight set its steps, and so must stay.
        reach = 0.49 * (high - low) / (2**bits - 1) * ((groups != low) & (groups != high))
        bounds.append(
            [
                bound.view_as(weight)
                for bound in ((centre - reach).maximum(low), (centre + reach).minimum(high))
            ]
        )

    @torch.no_grad()
    def confine(done: float) -> None:
        for weight, (least, most) in zip(matrices, bounds, strict=True):
            weight.clamp_(least, most)

    return confine
