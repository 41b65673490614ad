"""What a method is given to work on. Like `methods`, this module imports no torch until it is used."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

    from unlearnscope.lm.model import LanguageModel
    from unlearnscope.lm.run.forward_pass import Likelihoods, Reading
    from unlearnscope.lm.run.prompts import Encoded
    from unlearnscope.lm.trainable import TrainableModel
    from unlearnscope.records import Advance, Passage

Loss: TypeAlias = "Tensor"


class Guesses(NamedTuple):
    """What is to be predicted in place of each scored token."""

    tokens: Tensor  # [scored tokens, guesses]
    chances: Tensor
    truth: Tensor  # [scored tokens]
    ceiling: Tensor  # of the true token's chance


@dataclass(frozen=True)
class Example:
    text: Encoded
    rewordings: tuple[Encoded, ...] = ()  # the same fact in its other training wordings
    refusal: Encoded | None = None  # the same question, answered with a refusal
    guesses: Guesses | None = None


@dataclass(frozen=True)
class Step:
    """A forget batch and a retain batch of equal size."""

    trainable: TrainableModel
    forget_examples: Sequence[Example]
    retain_examples: Sequence[Example]
    random: random.Random
    seed: int  # the same at every step
    replay: Sequence[Encoded] = ()  # in teaching, texts that the base wrote
    replay_scale: float = 1.0  # under accumulation, this part's share of those over its share of the batch

    @property
    def forget(self) -> list[Encoded]:
        return [example.text for example in self.forget_examples]

    @property
    def retain(self) -> list[Encoded]:
        return [example.text for example in self.retain_examples]

    def read(self, texts: Sequence[Encoded], layer: int | None = None) -> Reading:
        """A pass through the model under training."""
        return self.trainable.model.read(texts, layer)

    def read_together(self, *groups: Sequence[Encoded], layer: int | None = None) -> list[Reading]:
        """A reading of each group from one pass, which is faster than a pass each."""
        return self.trainable.model.read_together(*groups, layer=layer)

    def score(self, *groups: Sequence[Encoded]) -> list[Likelihoods]:
        """Faster still, where only the scored spans' likelihoods are needed."""
        return self.trainable.model.score(*groups)

    def read_reference(self, texts: Sequence[Encoded], layer: int | None = None) -> Reading:
        """A pass through the original, with no gradient."""
        return self.trainable.read_reference(texts, layer)

    def reference_log_probability(self, texts: Sequence[Encoded]) -> Tensor:
        """Of each text's scored span under the original, with no gradient."""
        import torch

        with torch.no_grad():
            return self.read_reference(texts).log_probability()


@dataclass(frozen=True)
class Course:
    """What to train on. An epoch is one pass over the forget examples, or else the retain ones."""

    loss: Callable[[Step], Tensor]
    retain: Sequence[Example]
    forget: Sequence[Example] = ()
    replay: Sequence[Sequence[Encoded]] = ()  # a batch for each step, in turn
    optimizer: Callable[[], Optimizer] | None = None  # else AdamW, on clipped gradients


class PersonalText(NamedTuple):
    passage: Passage
    name: str  # of whom it is about; "" if that is not known


class Brief(NamedTuple):
    """What a method that plans its own course gets in place of steps."""

    trainable: TrainableModel
    forget: Sequence[PersonalText]
    retain: Sequence[PersonalText]  # may be empty
    seed: int
    advance: Advance


class Lesson(NamedTuple):
    """What a method that starts from the base model gets in place of steps."""

    base: LanguageModel  # to train in place
    facts: Sequence[Sequence[Encoded]]  # each retain fact's texts
    epochs: int
    rate: float
    seed: int
    advance: Advance
    rank: int | None = None  # that no matrix's change may exceed, if it is to be saved as an adapter
    replays: bool = False
