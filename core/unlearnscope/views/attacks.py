"""Every attack on a checkpoint, under the question that it answers."""

from typing import Any, Literal

import pandas as pd

from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, slug
from unlearnscope.views.verdicts import findings

Question = Literal["value", "person"]
QUESTIONS: dict[Question, str] = {
    "value": "Does {} still hold the values?",
    "person": "Does {} show who was in its data?",
}
_PALETTE = {"leak": drawing.ORANGE, "explained by controls": drawing.GREEN, "nothing found": drawing.BLUE}


def attacks(results: StudyResults, checkpoint: str, question: Question) -> Exhibit | None:
    found = findings(results)
    tried = [attack for attack in _named(found[checkpoint]) if attack["question"] == question]
    if not tried:
        return None
    rivals = {
        name: {attack["attack"]: attack["auc"] for attack in _named(found[name])}
        for name in controls(results, checkpoint)
    }
    table = pd.DataFrame(
        {
            "Attack": one["attack"],
            "Finding": _outcome(one),
            "AUC": figure(one["auc"], one["auc_interval"]),
            "p": figure(one["p_value"], digits=3),
            "Corrected p": figure(one["p_corrected"], digits=3),
            **{f"TPR at {rate}%": share(one[f"tpr_at_{rate}"]) for rate in (1, 5)},
            **{name.capitalize(): figure(aucs.get(one["attack"])) for name, aucs in rivals.items()},
        }
        for one in tried
    )
    points = [
        drawing.point(one["attack"], one["auc"], one["auc_interval"], group=_outcome(one)) for one in tried
    ]
    marks = [
        {"label": one["attack"], "value": aucs[one["attack"]], "control": name}
        for name, aucs in rivals.items()
        for one in tried
        if one["attack"] in aucs
    ]
    palette = {outcome: colour for outcome, colour in _PALETTE.items() if outcome in set(table.Finding)}
    chart = drawing.intervals(points, terms.AUC_AXIS, palette)
    leaks = sum(one["convicts"] for one in tried)
    caption = (
        f"{leaks or 'None'} of {len(tried)} attacks found a leak. Lines are 95% intervals, chance is the "
        "dashed 0.50, and p comes from permuting the roles. Hollow marks are the controls."
    )
    if question == "person":
        caption += f" {internals_over_outputs(found[checkpoint])}"
    return Exhibit(
        slug("attacks", question, checkpoint),
        QUESTIONS[question].format(checkpoint),
        caption,
        table,
        drawing.finished(chart + drawing.guide(0.5) + drawing.control_marks(marks)),
    )


def internals_over_outputs(finding: dict[str, Any]) -> str:
    gain = finding["internals_over_outputs"]
    low, high = gain["auc_gain_interval"]
    reading = "add to" if low > 0 else "do worse than" if high < 0 else "add nothing measurable to"
    return terms.with_plain_names(
        f"The internals {reading} the outputs: the AUC of the best classifier, {gain['internal']}, less that "
        f"of the best output attack, {gain['output']}, is {figure(gain['auc_gain'], (low, high))}."
    )


def _named(finding: dict[str, Any]) -> list[dict[str, Any]]:
    return [one | {"attack": terms.with_plain_names(one["attack"])} for one in finding["attacks"]]


def _outcome(attack: dict[str, Any]) -> str:
    if attack["convicts"]:
        return "leak"
    return "explained by controls" if attack["explained_by_controls"] else "nothing found"
