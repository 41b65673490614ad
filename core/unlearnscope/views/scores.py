"""An audit's scores, always beside chance and the controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure
from unlearnscope.stages.results import WHOLE_STUDY, StudyResults
from unlearnscope.study.settings import CONTROLS, FAMILIES
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, slug
from unlearnscope.views.verdicts import findings

Measure = Literal["auc", "macro_f1"]
MEASURES: dict[Measure, str] = {
    "auc": terms.AUC_AXIS,
    "macro_f1": "Macro F1 (higher tells the roles apart better)",
}
MLP_PERMUTATIONS = 39  # the fewest that can reach p = 0.025; each one trains the MLP anew
PERMUTED = "permuted roles"

Score = tuple[float | None, Sequence[float] | None]  # with its interval


@dataclass(frozen=True)
class Standing:
    """One row of the comparison: a checkpoint, a control or chance."""

    label: str
    scores: dict[str, Score]  # by measure, "accuracy" and role; empty if it was not measured
    p_value: float | None = None
    absence: str = ""  # why it was not

    def score(self, measure: str) -> Score:
        return self.scores.get(measure, (None, None))


def with_permutations(results: StudyResults, variant: Variant) -> Variant:
    count = MLP_PERMUTATIONS if variant.classifier == "mlp" else results.study.audit.permutations
    return replace(variant, permutations=count)


def audit_scores(results: StudyResults, checkpoint: str, variant: Variant) -> dict[str, Any] | None:
    """With its permutation test if one is stored. None for an MLP that no job has trained."""
    if stored := results.stored_audit(checkpoint, with_permutations(results, variant)):
        return stored
    predictions = results.predictions(checkpoint, variant)
    return {**predictions.scores(), "p_value": None, "permuted": None} if predictions else None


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
    own = audit_scores(results, checkpoint, variant)
    assert own is not None
    yield _standing(checkpoint, own)
    chance = {**own["chance"], **own["chance"]["f1"]}
    yield Standing("chance", {name: (chance[name], None) for name in (*MEASURES, "accuracy", *ROLES)})
    if permuted := own["permuted"]:
        yield Standing(PERMUTED, {name: (permuted[name], permuted[f"{name}_interval"]) for name in MEASURES})
    else:
        yield Standing(PERMUTED, {}, absence="not run")
    text = Variant("text", variant.view, split=variant.split)
    yield _standing("text alone", audit_scores(results, WHOLE_STUDY, text))
    for name in CONTROLS:
        if name in controls(results, checkpoint) and fitted_on(results, name, variant):
            yield _standing(name, audit_scores(results, name, variant))
        elif name != checkpoint:
            yield Standing(name, {}, absence="not given")


def beside_controls(results: StudyResults, checkpoint: str, variant: Variant, measure: Measure) -> Exhibit:
    rows = list(standings(results, checkpoint, variant))
    points = [
        drawing.point(row.label, *row.score(measure), group="control" if index else "audited")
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
        _table(results, checkpoint, variant, rows, {"AUC": "auc", "Macro F1": "macro_f1"}),
        drawing.finished(chart + drawing.guide(rows[1].score(measure)[0] or 0)),
    )


def all_scores(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    columns = {"AUC": "auc", "Macro F1": "macro_f1", "Accuracy": "accuracy"}
    columns |= {f"F1, {role}": role for role in ROLES}
    return Exhibit(
        variant_slug("scores", checkpoint, variant),
        f"Scores of {checkpoint} and its controls: {terms.RECIPES[variant.recipe]}, "
        f"{terms.VIEWS[variant.view]}",
        f"{setting(results, checkpoint, variant)} Brackets hold 95% intervals. The AUC and p are for forget "
        "against unseen, which is the privacy question.",
        _table(results, checkpoint, variant, list(standings(results, checkpoint, variant)), columns),
    )


def class_f1(results: StudyResults, checkpoint: str, variant: Variant) -> Exhibit:
    own, chance, *others = standings(results, checkpoint, variant)
    points = [drawing.point(role, *own.score(role), group=role) for role in ROLES]
    marks = [
        {"label": role, "value": row.score(role)[0], "control": row.label}
        for row in others
        for role in ROLES
        if row.label in CONTROLS and row.scores
    ]
    guesses = drawing.ticks([{"label": role, "value": chance.score(role)[0]} for role in ROLES])
    axis = "F1 of the classifier (0 is never right, 1 is always right)"
    chart = drawing.intervals(points, axis, drawing.ROLE_COLOURS, legend=False) + guesses
    table = pd.DataFrame(
        {"Audit of": row.label, **{role.capitalize(): figure(*row.score(role)) for role in ROLES}}
        for row in (own, chance, *others)
        if ROLES[0] in row.scores
    )
    return Exhibit(
        variant_slug("f1", checkpoint, variant),
        "How well each role is recognised",
        f"Dots are {checkpoint}, with 95% intervals. Upright dashes mark chance, and hollow marks the "
        "controls. After good unlearning, forget is no easier to recognise than in the retrained model.",
        table,
        drawing.finished((chart + drawing.control_marks(marks)).properties(height=260)),
    )


def _standing(label: str, scores: dict[str, Any] | None) -> Standing:
    if scores is None:
        return Standing(label, {}, absence="not trained")
    figures: dict[str, Score] = {
        "auc": (scores["forget_vs_unseen_auc"], scores["auc_interval"]),
        **{name: (scores[name], scores[f"{name}_interval"]) for name in ("macro_f1", "accuracy")},
        **{role: (scores["f1"][role], scores["f1_intervals"][role]) for role in ROLES},
    }
    return Standing(label, figures, scores["p_value"])


def _table(
    results: StudyResults, checkpoint: str, variant: Variant, rows: list[Standing], columns: dict[str, str]
) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Audit of": row.label,
            **{title: figure(*row.score(measure)) for title, measure in columns.items()},
            "p": figure(row.p_value, digits=3),
        }
        | ({"AUC": row.absence} if row.absence else {})
        for row in rows
    )
    if is_fixed_in_advance(
        results, checkpoint, variant
    ):  # no correction can count the settings tried by hand
        corrected = {
            name: audit["p_corrected"]
            for name, finding in findings(results).items()
            for audit in finding["audits"]
            if (audit["recipe"], audit["view"]) == (variant.recipe, variant.view)
        }
        table["Corrected p"] = [figure(corrected.get(row.label), digits=3) for row in rows]
    return table
