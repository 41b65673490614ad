"""MALTO's statistics of attention maps, hidden states and logits, over the real tokens of a padded batch."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def attention_measures(attention: Tensor, real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From `attention` [texts, heads, tokens, tokens]: each head's entropy and focus, and the layer's six."""
    attention = attention.float()
    count = real.sum(1)
    place = torch.arange(real.shape[1], device=real.device)
    back = place[:, None] - place  # how far a cell looks back
    cells = real[:, :, None] & (back >= 0)
    mean_map = attention.mean(1) * cells
    cell_count = cells.sum((1, 2))
    below = cells & (mean_map < (mean_map.sum((1, 2)) / cell_count)[:, None, None])
    layer = [
        _mean(_entropy_bits(mean_map), real),
        _mean(mean_map.amax(-1), real),
        below.sum((1, 2)) / cell_count,
        mean_map.diagonal(-1, 1, 2).sum(1) / (count - 1).clamp(min=1),
        mean_map.diagonal(0, 1, 2).sum(1) / count,
        (mean_map * back).sum((1, 2)) / mean_map.sum((1, 2)),
    ]
    per_head = real[:, None]
    return (
        _mean(_entropy_bits(attention), per_head),
        _mean(attention.amax(-1), per_head),
        torch.stack(layer, 1),
    )


def transition_measures(before: Tensor, after: Tensor, real: Tensor) -> Tensor:
    """[texts, 10], from two successive hidden states [texts, tokens, width]."""
    before, after = before.float(), after.float()
    distance = (after - before).norm(dim=-1)
    before, after = functional.normalize(before, dim=-1), functional.normalize(after, dim=-1)
    unit_distance, cosine = (after - before).norm(dim=-1), (after * before).sum(-1)
    return torch.stack(
        [
            *_extremes(distance, real),
            *mean_and_sd(distance, real),
            *mean_and_sd(unit_distance, real),
            *mean_and_sd(cosine, real),
            *_extremes(cosine, real),
        ],
        dim=1,
    )


def mean_and_sd(values: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    mean = _mean(values, real)
    return mean, _mean((values - mean[..., None]).square(), real).sqrt()


def _mean(values: Tensor, real: Tensor) -> Tensor:
    return values.masked_fill(~real, 0).sum(-1) / real.sum(-1)


def _extremes(values: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    return values.masked_fill(~real, math.inf).amin(-1), values.masked_fill(~real, -math.inf).amax(-1)


def _entropy_bits(rows: Tensor) -> Tensor:
    return torch.special.entr(rows).sum(-1) / math.log(2)
