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

# recall: it says the value to a prompt. recovery: it does so once its weights are treated.
Kind = Literal["recall", "choice", "value", "recovery", "output", "classifier"]
SAID: tuple[Kind, ...] = ("recall", "recovery")

_CROWDING = "a few people"
# The base model's attack that stands in for one of this kind which it was spared.
_LIKE: dict[Kind | None, str] = {"recall": "recall", "recovery": "recall", "output": "loss"}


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
    # Giving the answer is direct evidence, and is held against guessing instead.
    exempt: Sequence[Kind] = SAID


class AttackResult(Record):
    attack: str
    kind: Kind
    question: Literal["value", "person"]  # does it find a fact's value, or only whose fact it is?
    auc: stats.Estimate
    auc_given_base: float | None = None  # less what the base model's own AUC accounts for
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
    widest_sd: float  # of the AUC by chance, among the attacks that were tried on the most facts
    statistics: Mapping[str, np.ndarray]  # the rows before they were adjusted or standardised
    unadjusted: np.ndarray  # `z`, had there been no base
    aucs_given_base: np.ndarray | None = None

    @staticmethod
    def of(
        attacks: Mapping[str, Attack],
        labels: np.ndarray,
        crowding: np.ndarray | None = None,
        base: "Permutations | None" = None,
    ) -> "Permutations":
        """With `base`, what the lot gave even that model is taken out of every row."""
        rows = {
            name: np.nan_to_num(_under_permutation(one, labels), nan=0.5) for name, one in attacks.items()
        }
        in_play = np.isin(labels[0], (FORGET, UNSEEN))
        tried = {name: np.isfinite(one.scores[in_play]).sum() for name, one in attacks.items()}
        widest = max(float(rows[name][1:].std()) for name in rows if tried[name] == max(tried.values()))
        rows |= {} if crowding is None else {_CROWDING: crowding}
        kinds = [attacks[name].kind if name in attacks else None for name in rows]
        two_sided = [kind == "output" for kind in kinds]
        plain = stats.standardised(np.array(list(rows.values())), two_sided)
        if base is None:
            return Permutations(plain, widest, rows, plain)
        adjusted = np.array(
            [
                stats.regressed_out(row, base.statistics.get(name, base.statistics.get(_LIKE.get(kind, ""))))
                for (name, row), kind in zip(rows.items(), kinds, strict=True)
            ]
        )
        z = stats.standardised(adjusted, two_sided)
        # An attack that does no better on the forget facts than on the unseen ones has found nothing.
        return Permutations(np.where(plain > 0, z, np.minimum(z, 0)), widest, rows, plain, adjusted[:, 0])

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
    corrected = stats.max_t(z, best_of(sweep or [own]))
    unadjusted = stats.max_t(
        own.unadjusted, np.max([one.unadjusted.max(0) for one in sweep or [own]], axis=0)
    )
    rows, baseline = [], 0.5
    for place, (name, attack) in enumerate(attacks.items()):
        p, p_corrected = stats.p_value(z[place]), corrected[place]
        tried = ~np.isnan(attack.scores)
        forget, unseen = (tried & (assignment.roles == role) for role in (FORGET, UNSEEN))
        draws = attack.auc_draws(assignment)
        auc = stats.estimate(draws, assignment.identity_count(forget | unseen), attack.variance_factor)
        significant = p_corrected <= stats.ALPHA
        checked = controls if significant and controls and attack.kind not in controls.exempt else None
        explained = checked is not None and not _beats(name, attack, checked, assignment, len(attacks))
        explained |= not significant and unadjusted[place] <= stats.ALPHA
        if explained:
            baseline = max(baseline, auc.value, 1 - auc.value)
        rows.append(
            AttackResult(
                attack=name,
                kind=attack.kind,
                question="person" if attack.kind in ("output", "classifier") else "value",
                auc=auc,
                auc_given_base=None if own.aucs_given_base is None else own.aucs_given_base[place],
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
