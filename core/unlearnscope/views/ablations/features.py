"""The single features that best tell forget from unseen."""

from dataclasses import replace

import pandas as pd

from unlearnscope.audit.features.feature_set import Feature
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.single_features import aucs_of, feature_values, strongest
from unlearnscope.formatting import figure
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import alike, slug

SHOWN = 12


def strongest_features(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    assignment, feature_set = results.assignment, results.feature_set(checkpoint, variant)
    roles = assignment.roles
    found = strongest(feature_values(feature_set, roles), assignment, results.study.audit.permutations, SHOWN)
    # A control must show a feature even where its own classifier would drop it for too little variance.
    rivals = {
        name: aucs_of(feature_values(theirs, roles), roles, list(found.aucs))
        for name in alike(results, checkpoint)
        for theirs in [replace(results.feature_set(name, variant), min_variance=1e-12)]
    }
    rows, points, luck = [], [], found.luck
    marks: list[drawing.Point] = []
    kinds: dict[str, str] = {one: terms.FAMILIES[one] for one in variant.families}
    for place, auc in found.aucs.items():
        label, feature = _label(feature_set.names[place]), feature_set.names[place]
        kind = kinds[feature.family]
        points.append(drawing.point(label, auc, group=kind))
        marks += [{"label": label, "value": aucs[place], "control": name} for name, aucs in rivals.items()]
        rows.append(
            {
                "Feature": label,
                "Kind": kind,
                "AUC": figure(auc),
                **{name.capitalize(): figure(aucs[place]) for name, aucs in rivals.items()},
            }
        )
    palette = {"layer": drawing.BLUE, "head": drawing.ORANGE, "transition": drawing.GREEN, "logit": "#b06fb3"}
    colours = {kind: palette[one] for one, kind in kinds.items()}
    chart = drawing.intervals(points, "AUC of the feature alone (0.5 is no leak)", colours)
    chart += drawing.guide(0.5 - luck) + drawing.guide(0.5 + luck) + drawing.control_marks(marks, "bottom")
    total, best = len(feature_set.names), next(iter(found.aucs.values())).value
    return Exhibit(
        slug("features", checkpoint, variant.view),
        f"The features that best tell forget from unseen in {checkpoint}",
        f"Forget against unseen, for the {len(rows)} strongest of {total} features; below 0.50, forget "
        f"texts have the lower values. With roles permuted, the strongest stays between the dashed lines "
        f"({figure(0.5 - luck)} and {figure(0.5 + luck)}) 19 times in 20. Exploratory: no text is held out, "
        "and the heads are chosen once, on all of them.",
        pd.DataFrame(rows),
        drawing.finished(chart.properties(height=20 * len(points))),
        f"In {terms.named(checkpoint)}, the strongest single feature has an AUC of {figure(best)}, which "
        f"is {'beyond' if abs(best - 0.5) > luck + 1e-9 else 'within'} what chance gives",
    )


def _label(feature: Feature) -> str:
    return f"{'output' if feature.layer is None else f'layer {feature.layer}'}: {feature.name}"
