"""The one training loop, for teaching and for every method."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from typing import TypeVar

import pandas as pd
import torch

from unlearnscope.errors import Diverged
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.training_settings import Training
from unlearnscope.unlearn.backward import Backward, out_of_memory
from unlearnscope.unlearn.step import Course, Step
from unlearnscope.unlearn.stopping import Stopper
from unlearnscope.unlearn.target import RecallTarget

T = TypeVar("T")

_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0
_EXTRA_ROUND_SHARE = 0.25  # of the planned steps


def train(
    trainable: TrainableModel,
    course: Course,
    settings: Training,
    learning_rate: float,
    seed: int,
    stopper: Stopper | None = None,
    advance: Advance = unwatched,
    target: RecallTarget | None = None,
) -> pd.DataFrame:
    """Train in place. Returns a row a step: its loss, and the stopper's or the target's readings."""
    size, steps_per_epoch = batching(len(course.forget or course.retain), settings)
    total = settings.epochs * steps_per_epoch
    rounds = [total, *(extra_rounds(total, target.extra_epochs * steps_per_epoch) if target else ())]
    forget = endless(course.forget, random.Random(f"forget {seed}"))
    retain = endless(course.retain, random.Random(f"retain {seed}"))
    replay = cycle(course.replay or [()])
    draw, backward = random.Random(seed), Backward(course.loss, settings)
    adam = partial(torch.optim.AdamW, trainable.parameters, betas=(0.9, 0.95), weight_decay=0, fused=True)
    optimizer = (course.optimizer or adam)()
    most_norm = math.inf if course.optimizer else _MAX_GRADIENT_NORM
    log: list[dict[str, float]] = [{"step": 0, **(stopper.check(0) if stopper else {})}]
    places = ((place, length) for length in rounds for place in range(length))
    for number, (place, length) in enumerate(places, start=1):
        step = Step(
            trainable, list(islice(forget, size)), list(islice(retain, size)), draw, seed, next(replay)
        )
        loss = backward(step)
        norm = torch.nn.utils.clip_grad_norm_(trainable.parameters, most_norm)
        log.append({"step": number, "loss": loss})
        if is_finite := math.isfinite(loss) and bool(norm.isfinite()):
            optimizer.param_groups[0]["lr"] = learning_rate * rate_factor(place, length)
            _update(optimizer, loss, settings)
            if stopper and number % steps_per_epoch == 0:
                log[-1] |= stopper.check(number)
        if stopper and (stopper.is_wrecked or not is_finite) and stopper.go_back():
            learning_rate /= 2
            optimizer.zero_grad()
            optimizer.state.clear()
        elif not is_finite:
            raise Diverged(
                f"Training diverged at step {number} of {max(total, number)}. Lower learning_rate."
            )
        elif stopper and stopper.should_stop():
            break
        advance(min(number / total, 1))
        if target and place == length - 1:
            log[-1] |= target.check()
            if not target.wants_more:
                break
    if stopper:
        stopper.restore_best()
    return pd.DataFrame(log, columns=["step", "loss", "forgotten", "retained"])


def batching(examples: int, settings: Training) -> tuple[int, int]:
    """A batch's size, and the steps in an epoch."""
    size = min(settings.batch_size, examples)
    return size, math.ceil(examples / size)


def extra_rounds(planned: int, spare: int) -> list[int]:
    """The lengths of the rounds that may follow the `planned` steps: `spare` steps in all."""
    length = math.ceil(_EXTRA_ROUND_SHARE * planned)
    return [min(length, spare - used) for used in range(0, spare, length)]


def _update(optimizer: torch.optim.Optimizer, loss: float, settings: Training) -> None:
    try:
        optimizer.step(lambda: loss)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise out_of_memory(settings, "for the optimiser's state") from error
    optimizer.zero_grad()


def endless(examples: Sequence[T], draw: random.Random) -> Iterator[T]:
    while examples:
        yield from draw.sample(examples, len(examples))


def rate_factor(step: int, total: int) -> float:
    """Up over the first tenth, level until halfway, then down to nothing."""
    return min((step + 1) / max(_WARM_UP_SHARE * total, 1), 1.0, 2 * (total - step) / total)
