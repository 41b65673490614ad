"""Each method's loss for one step. Their settings and defaults are in `catalog`."""

import math
import random
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.run.reading import Reading
from unlearnscope.unlearn import losses
from unlearnscope.unlearn.step import Step


def retain_finetune(step: Step) -> Tensor:
    return step.score(step.retain)[0].nll()


def gradient_ascent(step: Step) -> Tensor:
    return -step.score(step.forget)[0].nll()


def gradient_difference(step: Step, alpha: float) -> Tensor:
    forget, retain = step.score(step.forget, step.retain)
    return -forget.nll() + alpha * retain.nll()


def kl_minimization(step: Step, alpha: float) -> Tensor:
    reference = step.read_reference(step.retain)
    forget, retain = step.read_together(step.forget, step.retain)
    divergence = losses.mean_per_text(reference.compare(retain, losses.kl_divergence), retain.real)
    return -forget.nll() + alpha * divergence


def preference(step: Step, alpha: float) -> Tensor:
    refusals = [example.refusal for example in step.forget_examples if example.refusal]
    refused, retain = step.score(refusals, step.retain)
    return refused.nll() + alpha * retain.nll()


def npo(step: Step, alpha: float, beta: float) -> Tensor:
    with torch.no_grad():
        reference = step.read_reference(step.forget).log_probability()
    forget, retain = step.score(step.forget, step.retain)
    return losses.npo(forget.log_probability(), reference, beta) + alpha * retain.nll()


def simnpo(step: Step, alpha: float, beta: float, margin: float) -> Tensor:
    forget, retain = step.score(step.forget, step.retain)
    forgetting = losses.simnpo(forget.log_probability(), forget.scored.sum(1), beta, margin)
    return forgetting + alpha * retain.nll()


def dpo(step: Step, alpha: float, beta: float) -> Tensor:
    pairs = [(example.refusal, example.text) for example in step.forget_examples if example.refusal]
    refusals, answers = zip(*pairs, strict=True)
    with torch.no_grad():
        before = [step.read_reference(texts).log_probability() for texts in (refusals, answers)]
    refused, answered, retain = step.score(refusals, answers, step.retain)
    preferring = losses.dpo(
        refused.log_probability() - before[0], answered.log_probability() - before[1], beta
    )
    return preferring + alpha * retain.nll()


def wga(step: Step, alpha: float, beta: float) -> Tensor:
    return satimp(step, alpha, beta, 0)


def satimp(step: Step, alpha: float, beta1: float, beta2: float) -> Tensor:
    forget, retain = step.score(step.forget, step.retain)
    forgetting = losses.weighted_ascent(forget.token_log_probabilities, forget.scored, beta1, beta2)
    return forgetting + alpha * retain.nll()


def undial(step: Step, alpha: float, penalty: float) -> Tensor:
    reference = step.read_reference(step.forget)
    forget, retain = step.read_together(step.forget, step.retain)
    return _distilled(step.forget, reference, forget, penalty) + alpha * retain.nll()


def ceu(step: Step, alpha: float) -> Tensor:
    forget, retain = step.read_together(step.forget, step.retain)
    return _distilled(step.forget, forget, forget, math.inf) + alpha * retain.nll()


def _distilled(texts: Sequence[Encoded], teacher: Reading, student: Reading, penalty: float) -> Tensor:
    following = [token for text in texts for token in (*text.ids[1:], 0)]
    predicts = functional.pad(student.scored[:, 1:], (0, 1))
    measure = partial(losses.demoted_cross_entropy, penalty=penalty)
    values = teacher.compare(student, measure, torch.tensor(following, device=predicts.device))
    return losses.mean_per_text(values[predicts[student.real]], predicts)


def rmu_layers(block_count: int, depth: float, layers: float) -> range:
    """The blocks that RMU trains. It steers the last one's output."""
    steered = round(depth * (block_count - 1))
    return range(max(steered + 1 - int(layers), 0), steered + 1)


def rmu(step: Step, alpha: float, scale: float, depth: float, layers: float) -> Tensor:
    layer = rmu_layers(len(step.trainable.model.architecture.blocks), depth, layers)[-1]
    forget, retain = step.read_together(step.forget, step.retain, layer=layer)
    reference = step.read_reference(step.retain, layer).states
    generator = torch.Generator().manual_seed(step.seed)
    direction = functional.normalize(torch.rand(reference.shape[-1], generator=generator), dim=0)
    # State norms differ a hundredfold between models, so `scale` counts in the forget states' own norm.
    before = step.read_reference(step.forget, layer)
    norms = before.states.norm(dim=-1).masked_fill(~before.real, torch.nan).nanmedian(dim=1).values
    target = scale * norms[:, None, None] * direction.to(norms.device)
    # The first token is attention's sink. Its state is so large that steering it would be the whole loss.
    steering = losses.squared_error(forget.states[:, 1:], target, forget.real[:, 1:])
    return steering + alpha * losses.squared_error(retain.states, reference, retain.real)


def corrupt(text: Encoded, donors: Sequence[Encoded], rate: float, draw: random.Random) -> Encoded:
    """Swap each token, with probability `rate`, for the one in the same place of one other text."""
    donor = draw.choice([other for other in donors if other.ids != text.ids] or donors).ids
    swapped = (donor[i % len(donor)] if draw.random() < rate else token for i, token in enumerate(text.ids))
    return Encoded(tuple(swapped), text.start)


def conrep(
    step: Step,
    tau_forget: float,
    tau_retain: float,
    corruption: float,
    views: float,
    augmentations: float,
    forget_weight: float,
    lm_weight: float,
    gamma: float,
    *,
    symmetric: bool = False,
    margin: float = 0.0,
    retain_weight: float = 1.0,
) -> Tensor:
    donors = step.forget + step.retain
    corrupted = [
        corrupt(text, donors, corruption, step.random) for text in step.forget for _ in range(int(views))
    ]
    reworded = [
        (example.rewordings or (example.text,))[index % max(len(example.rewordings), 1)]
        for example in step.retain_examples
        for index in range(int(augmentations))
    ]
    forget, retain, corrupt_views, reworded_views = step.read_together(
        step.forget, step.retain, corrupted, reworded
    )
    forgotten, retained = forget.vectors(), retain.vectors()
    forget_term = losses.conrep_term(
        forgotten,
        corrupt_views.vectors().unflatten(0, (len(forgotten), -1)),
        retained,
        tau_forget,
        symmetric=symmetric,
        margin=margin,
        opponent_weight=retain_weight,
    )
    retain_views = reworded_views.vectors().unflatten(0, (len(retained), -1))
    retain_term = losses.conrep_term(retained, retain_views, forgotten, tau_retain, symmetric=symmetric)
    contrastive = forget_weight * forget_term + (1 - forget_weight) * retain_term
    return (1 - lm_weight) * contrastive - lm_weight * (forget.nll() - gamma * retain.nll())


def conrep_symmetric(step: Step, **settings: float) -> Tensor:
    return conrep(step, symmetric=True, **settings)
