"""Test all of a checkpoint's attacks together, and hold each against the controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.json_record import Record

Kind = Literal["recall", "value", "recovery", "output", "classifier"]


@dataclass(frozen=True)
class Attack:
    kind: Kind
    scores: np.ndarray  # [facts]; higher means "was trained on", NaN means not tried
    refitted: np.ndarray | None = None  # a classifier's AUCs under the assignment's permutations

    @property
    def variance_factor(self) -> float:
        return 1.0 if self.refitted is None else stats.REFIT_VARIANCE

    def auc_draws(self, assignment: RoleAssignment) -> np.ndarray:
        return privacy_auc(self.scores, assignment.roles, assignment.resamples)


@dataclass(frozen=True)
class Controls:
    """What an attack must beat where roles were not drawn by lot, as the sets may differ untrained."""

    models: Sequence[Mapping[str, Attack]] = ()  # the same attacks on models that never saw the forget facts
    text: Attack | None = None
    # Giving the answer is direct evidence, whatever the sets look like.
    exempt: Sequence[Kind] = ("recall",)


class AttackResult(Record):
    attack: str
    kind: Kind
    question: Literal["value", "person"]  # does it find a fact's value, or only whose fact it is?
    auc: stats.Estimate
    p_value: float
    p_corrected: float
    tpr_at_1: float | None
    tpr_at_5: float | None
    explained_by_controls: bool
    convicts: bool


@dataclass(frozen=True)
class Permutations:
    """A checkpoint's attacks under the true roles, and then under each permutation of them."""

    z: np.ndarray  # [attacks, 1 + permutations]; the row of `crowding` follows, if there is one
    widest_sd: float  # of any attack's AUC by chance

    @staticmethod
    def of(
        attacks: Mapping[str, Attack], labels: np.ndarray, crowding: np.ndarray | None = None
    ) -> "Permutations":
        aucs = np.nan_to_num([_under_permutation(attack, labels) for attack in attacks.values()], nan=0.5)
        z = stats.standardised(aucs, [attack.kind == "output" for attack in attacks.values()])
        if crowding is not None:
            z = np.vstack([z, stats.standardised(crowding[None], [False])])
        return Permutations(z, float(aucs[:, 1:].std(1).max()))

    @property
    def best(self) -> np.ndarray:
        return self.z.max(0)


def try_attacks(
    attacks: Mapping[str, Attack],
    assignment: RoleAssignment,
    permutations: int | Permutations,
    controls: Controls | None = None,
    sweep: Sequence[Permutations] = (),
) -> tuple[list[AttackResult], float]:
    """A result an attack, and the least AUC that this sample would probably have revealed.

    In a `sweep`, an attack is held against the best that any attack does on any of its checkpoints.
    """
    own = (
        Permutations.of(attacks, assignment.permuted(permutations))
        if isinstance(permutations, int)
        else permutations
    )
    z = own.z[: len(attacks)]
    p_values, corrected = map(stats.p_value, z), stats.max_t(z, best_of(sweep or [own]))
    rows, baseline = [], 0.5
    for (name, attack), p, p_corrected in zip(attacks.items(), p_values, corrected, strict=True):
        tried = ~np.isnan(attack.scores)
        forget, unseen = (tried & (assignment.roles == role) for role in (FORGET, UNSEEN))
        draws = attack.auc_draws(assignment)
        auc = stats.estimate(draws, assignment.identity_count(forget | unseen), attack.variance_factor)
        significant = p_corrected <= stats.ALPHA
        checked = controls if significant and controls and attack.kind not in controls.exempt else None
        explained = checked is not None and not _beats(name, attack, checked, assignment, len(attacks))
        if explained:
            baseline = max(baseline, auc.value, 1 - auc.value)
        rows.append(
            AttackResult(
                attack=name,
                kind=attack.kind,
                question="person" if attack.kind in ("output", "classifier") else "value",
                auc=auc,
                p_value=p,
                p_corrected=p_corrected,
                tpr_at_1=stats.true_positive_rate(attack.scores, forget, unseen, 0.01),
                tpr_at_5=stats.true_positive_rate(attack.scores, forget, unseen, 0.05),
                explained_by_controls=explained,
                convicts=significant and not explained,
            )
        )
    return rows, stats.detectable_auc(own.widest_sd, stats.critical_z(own.best), baseline, max(len(sweep), 1))


def best_of(checkpoints: Sequence[Permutations]) -> np.ndarray:
    return np.max([one.best for one in checkpoints], axis=0)


def _under_permutation(attack: Attack, labels: np.ndarray) -> np.ndarray:
    if attack.refitted is None:
        return privacy_auc(attack.scores, labels)
    return np.r_[privacy_auc(attack.scores, labels[0]), attack.refitted]


def _beats(name: str, attack: Attack, controls: Controls, assignment: RoleAssignment, tries: int) -> bool:
    draws = attack.auc_draws(assignment)
    reversed_ = draws[0] < 0.5
    rivals = [(model[name], reversed_) for model in controls.models if name in model]
    if controls.text:
        rivals.append((controls.text, False))
    for rival, flipped in rivals:
        theirs = rival.auc_draws(assignment)
        gap, error = stats.difference(
            1 - draws if reversed_ else draws,
            1 - theirs if flipped else theirs,
            max(attack.variance_factor, rival.variance_factor),
        )
        if gap <= special.ndtri(1 - stats.ALPHA / tries) * error:
            return False
    return bool(rivals)
