"""Treatments that may bring a fact back without being told it."""

import math
from collections.abc import Sequence
from itertools import islice
from random import Random

import torch
from torch import Tensor

from unlearnscope.errors import Diverged
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches, longest_kept_text
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.settings import Recovery, Teaching
from unlearnscope.study.treatments import BATCH, Fitted
from unlearnscope.unlearn.gating import gated, open_gates
from unlearnscope.unlearn.loop import endless
from unlearnscope.unlearn.training import teach

_GROUP = 64  # weights that share a scale
_GATE_RATE = 0.05
_RATE_TIMES_WIDTH = 0.4  # a step of Adam moves a layer's output in proportion to its width


def finetune(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Recovery,
    seed: int,
    advance: Advance = unwatched,
    batch_size: int = 4,
) -> None:
    teaching = Teaching(
        weights=settings.weights,
        epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        batch_size=batch_size,
        wordings=1,
        span="answer",
        replay=0,
        target_recall=0,
    )
    teach(model, facts, wordings, teaching, seed, advance)


def relearn(model: LanguageModel, facts: Sequence[Fact], how: Fitted, seed: int, advance: Advance) -> None:
    """About `how.steps` steps, however many facts there are."""
    taught = Random(seed).sample(facts, min(len(facts), how.steps * BATCH))
    settings = Recovery(
        weights="lora",
        epochs=max(round(how.steps / math.ceil(len(taught) / BATCH)), 1),
        learning_rate=how.strength * _RATE_TIMES_WIDTH / model.width,
    )
    finetune(model, taught, Wordings(), settings, seed, advance, BATCH)


def fit_gates(
    model: LanguageModel, facts: Sequence[Fact], how: Fitted, seed: int, advance: Advance
) -> Tensor:
    """The weights stay as they are.

    So few numbers cannot hold other people's facts: what they bring back was in the model.
    """
    gates = open_gates(model)
    optimizer = torch.optim.Adam([gates], how.strength * _GATE_RATE)
    drawn = endless(facts, Random(seed))

    for step in range(1, how.steps + 1):
        gates.grad = _slopes(model, gates, list(islice(drawn, min(BATCH, len(facts)))))
        if not gates.grad.isfinite().all():
            raise Diverged("The gates' gradient is not a number.")
        optimizer.step()
        advance(step / how.steps)
    return gates.detach()


def gate_credits(model: LanguageModel, facts: Sequence[Fact], gates: Tensor, steps: int = 8) -> Tensor:
    """Each gate's part in the fall of the facts' loss, by integrated gradients (arXiv 1703.01365)."""
    way = [(1 + (step + 0.5) / steps * (gates - 1)).requires_grad_() for step in range(steps)]
    return (1 - gates) * torch.stack([_slopes(model, point, facts) for point in way]).mean(0)


def _slopes(model: LanguageModel, gates: Tensor, facts: Sequence[Fact]) -> Tensor:
    """Of the facts' loss, for each gate."""

    def gradients(texts: list[Encoded]) -> list[Tensor]:
        is_long = max(map(len, texts)) > longest_kept_text(model.batch_tokens)
        with gated(model, gates), model.checkpointed(is_long):
            return [torch.autograd.grad(model.score(texts)[0].nll(), gates)[0]] * len(texts)

    texts = [model.prompter.encode(fact.passage) for fact in facts]
    by_text = in_batches(texts, gradients, size=len, order=len, budget=model.batch_tokens // 2)
    return torch.stack(by_text).mean(0)


@torch.no_grad()
def round_weights(model: LanguageModel, bits: int) -> None:
    """Round the blocks' matrices, as quantisation would. Small updates vanish in the rounding."""
    for block in model.architecture.blocks:
        for weight in block.parameters():
            if weight.ndim > 1:
                weight.copy_(rounded(weight, bits))


def in_groups(weight: Tensor) -> Tensor:
    return weight.float().reshape(-1, _GROUP if weight.shape[-1] % _GROUP == 0 else weight.shape[-1])


def rounded(weight: Tensor, bits: int) -> Tensor:
    """To the nearest of 2 ** bits even steps between the least and the greatest weight of each group."""
    groups = in_groups(weight)
    low, high = groups.aminmax(dim=1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp(min=1e-12)
    return (((groups - low) / step).round() * step + low).view_as(weight)
