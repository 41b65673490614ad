"""A step's gradient, in as many parts as the memory needs."""

import gc
from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.study.training_settings import Training, Unlearning
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.step import Step


class Backward:
    """If memory runs out, the step is done again in a leaner way, which later steps keep."""

    def __init__(self, loss: Callable[[Step], Tensor], settings: Training) -> None:
        self._loss, self._settings, self._parts = loss, settings, settings.accumulation

    def __call__(self, step: Step) -> float:
        """Leaves the gradient in the weights, and returns the loss."""
        draws = step.random.getstate()
        while True:
            try:
                return self._in_parts(step)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if self._parts < len(step.retain_examples) and _can_split(self._settings):
                    self._parts *= 2
                elif step.trainable.model.kept_tokens:
                    step.trainable.model.kept_tokens = 0  # gradient checkpointing
                else:
                    raise self._no_room(step) from error
            # Out here, as the error's traceback holds the failed pass's activations.
            for weight in step.trainable.parameters:
                weight.grad = None
            step.random.setstate(draws)
            gc.collect()

    def _in_parts(self, step: Step) -> float:
        total, parts = 0.0, self._parts
        for part in range(min(parts, len(step.retain_examples))):
            forget, retain = step.forget_examples[part::parts], step.retain_examples[part::parts]
            share, replay = len(retain) / len(step.retain_examples), step.replay[part::parts]
            piece = replace(step, forget_examples=forget, retain_examples=retain, replay=replay)
            if replay:
                piece = replace(piece, replay_scale=len(replay) / len(step.replay) / share)
            loss = share * self._loss(piece)
            loss.backward()
            total += loss.item()
        return total

    def _no_room(self, step: Step) -> UserError:
        settings = self._settings
        if self._parts >= len(step.retain_examples):
            return out_of_memory(settings, "on one example at a time, even with gradient checkpointing")
        if isinstance(settings, Unlearning) and settings.is_users_code:
            cure = "Raise accumulation if your loss is a mean over the texts, or else lower batch_size."
        else:
            cure = "This loss compares the texts of a batch, so it cannot be split: lower batch_size."
        return UserError(f"Training ran out of memory, even with gradient checkpointing. {cure}")


def out_of_memory(settings: Training, when: str) -> UserError:
    cure = 'precision = "bfloat16"' if settings.weights == "lora" else 'weights = "lora"'
    return UserError(f"Training ran out of memory {when}. Use a larger device, or {cure}.")


def _can_split(settings: Training) -> bool:
    """A user's own loss may compare the texts of a batch, unless the study already splits it."""
    if not isinstance(settings, Unlearning) or settings.accumulation > 1:
        return True
    return not (settings.is_users_code or METHODS[settings.method].contrastive)
