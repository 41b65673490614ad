"""Which families, how many heads and which layers an audit's score rests on."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import altair as alt
import pandas as pd

from unlearnscope.audit.classifiers.grid import logistic_grid
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.malto import family_ablations, k_sweep
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.contrasts import classifier_difference
from unlearnscope.formatting import figure
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import alike
from unlearnscope.views.scores.classifiers import (
    MEASURES,
    Measure,
    describe,
    measured,
    short_name,
    variant_slug,
)
from unlearnscope.views.scores.predictions import fitted

_CHANGES = {"the classifier does better": drawing.BLUE, "it does worse": drawing.ORANGE}


def family_variants(variant: Variant) -> dict[str, Variant]:
    names: dict[Any, str] = {"families": "four kinds", **terms.FAMILIES}
    return {
        re.sub(r"\w+", lambda word: names.get(word[0], word[0]), label): replace(variant, families=families)
        for _, label, families in family_ablations()
    }


def k_variants(results: StudyResults, checkpoint: str, variant: Variant) -> dict[int, Variant]:
    """Empty without the head family, the only one that k changes."""
    heads = results.shape(checkpoint)[1]
    sweep = sorted({*k_sweep(heads), min(variant.k, heads)}) if "head" in variant.families else []
    return {k: replace(variant, k=k) for k in sweep}


def layer_variants(results: StudyResults, checkpoint: str, variant: Variant) -> dict[int, Variant]:
    """The logit family belongs to no layer, and would lend each the same score."""
    first, last = variant.layers or (0, results.shape(checkpoint)[0] - 1)
    kept = tuple(family for family in variant.families if family != "logit")
    return {at: replace(variant, families=kept, layers=(at, at)) for at in range(first, last + 1) if kept}


def with_clean_control(results: StudyResults, checkpoint: str) -> list[str]:
    """The checkpoint, and the nearest model that never saw the forget facts."""
    return [checkpoint, *alike(results, checkpoint, (Part.RETRAINED, Part.BASE))[:1]]


def fitted_grid(
    results: StudyResults, checkpoint: str, variants: Iterable[Variant]
) -> dict[Variant, Predictions]:
    """For variants of one view and split. The stored are read, so that they match the other pages."""

    def is_stored(variant: Variant) -> bool:
        counts = variant.permutations, results.study.audit.permutations, 0
        slots = (results.audit_slot(checkpoint, replace(variant, permutations=count)) for count in counts)
        return variant.classifier == "mlp" or any(results.has(checkpoint, slot) for slot in slots)

    wanted = list(variants)
    found = {variant: fitted(results, checkpoint, variant) for variant in wanted if is_stored(variant)}
    if fresh := [variant for variant in wanted if variant not in found]:
        trace = results.trace(checkpoint, fresh[0].view)
        found.update(zip(fresh, logistic_grid(trace, results.assignment, fresh, fresh[0].split), strict=True))
    return found


def families(results: StudyResults, checkpoint: str, variant: Variant, measure: Measure) -> Exhibit:
    steps = family_variants(variant)
    grids = {
        name: fitted_grid(results, name, steps.values()) for name in with_clean_control(results, checkpoint)
    }
    whole = replace(variant, families=FAMILIES)
    draws = Predictions.auc_draws if measure == "auc" else Predictions.macro_f1_draws
    own = grids[checkpoint]
    reference = draws(own[whole])
    changes = {
        label: classifier_difference(draws(own[one]), reference)
        for label, one in steps.items()
        if one != whole
    }
    rows = []
    for label, one in steps.items():
        scores = {name: figure(measured(grid[one].estimates(), measure)) for name, grid in grids.items()}
        change = figure(changes.get(label))
        rows.append({"Features": label, checkpoint: scores.pop(checkpoint), "Difference": change, **scores})
    points = [
        drawing.point(label, gap, group=list(_CHANGES)[int(gap.value < 0)]) for label, gap in changes.items()
    ]
    reach = max(0.05, *(abs(end) for gap in changes.values() for end in gap.interval))
    title = f"Change in {short_name(measure)} from using all four kinds"
    chart = drawing.intervals(points, title, _CHANGES, domain=(-reach, reach))
    worse = {label: gap.value for label, gap in changes.items() if gap.high < 0}
    headline = f"no choice of features clearly lowers the {short_name(measure)} of {figure(reference[0])}"
    if worst := min(worse, key=worse.__getitem__, default=None):
        headline = (
            f"the {short_name(measure)} of {figure(reference[0])} falls most, by {figure(-worse[worst])}, "
            f"for “{worst}”"
        )
    return Exhibit(
        variant_slug("families", checkpoint, variant),
        f"Which kinds of feature the score of {checkpoint} needs",
        f"Each kind left out, alone and in pairs, less the {figure(reference[0])} of all four (chance: "
        f"{figure(_chance(own[whole], measure))}). A paired 95% interval across 0 shows "
        f"no difference. Exploratory: {describe(whole)}.",
        pd.DataFrame(rows),
        drawing.finished((chart + drawing.guide(0)).properties(height=19 * len(points))),
        f"In {terms.named(checkpoint)}, {headline}",
    )


def over_k(results: StudyResults, checkpoint: str, variant: Variant, measure: Measure) -> Exhibit:
    return _curve(results, checkpoint, variant, measure, "k", k_variants(results, checkpoint, variant))


def by_layer(results: StudyResults, checkpoint: str, variant: Variant, measure: Measure) -> Exhibit:
    return _curve(
        results, checkpoint, variant, measure, "layer", layer_variants(results, checkpoint, variant)
    )


def _curve(
    results: StudyResults,
    checkpoint: str,
    variant: Variant,
    measure: Measure,
    along: str,
    steps: dict[int, Variant],
) -> Exhibit:
    palette = dict(zip(with_clean_control(results, checkpoint), (drawing.ORANGE, drawing.GREY), strict=False))
    grids = {name: fitted_grid(results, name, steps.values()) for name in palette}
    scores = {
        name: {at: measured(grid[one].estimates(), measure) for at, one in steps.items()}
        for name, grid in grids.items()
    }
    points = pd.DataFrame(drawing.point(name, own[at], step=at) for name, own in scores.items() for at in own)
    axis_title, title = {
        "k": ("Top heads per layer", f"The score of {checkpoint} as more heads are read"),
        "layer": ("Layer, on its own features alone", f"The score of {checkpoint} layer by layer"),
    }[along]
    base = alt.Chart(points).encode(
        alt.X(
            "step:Q",
            title=axis_title,
            scale=alt.Scale(zero=False, nice=False, padding=12),
            axis=alt.Axis(values=list(steps), format="d", labelOverlap=True, grid=False),
        ),
        color=drawing.colours("label", palette),
    )
    band = base.mark_area(opacity=0.16).encode(
        alt.Y(
            "low:Q", title=MEASURES[measure].replace(" (", "\n(").split("\n"), scale=alt.Scale(domain=[0, 1])
        ),
        y2="high:Q",
    )
    line = base.mark_line(point={"size": 60}).encode(
        y="value:Q", tooltip=[alt.Tooltip("step:Q", title=along), alt.Tooltip("value:Q", format=".2f")]
    )
    chance = _chance(next(iter(grids[checkpoint].values())), measure)
    column = "Top heads per layer" if along == "k" else "Layer"
    table = pd.DataFrame({column: at, **{name: figure(scores[name][at]) for name in palette}} for at in steps)
    return Exhibit(
        variant_slug(f"by-{along}", checkpoint, variant),
        title,
        f"{MEASURES[measure]}. Bands are 95% intervals, and the dashed line is chance ({figure(chance)}). "
        f"The highest point flatters itself. Exploratory: {describe(variant)}.",
        table,
        drawing.finished((band + line + drawing.guide(chance, "y")).properties(height=250)),
        _curve_headline(scores, short_name(measure), along),
    )


def _curve_headline(scores: dict[str, dict[int, Estimate]], measure: str, along: str) -> str:
    """`scores` holds the checkpoint's, then perhaps a control's."""
    (name, own), *controls = ((terms.named(name), own) for name, own in scores.items())
    best = max(own, key=lambda at: own[at].value)
    place = f"layer {best}" if along == "layer" else f"the top {best} of each layer's heads"
    against = ""
    for control, theirs in controls:
        if own[best].low <= theirs[best].value:
            return f"In {name}, even the best {measure}, from {place}, is not clearly above that in {control}"
        against = f", against {figure(theirs[best].value)} in {control}"
    return f"In {name}, the best {measure} comes from {place}: {figure(own[best].value)}{against}"


def _chance(predictions: Predictions, measure: Measure) -> float:
    return getattr(predictions.estimates().chance, measure)
