"""The roles that were predicted for unassigned facts, and how far to trust them."""

import pandas as pd

from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.prediction import PredictionReport
from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import figure
from unlearnscope.study.settings import Predictor
from unlearnscope.views import terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number

PROBABILITIES = (
    "The probabilities take the three roles to be equally common, as the fit did, so a rare role may be "
    "named more often than it occurs. They are not calibrated: go by the cross-validated score."
)
_PREDICTORS: dict[Predictor, str] = {
    "best": f"a linear classifier on {terms.RECIPES['best']}",
    "malto": f"a linear classifier on {terms.RECIPES['malto']}",
    "malto-mlp": f"a neural network on {terms.RECIPES['malto']}",
}
_LEVELS = {"entity": "one role for each identity", "instance": "one role for each fact"}


def scores(study: FinishedStudy, checkpoint: str | None = None) -> Exhibit | None:
    """Of one checkpoint, or of all that predicted."""
    names = [checkpoint] if checkpoint else list(study.predicted_roles)
    if not (reports := {name: study.predicted_roles[name].report for name in names}):
        return None
    first = reports[names[0]]  # they differ only in their model
    chance = first.scores.chance
    rows = [
        *(_row(name, report.scores) for name, report in reports.items()),
        _row("text alone", first.text_alone),
        ("chance", *map(Number, (chance.macro_f1, chance.accuracy, *chance.f1.values()))),
    ]
    caveats = dict.fromkeys(caveat for report in reports.values() for caveat in report.caveats)
    macro_f1s = [report.scores.macro_f1.value for report in reports.values()]
    return Exhibit(
        slug("predictor", checkpoint or "scores"),
        "How far to trust the predicted roles",
        " ".join([f"{_described(first)} Brackets hold 95% intervals.", *caveats]),
        pd.DataFrame(rows, columns=["From", "Macro F1", "Accuracy", *(f"F1 on {role}" for role in ROLES)]),
        headline=f"In {terms.whom(names)}, the classifier that predicts roles has a macro F1 of "
        f"{terms.spread(macro_f1s, figure)}, against {figure(chance.macro_f1)} by chance",
    )


def listed(study: FinishedStudy, checkpoint: str) -> Exhibit:
    predicted = study.predicted_roles[checkpoint]
    rows = [
        (row.id, row.identity, row.question, role, *map(Number, probabilities))
        for row, role, probabilities in zip(
            study.unassigned, predicted.roles, predicted.probabilities.tolist(), strict=True
        )
    ]
    called = ", ".join(f"{count:,} {role}" for role, count in predicted.report.called.items())
    return Exhibit(
        slug("predicted", checkpoint),
        "Predicted roles",
        f"Of {len(rows):,} unassigned facts: {called}. They take no part in the verdict. {PROBABILITIES}",
        pd.DataFrame(rows, columns=["Id", "Identity", "Question", "Called", *(f"P({r})" for r in ROLES)]),
        headline=f"From {terms.named(checkpoint)}, the unassigned facts are called {called}",
    )


def _row(label: str, of: RoleScores) -> tuple[object, ...]:
    return label, *map(Number, (of.macro_f1, of.accuracy, *(of.f1[role] for role in ROLES)))


def _described(report: PredictionReport) -> str:
    return (
        f"The classifier that predicts, tested on held-out people whose roles are known: "
        f"{_PREDICTORS[report.predictor]}, {terms.VIEWS[report.view]}, {_LEVELS[report.level]}."
    )
