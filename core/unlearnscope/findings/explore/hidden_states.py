"""Where the facts' hidden states lie, and how far a method moved them. They are of unit length."""

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.facts import ROLES


def distances_moved(
    before: np.ndarray, after: np.ndarray, assignment: RoleAssignment
) -> dict[str, stats.Estimate]:
    """Each role's mean over [texts, width], from 0 to 2."""
    halves = np.linalg.norm(after - before, axis=1) / 2
    return {
        ROLES[role]: stats.mean_estimate(halves[rows], assignment.identities[rows]).times(2)
        for role in np.unique(assignment.roles)
        for rows in [assignment.roles == role]
    }


def project(before: np.ndarray, after: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """[2, texts, 2] on the first two principal axes of both, and the share of variance that those hold."""
    # What a text asks about would fill both axes, and no method changes that.
    both = np.stack([before, after]) - pd.DataFrame(before).groupby(kinds).transform("mean").to_numpy()
    both -= both.mean((0, 1))
    _, lengths, axes = np.linalg.svd(both.reshape(-1, both.shape[-1]), full_matrices=False)
    return both @ axes[:2].T, float((lengths[:2] ** 2).sum() / max((lengths**2).sum(), 1e-30))
