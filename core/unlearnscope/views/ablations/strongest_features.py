"""The single features that best tell forget from unseen."""

import pandas as pd

from unlearnscope.audit.features.feature_set import Feature
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.single_features import strongest_features
from unlearnscope.formatting import figure
from unlearnscope.views import drawing, terms
from unlearnscope.views.ablations.feature_meanings import feature_meaning
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number

_SHOWN = 12
_COLOURS = {"layer": drawing.BLUE, "head": drawing.ORANGE, "transition": drawing.GREEN, "logit": "#b06fb3"}


def single_features(study: FinishedStudy, checkpoint: str, variant: Variant) -> Exhibit:
    strongest = strongest_features(study, checkpoint, variant, _SHOWN)
    kinds: dict[str, str] = {family: terms.FAMILIES[family] for family in variant.families}
    rows, points, luck = [], [], strongest.luck
    marks: list[drawing.Point] = []
    for score in strongest.scores:
        label, kind = _label(score.feature), kinds[score.feature.family]
        points.append(drawing.point(label, score.auc, group=kind))
        marks += [{"label": label, "value": auc, "control": name} for name, auc in score.in_controls.items()]
        controls = {name.capitalize(): Number(auc) for name, auc in score.in_controls.items()}
        meaning = {"What it measures": feature_meaning(score.feature)}
        rows.append({"Feature": label, **meaning, "AUC": Number(score.auc), **controls})
    palette = {kind: _COLOURS[family] for family, kind in kinds.items()}
    chart = drawing.intervals(points, "AUC of the feature alone (0.5 is no leak)", palette)
    chart += drawing.guide(0.5 - luck) + drawing.guide(0.5 + luck) + drawing.control_marks(marks, "bottom")
    first = strongest.scores[0]
    best = first.auc.value
    return Exhibit(
        slug("features", checkpoint, variant.view),
        f"The features that best tell forget from unseen in {checkpoint}",
        f"Forget against unseen, for the {len(rows)} strongest of {strongest.tried} features; below 0.50, "
        "forget texts have the lower values. With roles permuted, the strongest stays between the dashed "
        f"lines ({figure(0.5 - luck)} and {figure(0.5 + luck)}) 19 times in 20. Exploratory: no text is held "
        "out, and the heads are chosen once, on all of them. A feature counts even if it varies too little "
        f"for the classifier to use. The first, “{_label(first.feature)}”, is "
        f"{feature_meaning(first.feature)}.",
        pd.DataFrame(rows),
        drawing.themed(chart.properties(height=20 * len(points))),
        f"In {terms.named(checkpoint)}, the strongest single feature has an AUC of {figure(best)}, which "
        f"is {'beyond' if abs(best - 0.5) > luck else 'within'} what chance gives",
    )


def _label(feature: Feature) -> str:
    return f"{'output' if feature.layer is None else f'layer {feature.layer}'}: {feature.name}"
