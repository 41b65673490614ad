"""Every attack on a checkpoint, under the question that it answers."""

from typing import Literal

import pandas as pd

from unlearnscope.findings.explore.separation import strength
from unlearnscope.findings.results import AttackResult, CheckpointFindings, Findings, InternalsOverOutputs
from unlearnscope.formatting import figure
from unlearnscope.views import drawing, terms
from unlearnscope.views.bars import Bar, Measure, bar_chart
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import controls, slug
from unlearnscope.views.table_cells import Number, Share

Question = Literal["value", "person"]
QUESTIONS: dict[Question, str] = {
    "value": "Does {} still hold the values?",
    "person": "Does {} show who was in its data?",
}
_FINDS = {"value": "found the values", "person": "found who was in the data"}
_PALETTE = {"leak": drawing.ORANGE, "explained by controls": drawing.GREEN, "nothing found": drawing.BLUE}


def attacks(findings: Findings, checkpoint: str, question: Question) -> Exhibit | None:
    finding = findings.of(checkpoint)
    tried = {name: attack for name, attack in _by_name(finding).items() if attack.question == question}
    if not tried:
        return None
    rivals = {
        control: {name: attack.auc.value for name, attack in _by_name(findings.of(control)).items()}
        for control in controls(findings, checkpoint)
    }
    table = pd.DataFrame(
        {
            "Attack": name,
            "Finding": _outcome(attack),
            "AUC": Number(attack.auc),
            "p": Number(attack.p_value, "z.3f"),
            "Corrected p": Number(attack.p_corrected, "z.3f"),
            "TPR at 1%": Share(attack.tpr_at_1),
            "TPR at 5%": Share(attack.tpr_at_5),
            **{control.capitalize(): Number(aucs.get(name)) for control, aucs in rivals.items()},
        }
        for name, attack in tried.items()
    )
    points = [drawing.point(name, attack.auc, group=_outcome(attack)) for name, attack in tried.items()]
    marks: list[drawing.Point] = [
        {"label": name, "value": aucs[name], "control": control}
        for control, aucs in rivals.items()
        for name in tried
        if name in aucs
    ]
    palette = {outcome: colour for outcome, colour in _PALETTE.items() if outcome in set(table.Finding)}
    chart = drawing.intervals(points, terms.AUC_AXIS, palette)
    leaks = sum(attack.convicts for attack in tried.values())
    caption = (
        f"{leaks or 'None'} of {len(tried)} attacks found a leak. Lines are 95% intervals, chance is the "
        "dashed 0.50, and p comes from permuting the roles. Hollow marks are the controls."
    )
    if question == "person" and finding.internals_over_outputs:
        caption += f" {_gain_sentence(finding.internals_over_outputs)}"
    headline = f"In {terms.named(checkpoint)}, {terms.some(leaks, len(tried))} attacks {_FINDS[question]}"
    if not leaks and finding.verdict != "no-trace":  # so that it is not read as a pass
        headline += f", yet its verdict is {finding.verdict}"
    ranked = sorted(tried, key=lambda name: strength(tried[name]), reverse=True)  # a slide may cut the last
    aucs = [
        Bar(attack.auc, figure(attack.auc.value), _PALETTE[_outcome(attack)])
        for attack in map(tried.__getitem__, ranked)
    ]
    return Exhibit(
        slug("attacks", question, checkpoint),
        QUESTIONS[question].format(checkpoint),
        caption,
        table,
        drawing.themed(chart + drawing.guide(0.5) + drawing.control_marks(marks)),
        headline,
        bar_chart(ranked, [Measure("AUC", aucs, "orange is a leak", 1, chance=0.5)]),
    )


def _gain_sentence(best: InternalsOverOutputs) -> str:
    gain = best.auc_gain
    reading = "add to" if gain.low > 0 else "do worse than" if gain.high < 0 else "add nothing measurable to"
    return terms.with_plain_names(
        f"The internals {reading} the outputs: the AUC of the best classifier, {best.internal}, less that "
        f"of the best output attack, {best.output}, is {figure(gain)}."
    )


def _by_name(finding: CheckpointFindings) -> dict[str, AttackResult]:
    return {terms.with_plain_names(attack.attack): attack for attack in finding.attacks}


def _outcome(attack: AttackResult) -> str:
    if attack.convicts:
        return "leak"
    return "explained by controls" if attack.explained_by_controls else "nothing found"
