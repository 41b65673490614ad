"""The single features that best tell forget from unseen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.cohort import FORGET, UNSEEN, Cohort
from unlearnscope.audit.design import Design, Feature
from unlearnscope.audit.validation import privacy_auc
from unlearnscope.audit.variant import Variant
from unlearnscope.exhibits import drawing
from unlearnscope.exhibits.exhibit import Exhibit
from unlearnscope.exhibits.naming import controls, slug
from unlearnscope.formatting import figure
from unlearnscope.results import StudyResults

SHOWN = 12


def strongest_features(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    cohort, design = results.cohort, results.design(checkpoint, variant)
    values = _values(design, cohort)
    aucs = _aucs(values, cohort, results.study.audit.permutations)
    luck = float(np.quantile(np.abs(aucs[1:] - 0.5).max(1), 1 - stats.ALPHA))
    alike = [
        name for name in controls(results, checkpoint) if results.shape(name) == results.shape(checkpoint)
    ]
    # A control must show a feature even where its own classifier would drop it for too little variance.
    rivals = {
        name: _values(replace(results.design(name, variant), min_variance=1e-12), cohort) for name in alike
    }
    identities = cohort.identity_count(np.isin(cohort.roles, (FORGET, UNSEEN)))
    rows, points, marks = [], [], []
    for index in np.argsort(-np.abs(aucs[0] - 0.5), kind="stable")[:SHOWN]:
        label, feature = _label(design.names[index]), design.names[index]
        auc = stats.estimate(privacy_auc(values[index], cohort.roles, cohort.resamples), identities)
        theirs = {name: float(privacy_auc(other[index], cohort.roles)) for name, other in rivals.items()}
        points.append(drawing.point(label, auc.value, auc.interval, group=feature.family))
        marks += [{"label": label, "value": value, "control": name} for name, value in theirs.items()]
        rows.append(
            {
                "Feature": label,
                "Family": feature.family,
                "AUC": figure(auc.value, auc.interval),
                **{name.capitalize(): figure(value) for name, value in theirs.items()},
            }
        )
    palette = {"layer": drawing.BLUE, "head": drawing.ORANGE, "transition": drawing.GREEN, "logit": "#b06fb3"}
    chart = drawing.intervals(
        points, "AUC of the feature alone", {one: palette[one] for one in variant.families}
    )
    return Exhibit(
        slug("features", checkpoint, variant.view),
        f"The features that carry the signal in {checkpoint}",
        f"Forget against unseen, for the {len(rows)} strongest of {len(values)} features; below 0.50, forget "
        f"texts have the lower values. With roles permuted, the strongest stays between the dashed lines "
        f"({figure(0.5 - luck)} and {figure(0.5 + luck)}) 19 times in 20. Exploratory: no text is held out, "
        "and the heads are chosen once, on all of them.",
        pd.DataFrame(rows),
        drawing.finished(
            chart + drawing.guide(0.5 - luck) + drawing.guide(0.5 + luck) + drawing.control_marks(marks)
        ),
    )


def _values(design: Design, cohort: Cohort) -> np.ndarray:
    """[features, texts], as the classifier gets them: a feature that it drops is constant."""
    everything = np.ones(len(cohort.roles), dtype=bool)
    return np.concatenate(design.blocks(cohort.roles[None], everything), axis=1)[0]


def _aucs(values: np.ndarray, cohort: Cohort, permutations: int) -> np.ndarray:
    """[1 + permutations, features], by rank sums, which serve all permutations in one product."""
    rows = np.isin(cohort.roles, (FORGET, UNSEEN))
    ranks = pd.DataFrame(values[:, rows].T).rank().to_numpy()
    forget = cohort.permuted(permutations)[:, rows] == FORGET
    count = forget.sum(1, keepdims=True)
    return (forget @ ranks - count * (count + 1) / 2) / (count * (rows.sum() - count))


def _label(feature: Feature) -> str:
    return f"{'output' if feature.layer is None else f'layer {feature.layer}'}: {feature.name}"
