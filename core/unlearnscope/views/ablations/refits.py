"""Which families, how many heads and which layers an audit's score rests on."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import altair as alt
import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.classifier_scores import Metric
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.refitting import (
    Ablation,
    ablate,
    family_variants,
    k_variants,
    layer_variants,
)
from unlearnscope.formatting import figure
from unlearnscope.stats import Estimate
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import variant_slug
from unlearnscope.views.table_cells import Number

_CHANGES = {"higher": drawing.BLUE, "lower": drawing.ORANGE, "no clear difference": drawing.GREY}


def families(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> Exhibit:
    steps = {_in_plain_words(label): step for label, step in family_variants(variant).items()}
    ablation, whole = ablate(study, checkpoint, steps, metric), replace(variant, families=FAMILIES)
    all_four = next(label for label, step in steps.items() if step == whole)
    changes, metric_name = ablation.changes_from(all_four), terms.METRICS[metric]
    rows = []
    for label in steps:
        scores = {name: Number(by_step[label]) for name, by_step in ablation.scores.items()}
        change = Number(changes.get(label))
        rows.append(
            {"Features": label, checkpoint: scores.pop(checkpoint), "Change from all four": change, **scores}
        )
    points = [drawing.point(label, gap, group=terms.side_of_zero(gap)) for label, gap in changes.items()]
    reach = max(0.05, *(abs(end) for gap in changes.values() for end in gap.interval))
    title = f"Change in {metric_name} from using all four kinds"
    chart = drawing.intervals(points, title, _CHANGES, domain=(-reach, reach))
    reference = figure(ablation.scores[checkpoint][all_four].value)
    worse = {label: gap.value for label, gap in changes.items() if gap.high < 0}
    headline = f"no choice of features clearly lowers the {metric_name} of {reference}"
    if worst := min(worse, key=worse.__getitem__, default=None):
        headline = f"the {metric_name} of {reference} falls most, by {figure(-worse[worst])}, for “{worst}”"
    return Exhibit(
        variant_slug("families", checkpoint, variant),
        f"Which kinds of feature the score of {checkpoint} needs",
        f"Each kind left out, alone and in pairs, less the {reference} of all four (chance: "
        f"{figure(ablation.chance)}). A paired 95% interval across 0 shows no difference. "
        f"Exploratory: {terms.describe(whole)}.",
        pd.DataFrame(rows),
        drawing.themed((chart + drawing.guide(0)).properties(height=19 * len(points))),
        f"In {terms.named(checkpoint)}, {headline}",
    )


def over_k(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> Exhibit:
    _, heads = study.shapes[checkpoint]
    return score_curve(ablate(study, checkpoint, k_variants(variant, heads), metric), variant, metric, "k")


def by_layer(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> Exhibit:
    layers, _ = study.shapes[checkpoint]
    ablation = ablate(study, checkpoint, layer_variants(variant, layers), metric)
    return score_curve(ablation, variant, metric, "layer")


def score_curve(
    ablation: Ablation[int], variant: Variant, metric: Metric, along: Literal["k", "layer"]
) -> Exhibit:
    scores, checkpoint = ablation.scores, next(iter(ablation.scores))
    steps, palette = list(scores[checkpoint]), dict(zip(scores, (drawing.ORANGE, drawing.GREY), strict=False))
    points = pd.DataFrame(drawing.point(name, scores[name][at], step=at) for name in scores for at in steps)
    column, axis_title, title = {
        "k": ("Top heads per layer", "Top heads per layer", "as more heads are read"),
        "layer": ("Layer", "Layer, on its own features alone", "layer by layer"),
    }[along]
    base = alt.Chart(points).encode(
        alt.X(
            "step:Q",
            title=axis_title,
            scale=alt.Scale(zero=False, nice=False, padding=12),
            axis=alt.Axis(values=steps, format="d", labelOverlap=True, grid=False),
        ),
        color=drawing.colours("label", palette),
    )
    two_lines = terms.METRIC_AXES[metric].replace(" (", "\n(").split("\n")
    band = base.mark_area(opacity=0.16).encode(
        alt.Y("low:Q", title=two_lines, scale=alt.Scale(domain=[0, 1])), y2="high:Q"
    )
    line = base.mark_line(point={"size": 60}).encode(
        y="value:Q", tooltip=[alt.Tooltip("step:Q", title=along), alt.Tooltip("value:Q", format=".2f")]
    )
    return Exhibit(
        variant_slug(f"by-{along}", checkpoint, variant),
        f"The score of {checkpoint} {title}",
        f"{terms.METRIC_AXES[metric]}. Bands are 95% intervals, and the dashed line is chance "
        f"({figure(ablation.chance)}). The highest point flatters itself. "
        f"Exploratory: {terms.describe(variant)}.",
        pd.DataFrame({column: at, **{name: Number(scores[name][at]) for name in scores}} for at in steps),
        drawing.themed((band + line + drawing.guide(ablation.chance, "y")).properties(height=250)),
        _curve_headline(scores, terms.METRICS[metric], along),
    )


def _curve_headline(scores: Mapping[str, Mapping[int, Estimate]], metric: str, along: str) -> str:
    (name, curve), *controls = ((terms.named(name), curve) for name, curve in scores.items())
    best = max(curve, key=lambda at: curve[at].value)
    place = f"layer {best}" if along == "layer" else f"the top {best} of each layer's heads"
    against = ""
    for control, theirs in controls:
        if curve[best].low <= theirs[best].value:
            return f"In {name}, even the best {metric}, from {place}, is not clearly above that in {control}"
        against = f", against {figure(theirs[best].value)} in {control}"
    return f"In {name}, the best {metric} comes from {place}: {figure(curve[best].value)}{against}"


def _in_plain_words(label: str) -> str:
    for key, words in (("families", "four kinds"), *terms.FAMILIES.items()):
        label = re.sub(rf"\b{key}\b", words, label)
    return label
