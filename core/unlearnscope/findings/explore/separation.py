"""Which attack a verdict rests on, and where that attack places each person."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unlearnscope.facts import Fact
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import AttackResult, CheckpointFindings

_LEAST_SPREAD = 0.2  # of everyone's: unseen people may all score alike, as they do in recall


def deciding_attack(finding: CheckpointFindings) -> AttackResult | None:
    """The attack that the verdict names. Else the loss, unless the controls explain what that shows."""
    evidence, tried = finding.evidence, {attack.attack: attack for attack in finding.attacks}
    named: list[str | None] = []
    if finding.verdict == "over-forgotten":
        named = [evidence.found_reversed]
    elif finding.verdict == "hidden":
        said = finding.attacker.attack if finding.attacker and evidence.worst else None
        named = [
            said,
            evidence.found_value,
            evidence.found_person,
            finding.people[0].attack if finding.people else None,
        ]
    elif finding.verdict == "still-known":
        named = [finding.attacker.attack if finding.attacker else None, "recall"]
    plain = [name for name in ("loss", "reference", *tried) if name in tried]
    plain.sort(key=lambda name: tried[name].explained_by_controls)
    return next((tried[name] for name in (*named, *plain) if name in tried), None)


def strength(attack: AttackResult) -> tuple[bool, float]:
    """A leak comes first. Only an output attack counts below 0.5, as only its test is two-sided."""
    gap = attack.auc.value - 0.5
    return attack.convicts, abs(gap) if attack.kind == "output" else gap


def strongest_attack(finding: CheckpointFindings) -> AttackResult | None:
    return max(finding.attacks, key=strength, default=None)


def distances(scores: np.ndarray, facts: Sequence[Fact]) -> pd.Series:
    """By role and identity: the mean of their facts' `scores`, in standard deviations above unseen people's.

    Whoever the attack was not tried on is left out.
    """
    keys = {"role": [fact.role for fact in facts], "identity": [fact.identity for fact in facts]}
    means = pd.DataFrame({**keys, "score": scores}).groupby(list(keys)).score.mean().dropna()
    unseen = means[means.index.get_level_values("role") == "unseen"]
    return (means - unseen.mean()) / max(unseen.std(ddof=0), _LEAST_SPREAD * means.std(ddof=0), 1e-12)


def placed_people(study: FinishedStudy) -> dict[str, pd.Series]:
    """Each checkpoint's `distances` under its deciding attack. Empty without unseen facts."""
    return {
        finding.name: distances(study.attack_scores[finding.name][attack.attack], study.facts)
        for finding in study.findings.checkpoints
        if study.assignment.is_testable and (attack := deciding_attack(finding))
    }
