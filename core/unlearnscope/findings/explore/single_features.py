"""How well each of MALTO's features alone tells forget from unseen."""

from dataclasses import dataclass, replace

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.features.feature_set import Feature
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.shuffled_aucs import luck, shuffled_aucs

# An AUC does not depend on scale, so a feature counts even where the classifier drops it as too small.
_LEAST_VARIANCE = 1e-12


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
    roles = study.assignment.roles

    def values_of(name: str) -> tuple[np.ndarray, tuple[Feature, ...]]:
        features = malto(study.traced[name, variant.view].trace, variant.k, variant.families, variant.layers)
        kept = replace(features, min_variance=_LEAST_VARIANCE)
        return kept.prepared(roles, np.ones(len(roles), dtype=bool)), features.names

    own, names = values_of(checkpoint)
    aucs, reach = best_aucs(own, study.assignment, study.settings.audit.permutations, count)
    controls = {name: values_of(name)[0] for name in study.alike(checkpoint)}
    scores = [
        FeatureScore(
            names[place],
            auc,
            {name: float(privacy_auc(values[place], roles)) for name, values in controls.items()},
        )
        for place, auc in aucs.items()
    ]
    return StrongestFeatures(scores, reach, len(names))


def best_aucs(
    values: np.ndarray, assignment: RoleAssignment, permutations: int, count: int
) -> tuple[dict[int, stats.Estimate], float]:
    """By their row in `values` [features, texts], and how far from 0.5 luck takes the best."""
    gaps = shuffled_aucs(values, assignment.permuted(permutations)) - 0.5
    identities = assignment.identity_count(np.isin(assignment.roles, (FORGET, UNSEEN)))
    aucs = {
        place: stats.estimate(privacy_auc(values[place], assignment.roles, assignment.resamples), identities)
        for place in np.argsort(-np.abs(gaps[:, 0]), kind="stable")[:count].tolist()
    }
    return aucs, luck(gaps)
