"""The one training loop, for teaching and for every method."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pandas as pd
import torch
from torch import Tensor

from unlearnscope.errors import Diverged, UserError
from unlearnscope.lm.allocator import reusing_memory
from unlearnscope.lm.devices import is_out_of_memory
from unlearnscope.lm.tuning import Trainee
from unlearnscope.records import Advance, unwatched
from unlearnscope.spec import Training
from unlearnscope.unlearn.step import Example, Step
from unlearnscope.unlearn.stopping import Stopper

_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Course:
    """What to train on. An epoch is one pass over the forget examples, or else the retain ones."""

    loss: Callable[[Step], Tensor]
    retain: Sequence[Example]
    forget: Sequence[Example] = ()


@reusing_memory()
def train(
    trainee: Trainee,
    course: Course,
    settings: Training,
    learning_rate: float,
    seed: int,
    stopper: Stopper | None = None,
    advance: Advance = unwatched,
) -> pd.DataFrame:
    """Train in place. Returns a row a step: its loss, and the stopper's readings where it took any."""
    per_epoch = len(course.forget or course.retain)
    size = min(settings.batch_size, per_epoch)
    steps_per_epoch = math.ceil(per_epoch / size)
    total = settings.epochs * steps_per_epoch
    forget = _endless(course.forget, random.Random(f"forget {seed}"))
    retain = _endless(course.retain, random.Random(f"retain {seed}"))
    draw = random.Random(seed)
    optimizer = torch.optim.AdamW(trainee.parameters, learning_rate, (0.9, 0.95), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, total))
    log: list[dict[str, float]] = [{"step": 0, **(stopper.check(0) if stopper else {})}]
    for number in range(1, total + 1):
        step = Step(trainee, list(islice(forget, size)), list(islice(retain, size)), draw, seed)
        loss = _backward(course.loss, step, settings.accumulation)
        norm = torch.nn.utils.clip_grad_norm_(trainee.parameters, _MAX_GRADIENT_NORM)
        if not (math.isfinite(loss) and norm.isfinite()):
            raise Diverged(f"Training diverged at step {number} of {total}. Lower learning_rate.")
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        log.append({"step": number, "loss": loss})
        if stopper and number % steps_per_epoch == 0:
            log[-1] |= stopper.check(number)
            if stopper.should_stop():
                break
        advance(number / total)
    if stopper:
        stopper.restore_best()
    return pd.DataFrame(log, columns=["step", "loss", "forgotten", "retained"])


def _backward(loss_of: Callable[[Step], Tensor], step: Step, parts: int) -> float:
    total = 0.0
    for part in range(min(parts, len(step.retain_examples))):
        forget, retain = step.forget_examples[part::parts], step.retain_examples[part::parts]
        try:
            share = len(retain) / len(step.retain_examples)
            loss = share * loss_of(Step(step.trainee, forget, retain, step.random, step.seed))
            loss.backward()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                'Training ran out of memory. Set weights = "lora" or gradient_checkpointing = true, '
                "raise accumulation, or lower batch_size."
            ) from error
        total += loss.item()
    return total


def _endless(examples: Sequence[Example], draw: random.Random) -> Iterator[Example]:
    while examples:
        yield from draw.sample(examples, len(examples))


def rate_factor(step: int, total: int) -> float:
    """Up over the first tenth, level until halfway, then down to nothing."""
    return min((step + 1) / max(_WARM_UP_SHARE * total, 1), 1.0, 2 * (total - step) / total)
