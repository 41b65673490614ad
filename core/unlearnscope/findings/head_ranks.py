"""How heads rank within their layer, and how far that rests on which identities were drawn."""

import numpy as np

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.stats import Estimate


def rank_draws(layer_importance: np.ndarray, assignment: RoleAssignment) -> np.ndarray:
    """[roles, 1 + resamples, heads]: ranks from 1, given one layer's importance [texts, heads]."""
    rows = (assignment.roles == role for role in range(3))
    sums = np.stack([assignment.resamples[:, own] @ layer_importance[own] for own in rows])
    return np.argsort(np.argsort(-sums, axis=-1, kind="stable"), axis=-1) + 1


def stability(importance: np.ndarray, assignment: RoleAssignment, k: int) -> np.ndarray:
    """[roles, layers, heads]: how often a resample has a head in the top k, from [texts, layers, heads]."""
    layers = importance.swapaxes(0, 1)
    return np.stack([(rank_draws(one, assignment)[:, 1:] <= k).mean(1) for one in layers], 1)


def head_ranks(layer_importance: np.ndarray, assignment: RoleAssignment, head: int) -> list[Estimate]:
    """For each role, with the range of 95% of the resamples."""
    return [
        Estimate(float(own[0]), *np.quantile(own[1:], [0.025, 0.975], method="nearest").tolist())
        for own in rank_draws(layer_importance, assignment)[..., head]
    ]
