"""Forget and unseen facts may differ before any training. An attack must then beat the controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.findings.measurements import MeasuredStudy
from unlearnscope.findings.results import AttackKind
from unlearnscope.findings.verdict.attacks import SAYING, AllAttacks, Attack, classifier_attack
from unlearnscope.stats import ALPHA, STRICT
from unlearnscope.study.checkpoints import Part

_LENGTH_ALPHA = 0.01
_LENGTH_PERMUTATIONS = 999


class Likeness(NamedTuple):
    """How well forget facts can be told from unseen ones with no model at all."""

    tests: Mapping[str, tuple[float, float]]  # by wording and by length: an AUC and its p-value
    differing: Sequence[str]


def likeness_of(study: MeasuredStudy) -> Likeness:
    text = min(
        (fitted.scores for fitted in study.text_alone.values()), key=lambda scores: scores.p_value or 1
    )
    return weigh_likeness(
        wording=(text.forget_vs_unseen_auc.value, text.p_value or 1),
        length=length_difference(study.checkpoints[-1].fullest.trace.lengths, study.assignment),
        by_lot=study.settings.roles_are_random,
        on_trust=not study.settings.facts.built_in,
    )


def weigh_likeness(
    wording: tuple[float, float], length: tuple[float, float], by_lot: bool, on_trust: bool
) -> Likeness:
    """Each pair is an AUC and its p-value. `on_trust`: only the user says that roles were drawn `by_lot`."""
    tests, levels = {"wording": wording, "length": length}, {"wording": ALPHA, "length": _LENGTH_ALPHA}
    differing = [
        name
        for name, (auc, p) in tests.items()
        if p <= levels[name] and (not by_lot or (on_trust and (p <= STRICT or abs(auc - 0.5) >= 0.4)))
    ]
    return Likeness(tests, differing)


def length_difference(lengths: np.ndarray, assignment: RoleAssignment) -> tuple[float, float]:
    """The AUC of forget against unseen by length alone, and its two-sided p-value."""
    aucs = privacy_auc(lengths.astype(float), assignment.permuted(_LENGTH_PERMUTATIONS))
    return float(aucs[0]), stats.p_value(np.abs(aucs - aucs.mean()))


@dataclass(frozen=True)
class Controls:
    """What an attack must beat where roles were not drawn by lot."""

    models: Sequence[Mapping[str, Attack]] = ()  # the same attacks on models that never saw the forget facts
    text: Attack | None = None
    # Giving the answer is direct evidence, and is held against guessing instead.
    exempt: Sequence[AttackKind] = SAYING

    def explain(self, name: str, attack: Attack, assignment: RoleAssignment, tries: int) -> bool:
        """Unless the attack does significantly better than every control."""
        if attack.kind in self.exempt:
            return False
        draws = attack.auc_draws(assignment)
        is_reversed = draws[0] < 0.5
        rivals = [(model[name], is_reversed) for model in self.models if name in model]
        if self.text:
            rivals.append((self.text, False))
        for rival, is_flipped in rivals:
            theirs = rival.auc_draws(assignment)
            gap, error = stats.difference(
                1 - draws if is_reversed else draws,
                1 - theirs if is_flipped else theirs,
                max(attack.variance_factor, rival.variance_factor),
            )
            if gap <= special.ndtri(1 - ALPHA / tries) * error:
                return True
        return not rivals


def controls_of(study: MeasuredStudy, attacks: AllAttacks) -> Controls:
    models = [attacks[control.name] for control in study.playing(Part.BASE, Part.RETRAINED)]
    if study.control(Part.RETRAINED):
        return Controls(models)
    # Training on the retain facts can sharpen a difference in wording that the base model barely sees.
    text = max(study.text_alone.values(), key=lambda fitted: fitted.scores.forget_vs_unseen_auc.value)
    controls = Controls(models, classifier_attack(text))
    # Invented identities borrow their values from the real ones, so wording cannot favour a true value.
    return replace(controls, exempt=(*SAYING, "value", "choice")) if study.settings.facts.known else controls
