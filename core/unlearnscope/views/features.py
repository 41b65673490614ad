"""The single features that best tell forget from unseen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.features.feature_set import Feature, FeatureSet
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.formatting import figure
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, slug

SHOWN = 12


def strongest_features(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    assignment, feature_set = results.assignment, results.feature_set(checkpoint, variant)
    values = _values(feature_set, assignment)
    aucs = _aucs(values, assignment, results.study.audit.permutations)
    luck = float(np.quantile(np.abs(aucs[1:] - 0.5).max(1), 1 - stats.ALPHA))
    alike = [
        name for name in controls(results, checkpoint) if results.shape(name) == results.shape(checkpoint)
    ]
    # A control must show a feature even where its own classifier would drop it for too little variance.
    rivals = {
        name: _values(replace(results.feature_set(name, variant), min_variance=1e-12), assignment)
        for name in alike
    }
    identities = assignment.identity_count(np.isin(assignment.roles, (FORGET, UNSEEN)))
    rows, points, marks = [], [], []
    for index in np.argsort(-np.abs(aucs[0] - 0.5), kind="stable")[:SHOWN]:
        label, feature = _label(feature_set.names[index]), feature_set.names[index]
        auc = stats.estimate(privacy_auc(values[index], assignment.roles, assignment.resamples), identities)
        theirs = {name: float(privacy_auc(other[index], assignment.roles)) for name, other in rivals.items()}
        kind = terms.FAMILIES[feature.family]
        points.append(drawing.point(label, auc.value, auc.interval, group=kind))
        marks += [{"label": label, "value": value, "control": name} for name, value in theirs.items()]
        rows.append(
            {
                "Feature": label,
                "Kind": kind,
                "AUC": figure(auc.value, auc.interval),
                **{name.capitalize(): figure(value) for name, value in theirs.items()},
            }
        )
    palette = {"layer": drawing.BLUE, "head": drawing.ORANGE, "transition": drawing.GREEN, "logit": "#b06fb3"}
    colours = {terms.FAMILIES[one]: palette[one] for one in variant.families}
    chart = drawing.intervals(points, "AUC of the feature alone (0.5 is no leak)", colours)
    chart += drawing.guide(0.5 - luck) + drawing.guide(0.5 + luck) + drawing.control_marks(marks, "bottom")
    return Exhibit(
        slug("features", checkpoint, variant.view),
        f"The features that best tell forget from unseen in {checkpoint}",
        f"Forget against unseen, for the {len(rows)} strongest of {len(values)} features; below 0.50, forget "
        f"texts have the lower values. With roles permuted, the strongest stays between the dashed lines "
        f"({figure(0.5 - luck)} and {figure(0.5 + luck)}) 19 times in 20. Exploratory: no text is held out, "
        "and the heads are chosen once, on all of them.",
        pd.DataFrame(rows),
        drawing.finished(chart.properties(height=20 * len(points))),
    )


def _values(feature_set: FeatureSet, assignment: RoleAssignment) -> np.ndarray:
    """[features, texts], as the classifier gets them: a feature that it drops is constant."""
    everything = np.ones(len(assignment.roles), dtype=bool)
    return np.concatenate(feature_set.blocks(assignment.roles[None], everything), axis=1)[0]


def _aucs(values: np.ndarray, assignment: RoleAssignment, permutations: int) -> np.ndarray:
    """[1 + permutations, features], by rank sums, which serve all permutations in one product."""
    rows = np.isin(assignment.roles, (FORGET, UNSEEN))
    ranks = pd.DataFrame(values[:, rows].T).rank().to_numpy()
    forget = assignment.permuted(permutations)[:, rows] == FORGET
    count = forget.sum(1, keepdims=True)
    return (forget @ ranks - count * (count + 1) / 2) / (count * (rows.sum() - count))


def _label(feature: Feature) -> str:
    return f"{'output' if feature.layer is None else f'layer {feature.layer}'}: {feature.name}"
