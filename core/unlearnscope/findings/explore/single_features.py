"""How well each of MALTO's features alone tells forget from unseen."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.features.feature_set import Feature, FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import FinishedStudy


@dataclass(frozen=True)
class FeatureScore:
    feature: Feature
    auc: stats.Estimate
    in_controls: dict[str, float]


@dataclass(frozen=True)
class StrongestFeatures:
    scores: list[FeatureScore]  # furthest from 0.5 first
    luck: float  # with roles permuted, the strongest of all stays this near to 0.5 19 times in 20
    tried: int


def strongest_features(
    study: FinishedStudy, checkpoint: str, variant: Variant, count: int
) -> StrongestFeatures:
    def features_of(name: str) -> FeatureSet:
        return malto(study.traced[name, variant.view].trace, variant.k, variant.families, variant.layers)

    roles, features = study.assignment.roles, features_of(checkpoint)
    aucs, luck = best_aucs(
        _values(features, roles), study.assignment, study.settings.audit.permutations, count
    )
    # A control must show a feature even where its own classifier would drop it for too little variance.
    controls = {
        name: _values(replace(features_of(name), min_variance=1e-12), roles)
        for name in study.alike(checkpoint)
    }
    scores = [
        FeatureScore(
            features.names[place],
            auc,
            {name: float(privacy_auc(values[place], roles)) for name, values in controls.items()},
        )
        for place, auc in aucs.items()
    ]
    return StrongestFeatures(scores, luck, len(features.names))


def best_aucs(
    values: np.ndarray, assignment: RoleAssignment, permutations: int, count: int
) -> tuple[dict[int, stats.Estimate], float]:
    """By their row in `values` [features, texts], and how far from 0.5 luck takes the best."""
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
    return aucs, float(np.quantile(gaps[1:].max(1), 1 - stats.ALPHA))


def _values(features: FeatureSet, roles: np.ndarray) -> np.ndarray:
    """[features, texts], as the classifier gets them: a feature that it drops is constant."""
    return features.prepared(roles, np.ones(len(roles), dtype=bool))
