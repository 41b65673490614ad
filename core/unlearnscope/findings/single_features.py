"""How well each feature alone tells forget from unseen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment


@dataclass(frozen=True)
class StrongestFeatures:
    aucs: dict[int, stats.Estimate]  # by the feature's place, furthest from 0.5 first
    luck: float  # with roles permuted, the strongest of all stays this near to 0.5 19 times in 20


def feature_values(feature_set: FeatureSet, roles: np.ndarray) -> np.ndarray:
    """[features, texts], as the classifier gets them: a feature that it drops is constant."""
    return np.concatenate(feature_set.blocks(roles[None], np.ones(len(roles), dtype=bool)), axis=1)[0]


def strongest(
    values: np.ndarray, assignment: RoleAssignment, permutations: int, count: int
) -> StrongestFeatures:
    rows = np.isin(assignment.roles, (FORGET, UNSEEN))
    # Rank sums serve all permutations in one product: AUC = (R - n (n + 1) / 2) / (n m).
    ranks = pd.DataFrame(values[:, rows].T).rank().to_numpy()
    forget = assignment.permuted(permutations)[:, rows] == FORGET
    size = forget.sum(1, keepdims=True)
    gaps = np.abs((forget @ ranks - size * (size + 1) / 2) / (size * (rows.sum() - size)) - 0.5)
    identities = assignment.identity_count(rows)
    aucs = {
        place: stats.estimate(privacy_auc(values[place], assignment.roles, assignment.resamples), identities)
        for place in np.argsort(-gaps[0], kind="stable")[:count].tolist()
    }
    return StrongestFeatures(aucs, float(np.quantile(gaps[1:].max(1), 1 - stats.ALPHA)))


def aucs_of(values: np.ndarray, roles: np.ndarray, places: list[int]) -> dict[int, float]:
    return {place: float(privacy_auc(values[place], roles)) for place in places}
