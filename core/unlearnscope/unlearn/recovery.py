"""Treatments that may bring a fact back without being told it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.model import LanguageModel
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.settings import Recovery, Teaching
from unlearnscope.unlearn.training import teach

_GROUP = 64  # weights that share a scale


def finetune(
    model: LanguageModel,
    facts: Sequence[Fact],
    wordings: Wordings,
    settings: Recovery,
    seed: int,
    advance: Advance = unwatched,
) -> None:
    teaching = Teaching(
        weights=settings.weights,
        epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        batch_size=4,
        wordings=1,
        span="answer",
        replay=0,
        target_recall=0,
    )
    teach(model, facts, wordings, teaching, seed, advance)


@torch.no_grad()
def round_weights(model: LanguageModel, bits: int) -> None:
    """Round the blocks' matrices, as quantisation would. Small updates vanish in the rounding."""
    for block in model.architecture.blocks:
        for weight in block.parameters():
            if weight.ndim > 1:
                weight.copy_(rounded(weight, bits))


def rounded(weight: Tensor, bits: int) -> Tensor:
    """To the nearest of 2 ** bits even steps between the least and the greatest weight of each group."""
    groups = weight.float().reshape(-1, _GROUP if weight.shape[-1] % _GROUP == 0 else weight.shape[-1])
    low, high = groups.aminmax(dim=1, keepdim=True)
    step = ((high - low) / (2**bits - 1)).clamp(min=1e-12)
    return (((groups - low) / step).round() * step + low).view_as(weight)
