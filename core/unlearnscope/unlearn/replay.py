"""Replay: while it is taught, a model is held to what the base predicts on texts that the base wrote."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.decoding import unprompted_texts
from unlearnscope.lm.run.forward_pass import Reading
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import ReferenceStates, TrainableModel
from unlearnscope.records import Advance, unwatched
from unlearnscope.unlearn import losses
from unlearnscope.unlearn.step import Step

_TOKENS = 16  # in a text: many short ones cover more ground than a few long ones
_TAUGHT_PER_TEXT = 4
_MOST_TEXTS = 1024
_SAMPLE = 16  # texts
_UNIFORM_SHARE = 0.98

ReadBase = Callable[[Sequence[Encoded]], Reading]


def batches(
    model: LanguageModel, batch_size: int, steps: int, seed: int, advance: Advance = unwatched
) -> list[list[Encoded]]:
    """A batch of new texts for each step, as far as that is affordable. An untrained base gets none."""
    size = math.ceil(batch_size / _TAUGHT_PER_TEXT)
    texts = unprompted_texts(model, size * min(steps, math.ceil(_MOST_TEXTS / size)), _TOKENS, seed, advance)
    if _is_untrained(model, texts[:_SAMPLE]):
        return []
    return [texts[start : start + size] for start in range(0, len(texts), size)]


@torch.no_grad()
def _is_untrained(model: LanguageModel, own_texts: Sequence[Encoded]) -> bool:
    """It then predicts its own texts no better than a uniform guess, and has no ability to keep."""
    loss = model.score([text.wholly_scored() for text in own_texts])[0].nll()
    return float(loss) > _UNIFORM_SHARE * math.log(model.vocabulary_size)


@torch.no_grad()
def base_reader(trainable: TrainableModel, texts: Sequence[Encoded]) -> ReadBase:
    """Reads those texts as the model does now, however it is trained afterwards."""
    model = trainable.model
    if model.network.get_output_embeddings().weight.requires_grad:
        trainable.keep_reference()
        return trainable.read_reference
    # The head stays as it is, so the states are all that must be kept, and no copy of the weights.
    read = partial(ReferenceStates(room=sys.maxsize).read, model, layer=None)
    in_batches(
        texts, lambda batch: [read(batch)] * len(batch), size=len, order=len, budget=model.batch_tokens
    )
    return read


def loss_with_replay(step: Step, read_base: ReadBase, weight: float) -> Tensor:
    """NLL(taught texts) + weight * KL(base, model) per token of the replayed texts."""
    if not step.replay:
        return step.score(step.retain)[0].nll()
    taught, replayed = step.read_together(step.retain, step.replay)
    divergence = read_base(step.replay).compare(replayed, losses.kl_divergence).mean()
    return taught.nll() + weight * step.replay_scale * divergence
