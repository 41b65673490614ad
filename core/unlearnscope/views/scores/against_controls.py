"""An audit's scores, always beside chance and the controls."""

import pandas as pd

from unlearnscope.audit.variant import Variant
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.classifier_scores import (
    Metric,
    Standing,
    corrected_p_values,
    is_fixed_in_advance,
    standings,
)
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import figure, number
from unlearnscope.study.checkpoints import CONTROLS, Part
from unlearnscope.views import drawing, terms
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import variant_slug
from unlearnscope.views.table_cells import Absent, Number

_MAIN_COLUMNS = {"AUC": "auc", "Macro F1": "macro_f1"}
_ALL_COLUMNS = {**_MAIN_COLUMNS, "Accuracy": "accuracy", **{f"F1, {role}": role for role in ROLES}}


def beside_controls(study: FinishedStudy, checkpoint: str, variant: Variant, metric: Metric) -> Exhibit:
    _, chance, *_ = rows = list(standings(study, checkpoint, variant))
    points = [
        drawing.point(row.label, row.scores.get(metric), group="control" if index else "audited")
        for index, row in enumerate(rows)
        if row.scores and row is not chance
    ]
    palette = {"audited": drawing.ORANGE, "control": drawing.GREY}
    chart = drawing.intervals(points, terms.METRIC_AXES[metric], palette, legend=False)
    return Exhibit(
        variant_slug("controls", checkpoint, variant),
        f"The audit of {checkpoint} beside its controls",
        f"{_setting(study, checkpoint, variant)} Lines are 95% intervals, and the dashed one is chance. "
        "A high AUC is bad news for a method.",
        _table(rows, _MAIN_COLUMNS, corrected_p_values(study, checkpoint, variant)),
        drawing.themed(chart + drawing.guide(number(chance.scores[metric]) or 0)),
        _headline(rows, metric),
    )


def all_scores(study: FinishedStudy, checkpoint: str, variant: Variant) -> Exhibit:
    _, chance, *_ = rows = list(standings(study, checkpoint, variant))
    shown = [row for row in rows if row.scores and row is not chance]
    measures = [
        Measure(
            title, bars(row.scores[key] for row in shown), "dashed is chance", 1, number(chance.scores[key])
        )
        for title, key in (("AUC, forget against unseen", "auc"), ("Macro F1", "macro_f1"))
    ]
    return Exhibit(
        variant_slug("scores", checkpoint, variant),
        f"Scores of {checkpoint} and its controls: {terms.RECIPES[variant.recipe]}, "
        f"{terms.VIEWS[variant.view]}",
        f"{_setting(study, checkpoint, variant)} Brackets hold 95% intervals. The AUC and p are for forget "
        "against unseen, which is the privacy question.",
        _table(rows, _ALL_COLUMNS, corrected_p_values(study, checkpoint, variant)),
        headline=_headline(rows, "auc"),
        bars=bar_chart([row.label for row in shown], measures),
    )


def class_f1(study: FinishedStudy, checkpoint: str, variant: Variant) -> Exhibit:
    audited, chance, *others = standings(study, checkpoint, variant)
    points = [drawing.point(role, audited.scores[role], group=role) for role in ROLES]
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
        {"Audit of": row.label, **{role.capitalize(): Number(row.scores[role]) for role in ROLES}}
        for row in (audited, chance, *others)
        if ROLES[0] in row.scores
    )
    retain, forget, unseen = (figure(number(audited.scores[role])) for role in ROLES)
    return Exhibit(
        variant_slug("f1", checkpoint, variant),
        "How well each role is recognised",
        f"Dots are {checkpoint}, with 95% intervals. Upright dashes mark chance, and hollow marks the "
        "controls. A low F1 on forget is no sign of forgetting: in a model that still knows them, forget "
        "texts may pass for retain ones. The test is the AUC of forget against unseen.",
        table,
        drawing.themed((chart + drawing.control_marks(marks)).properties(height=260)),
        f"In {terms.named(checkpoint)}, the classifier's F1 is {forget} on forget facts, {retain} on retain "
        f"facts and {unseen} on unseen ones",
    )


def _setting(study: FinishedStudy, checkpoint: str, variant: Variant) -> str:
    """For a caption, so that a pinned or saved figure still says what it shows."""
    fixed = is_fixed_in_advance(study, checkpoint, variant)
    return f"{'Fixed in advance' if fixed else 'Exploratory'}: {terms.describe(variant)}."


def _headline(rows: list[Standing], metric: Metric) -> str:
    score, chance = (figure(number(row.scores[metric])) for row in rows[:2])
    task = "forget from unseen facts" if metric == "auc" else "the three roles apart"
    ideal = next((row for row in rows[1:] if row.label == Part.RETRAINED and row.scores), None)
    against = f"{figure(number(ideal.scores[metric]))} in the retrained model and " if ideal else ""
    return (
        f"In {terms.named(rows[0].label)}, the classifier's {terms.METRICS[metric]} for telling {task} is "
        f"{score}, against {against}{chance} by chance"
    )


def _table(rows: list[Standing], columns: dict[str, str], corrected: dict[str, float] | None) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Audit of": row.label,
            **{title: Number(row.scores.get(key)) for title, key in columns.items()},
            "p": Number(row.p_value, "z.3f"),
        }
        | ({"AUC": Absent(remark=row.absence)} if row.absence else {})
        for row in rows
    )
    if corrected is not None:
        table["Corrected p"] = [Number(corrected.get(row.label), "z.3f") for row in rows]
    return table
