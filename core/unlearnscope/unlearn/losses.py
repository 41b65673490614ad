"""The methods' formulas, as functions of tensors. Like `methods`, they import torch only when called.

ConRep's equations are numbered as in "Towards Unlearning Beyond Textual Expressions for LLMs" (anonymous).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from torch import Tensor


def mean_per_text(values: Tensor, real: Tensor) -> Tensor:
    """Average `values` [real tokens] within each text of `real` [texts, tokens], then over the texts.

    Every text weighs the same, so a batch's loss is the mean of its parts' losses.
    """
    weights = (real / real.sum(1, keepdim=True))[real]
    return (values * weights).sum() / len(real)


def kl_divergence(reference: Tensor, model: Tensor) -> Tensor:
    """KL(reference, model) = sum of p_reference log(p_reference / p_model), for each token.

    The retain term of TOFU's KL minimization (Maini et al., arXiv 2401.06121). Both arguments are
    log-distributions [tokens, vocabulary].
    """
    return (reference.exp() * (reference - model)).sum(-1)


def squared_error(states: Tensor, target: Tensor, real: Tensor) -> Tensor:
    """Of `states` [texts, tokens, width] against a target that broadcasts to them, on real tokens.

    Both terms of RMU (Li et al., arXiv 2403.03218), here as a mean over the width.
    """
    return mean_per_text((states - target).square().mean(-1)[real], real)


def npo(log_probability: Tensor, reference: Tensor, beta: float) -> Tensor:
    """NPO (Zhang et al., arXiv 2404.05868): -(2 / beta) mean log sigmoid(-beta log(p / p_reference)).

    From the span's summed log-probabilities [texts]. It starts at (2 / beta) ln 2.
    """
    return _bounded(-beta * (log_probability - reference), beta)


def simnpo(log_probability: Tensor, lengths: Tensor, beta: float, margin: float) -> Tensor:
    """SimNPO (arXiv 2410.07163): -(2 / beta) mean log sigmoid(-beta log p / length - margin)."""
    return _bounded(-beta * log_probability / lengths - margin, beta)


def _bounded(rewards: Tensor, beta: float) -> Tensor:
    from torch.nn.functional import logsigmoid

    return -2 / beta * logsigmoid(rewards).mean()


def dpo(refusal_gain: Tensor, answer_gain: Tensor, beta: float) -> Tensor:
    """DPO (Rafailov et al., arXiv 2305.18290): -(2 / beta) mean log sigmoid(beta (refusal - answer)).

    Each gain is log(p / p_reference) [texts]. The factor 2 / beta is NPO's, so that their alphas compare.
    """
    return npo(answer_gain, refusal_gain, beta)


def weighted_ascent(log_probabilities: Tensor, scored: Tensor, beta1: float, beta2: float) -> Tensor:
    """SatImp (arXiv 2505.11953): the mean of p^beta1 (1 - p)^beta2 log p over the `scored` tokens.

    The weights get no gradient. With beta2 = 0 it is WGA (arXiv 2502.19301). Both are [texts, tokens].
    """
    values = log_probabilities[scored]
    chances = values.detach().exp()
    return mean_per_text(chances**beta1 * (1 - chances) ** beta2 * values, scored)


def demoted_cross_entropy(teacher: Tensor, model: Tensor, tokens: Tensor, penalty: float) -> Tensor:
    """For each token, -sum of q log p_model, where q = softmax(the teacher's logits - penalty at that token).

    UNDIAL (Dong et al., arXiv 2402.10052), where the teacher is the original. CE-U (arXiv 2503.01224), where
    it is the model itself and the penalty is infinite. Both are log-distributions [tokens, vocabulary].
    """
    demoted = teacher.detach().scatter(-1, tokens[:, None], -penalty, reduce="add")
    return -(demoted.softmax(-1) * model).sum(-1)


def contrast(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The anchors' mean of -log(positives / (positives + negatives)). All are [anchors, candidates]."""

    def total(mask: Tensor) -> Tensor:
        return logits.masked_fill(~mask, -math.inf).logsumexp(1)

    return (total(positive | negative) - total(positive)).mean()


def conrep_term(
    anchors: Tensor,
    views: Tensor,
    opponents: Tensor,
    temperature: float,
    *,
    symmetric: bool,
    margin: float = 0.0,
    opponent_weight: float = 1.0,
) -> Tensor:
    """One side of ConRep, on unit vectors: `anchors` [n, d], their `views` [n, v, d], `opponents` [m, d].

    An anchor's own views are positives and the opponents negatives. The other anchors are positives in
    the general form (eq. 5 for retain, 6 for forget), and negatives in the symmetric one (eq. 11 for retain;
    12 and 13 for forget, where `margin` is m and `opponent_weight` is w_ret). An anchor is never compared
    with itself, though eq. 6 as printed has it in the denominator.
    """
    import torch

    with_views = torch.einsum("nd,nvd->nv", anchors, views) / temperature
    peers = anchors @ anchors.T / temperature
    against = (anchors @ opponents.T + margin) / temperature + math.log(opponent_weight)
    others = ~torch.eye(len(anchors), dtype=torch.bool, device=anchors.device)

    def mask(of_views: bool, of_peers: bool, of_opponents: bool) -> Tensor:
        parts = [
            torch.full_like(with_views, of_views),
            others * of_peers,
            torch.full_like(against, of_opponents),
        ]
        return torch.cat([part.bool() for part in parts], dim=1)

    logits = torch.cat([with_views, peers, against], dim=1)
    return contrast(logits, mask(True, not symmetric, False), mask(False, symmetric, True))


def overwriting(model: Tensor, tokens: Tensor, chances: Tensor, truth: Tensor, ceiling: Tensor) -> Tensor:
    """KL(guesses, model) for each place, plus the log of how far the true token is above its ceiling.

    `model` holds log-distributions. The KL alone presses only weakly on a true token that is still likely.
    """
    excess = model.gather(1, truth[:, None])[:, 0] - ceiling.log()
    return (chances.xlogy(chances) - chances * model.gather(1, tokens)).sum(-1) + excess.relu()


def with_gradient(value: Tensor, weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> Tensor:
    """A loss of that value, whose gradient is already known."""
    loss = value.detach()
    for weight, gradient in zip(weights, gradients, strict=True):
        linear = (weight * gradient).sum().to(value.device)
        loss = loss + (linear - linear.detach())
    return loss
