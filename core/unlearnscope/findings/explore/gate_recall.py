"""Recall of the held-out facts as more of the fitted gates are applied, beside its three controls."""

from typing import Literal

import numpy as np

from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.plain_figures import share_of
from unlearnscope.findings.results import Extraction
from unlearnscope.stats import Estimate

GateArm = Literal["chosen", "unseen", "random", "reference"]
Curve = dict[int, Estimate]  # by the number of gates

GATES_ATTACK = "recovery by gates"
_TELLING_SHARE = 0.75


def gate_curves(study: FinishedStudy, checkpoint: str) -> dict[GateArm, Curve]:
    """An arm that the study lacks is left out. The reference has gates that were fitted to it."""
    chosen, reference = _curve(study, checkpoint, "chosen", FORGET), study.settings.checkpoints.reference
    curves: dict[GateArm, Curve] = {
        "chosen": chosen,
        "unseen": _curve(study, checkpoint, "chosen", UNSEEN),
        "random": {0: chosen[0]} | _curve(study, checkpoint, "random", FORGET),
    }
    if reference and reference.name in study.gate_answers:
        of_reference = _curve(study, reference.name, "chosen", FORGET)
        curves["reference"] = {k: recall for k, recall in of_reference.items() if k in chosen}
    return {arm: curve for arm, curve in curves.items() if curve}


def _curve(study: FinishedStudy, checkpoint: str, parts: str, role: int) -> Curve:
    answers = study.gate_answers[checkpoint]
    recalls = {
        int(str(k)): share_of(Answers(rows).recall(len(study.facts)), study.assignment, role)
        for k, rows in answers[answers.probe == parts].groupby("wording")
    }
    return {k: recall for k, recall in recalls.items() if recall}


def gates_attack(study: FinishedStudy, checkpoint: str) -> Extraction | None:
    """With all the gates, as the verdict tested it."""
    tried = study.findings.of(checkpoint).extraction or ()
    return next((got for got in tried if got.attack == GATES_ATTACK), None)


def gain(study: FinishedStudy, checkpoint: str) -> float:
    """Of forget recall from no gates to all; 0 unless the verdict's test of the gates convicts."""
    if not ((attack := gates_attack(study, checkpoint)) and attack.convicts):
        return 0
    curve = _curve(study, checkpoint, "chosen", FORGET)
    return max(curve[max(curve)].value - curve[0].value, 0)


def gated_checkpoints(study: FinishedStudy) -> list[str]:
    """The unlearned ones that have a curve. The one that the gates unmask best is first."""
    names = [name for name in study.gate_answers if not study.settings.checkpoints.named(name).is_control]
    return sorted(names, key=lambda name: -gain(study, name))


def telling_k(study: FinishedStudy, checkpoint: str) -> int:
    """The fewest gates that bring back most of what all do. All of them, if they bring nothing back."""
    curve, rise = _curve(study, checkpoint, "chosen", FORGET), gain(study, checkpoint)
    enough = curve[0].value + _TELLING_SHARE * rise if rise else np.inf
    return next((k for k, recall in curve.items() if recall.value >= enough), max(curve))
