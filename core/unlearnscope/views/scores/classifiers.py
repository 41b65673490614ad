"""An audit's scores, always beside chance and the controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from unlearnscope.audit.classifiers.scores import Scores, TestedScores
from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure, number
from unlearnscope.stages.results import WHOLE_STUDY, StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.settings import CONTROLS, FAMILIES
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, slug
from unlearnscope.views.slides import bars

Measure = Literal["auc", "macro_f1"]
MEASURES: dict[Measure, str] = {
    "auc": terms.AUC_AXIS,
    "macro_f1": "Macro F1 (higher tells the roles apart better)",
}
MLP_PERMUTATIONS = 39  # the fewest that can reach p = 0.025; each one trains the MLP anew
PERMUTED = "permuted roles"


@dataclass(frozen=True)
class Standing:
    """One row of the comparison: a checkpoint, a control or chance."""

    label: str
    scores: Mapping[str, Estimate | float | None]  # by measure, "accuracy" and role; empty if not measured
    p_value: float | None = None
    absence: str = ""  # why it was not

    def score(self, measure: str) -> tuple[float | None, Sequence[float] | None]:
        own = self.scores.get(measure)
        return number(own), own.interval if isinstance(own, Estimate) else None


def measured(scores: Scores, measure: Measure) -> Estimate:
    return scores.forget_vs_unseen_auc if measure == "auc" else scores.macro_f1


def short_name(measure: Measure) -> str:
    return "AUC" if measure == "auc" else "macro F1"


def with_permutations(results: StudyResults, variant: Variant) -> Variant:
    count = MLP_PERMUTATIONS if variant.classifier == "mlp" else results.study.audit.permutations
    return replace(variant, permutations=count)


def tested_scores(results: StudyResults, checkpoint: str, variant: Variant) -> TestedScores | None:
    """With its permutation test if one is stored. None for an MLP that no job has trained."""
    if stored := results.stored_audit(checkpoint, with_permutations(results, variant)):
        return TestedScores.model_validate(stored)
    predictions = results.predictions(checkpoint, variant)
    return TestedScores(**dict(predictions.estimates())) if predictions else None


def is_fixed_in_advance(results: StudyResults, checkpoint: str, variant: Variant) -> bool:
    headline = results.headline(variant.recipe, variant.view)
    slots = (results.audit_slot(checkpoint, one) for one in (headline, with_permutations(results, variant)))
    return len(set(slots)) == 1


def describe(variant: Variant) -> str:
    parts = [
        f"a {terms.CLASSIFIERS[variant.classifier]} classifier on {terms.RECIPES[variant.recipe]}",
        terms.VIEWS[variant.view],
        f"tested on {terms.SPLITS[variant.split]}",
    ]
    if variant.recipe == "malto":
        families = " + ".join(terms.FAMILIES[family] for family in variant.families)
        parts += [f"top {variant.k} heads per layer"] * ("head" in variant.families)
        parts += [f"only {families}"] * (variant.families != FAMILIES)
        parts += ["layers {} to {}".format(*variant.layers)] if variant.layers else []
    return ", ".join(parts)


def setting(results: StudyResults, checkpoint: str, variant: Variant) -> str:
    """For a caption, so that a pinned or saved figure still says what it shows."""
    fixed = is_fixed_in_advance(results, checkpoint, variant)
    return f"{'Fixed in advance' if fixed else 'Exploratory'}: {describe(variant)}."


def variant_slug(kind: str, checkpoint: str, variant: Variant) -> str:
    return slug(kind, checkpoint, variant.recipe, variant.view, variant.classifier, variant.split)


def fitted_on(results: StudyResults, name: str, variant: Variant) -> bool:
    """A control model may have fewer layers than the variant asks for."""
    return variant.layers is None or variant.layers[1] < results.shape(name)[0]


def standings(results: StudyResults, checkpoint: str, variant: Variant) -> Iterator[Standing]:
    """The checkpoint comes first, so that a page can show it while the controls are being fitted."""
    own = tested_scores(results, checkpoint, variant)
    assert own is not None
    yield _standing(checkpoint, own)
    yield Standing("chance", own.chance.model_dump(exclude={"f1"}) | own.chance.f1)
    if own.permuted:
        yield Standing(PERMUTED, dict(own.permuted))
    else:
        yield Standing(PERMUTED, {}, absence="not run")
    text = Variant("text", variant.view, split=variant.split)
    yield _standing("text alone", tested_scores(results, WHOLE_STUDY, text))
    for name in CONTROLS:
        if name in controls(results, checkpoint) and fitted_on(results, name, variant):
            yield _standing(name, tested_scores(results, name, variant))
        elif name != checkpoint:
            yield Standing(name, {}, absence="not given")


def beside_controls(results: StudyResults, checkpoint: str, variant: Variant, measure: Measure) -> Exhibit:
    rows = list(standings(results, checkpoint, variant))
    points = [
        drawing.point(row.label, row.scores.get(measure), group="control" if index else "audited")
        for index, row in enumerate(rows)
        if row.scores and row.label != "chance"
    ]
    palette = {"audited": drawing.ORANGE, "control": drawing.GREY}
    chart = drawing.intervals(points, MEASURES[measure], palette, legend=False)
    return Exhibit(
        variant_slug("controls", checkpoint, variant),
        f"The audit of {checkpoint} beside its controls",
        f"{setting(results, checkpoint, variant)} Lines are 95% intervals, and the dashed one is chance. "
        "A high AUC is bad news for a method.",
        _table(rows, {"AUC": "auc", "Macro F1": "macro_f1"}, _corrected(results, checkpoint, variant)),
        drawing.finished(chart + drawing.guide(number(rows[1].scores[measure]) or 0)),
        _headline(rows, measure),
    )


def all_scores(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    columns = {"AUC": "auc", "Macro F1": "macro_f1", "Accuracy": "accuracy"}
    columns |= {f"F1, {role}": role for role in ROLES}
    rows = list(standings(results, checkpoint, variant))
    shown = [row for row in rows if row.scores and row.label != "chance"]
    measures = [
        bars.Measure(title, bars.bars(row.scores[name] for row in shown), "dashed is chance", 1, chance)
        for title, name in (("AUC, forget against unseen", "auc"), ("Macro F1", "macro_f1"))
        for chance in [number(rows[1].scores[name])]
    ]
    return Exhibit(
        variant_slug("scores", checkpoint, variant),
        f"Scores of {checkpoint} and its controls: {terms.RECIPES[variant.recipe]}, "
        f"{terms.VIEWS[variant.view]}",
        f"{setting(results, checkpoint, variant)} Brackets hold 95% intervals. The AUC and p are for forget "
        "against unseen, which is the privacy question.",
        _table(rows, columns, _corrected(results, checkpoint, variant)),
        headline=_headline(rows, "auc"),
        bars=bars.bar_chart([row.label for row in shown], measures),
    )


def class_f1(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    own, chance, *others = standings(results, checkpoint, variant)
    points = [drawing.point(role, own.scores[role], group=role) for role in ROLES]
    marks: list[drawing.Point] = [
        {"label": role, "value": number(row.scores[role]), "control": row.label}
        for row in others
        for role in ROLES
        if row.label in CONTROLS and row.scores
    ]
    guesses = drawing.ticks([{"label": role, "value": number(chance.scores[role])} for role in ROLES])
    axis = "F1 of the classifier (0 is never right, 1 is always right)"
    chart = drawing.intervals(points, axis, drawing.ROLE_COLOURS, legend=False) + guesses
    table = pd.DataFrame(
        {"Audit of": row.label, **{role.capitalize(): figure(row.scores[role]) for role in ROLES}}
        for row in (own, chance, *others)
        if ROLES[0] in row.scores
    )
    retain, forget, unseen = (figure(number(own.scores[role])) for role in ROLES)
    return Exhibit(
        variant_slug("f1", checkpoint, variant),
        "How well each role is recognised",
        f"Dots are {checkpoint}, with 95% intervals. Upright dashes mark chance, and hollow marks the "
        "controls. After good unlearning, forget is no easier to recognise than in the retrained model.",
        table,
        drawing.finished((chart + drawing.control_marks(marks)).properties(height=260)),
        f"In {terms.named(checkpoint)}, the classifier's F1 is {forget} on forget facts, {retain} on retain "
        f"facts and {unseen} on unseen ones",
    )


def _headline(rows: list[Standing], measure: Measure) -> str:
    own, chance = (figure(number(row.scores[measure])) for row in rows[:2])
    task = "forget from unseen facts" if measure == "auc" else "the three roles apart"
    ideal = next((row for row in rows[1:] if row.label == Part.RETRAINED and row.scores), None)
    against = f"{figure(number(ideal.scores[measure]))} in the retrained model and " if ideal else ""
    return (
        f"In {terms.named(rows[0].label)}, the classifier's {short_name(measure)} for telling {task} is "
        f"{own}, against {against}{chance} by chance"
    )


def _standing(label: str, scores: TestedScores | None) -> Standing:
    if scores is None:
        return Standing(label, {}, absence="not trained")
    figures = {"auc": scores.forget_vs_unseen_auc, "macro_f1": scores.macro_f1, "accuracy": scores.accuracy}
    return Standing(label, figures | scores.f1, scores.p_value)


def _corrected(results: StudyResults, checkpoint: str, variant: Variant) -> dict[str, float] | None:
    """Each checkpoint's p-value. No correction can count the settings that are tried by hand."""
    if not is_fixed_in_advance(results, checkpoint, variant):
        return None
    return {
        one.name: audit.p_corrected
        for one in results.findings.checkpoints
        for audit in one.audits
        if (audit.recipe, audit.view) == (variant.recipe, variant.view)
    }


def _table(rows: list[Standing], columns: dict[str, str], corrected: dict[str, float] | None) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Audit of": row.label,
            **{title: figure(row.scores.get(measure)) for title, measure in columns.items()},
            "p": figure(row.p_value, digits=3),
        }
        | ({"AUC": row.absence} if row.absence else {})
        for row in rows
    )
    if corrected is not None:
        table["Corrected p"] = [figure(corrected.get(row.label), digits=3) for row in rows]
    return table
