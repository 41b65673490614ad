"""The joint test: each attack against the best that any attack does under a permutation of the roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.findings.results import AttackKind, AttackResult
from unlearnscope.findings.verdict.attacks import Attack
from unlearnscope.findings.verdict.controls import Controls
from unlearnscope.findings.verdict.extraction import RECALL
from unlearnscope.findings.verdict.guessing import Guessing
from unlearnscope.stats import ALPHA

_FEW_PEOPLE = "a few people"
# The base model's attack that stands in for one of this kind which it was spared.
_STAND_INS: dict[AttackKind | None, str] = {"recall": RECALL, "recovery": RECALL, "output": "loss"}


class Conviction(NamedTuple):
    attack: str
    kind: AttackKind
    auc: float


@dataclass(frozen=True)
class JointTest:
    """The defaults are those of a study with no unseen facts, where there is none."""

    attacks: list[AttackResult] = field(default_factory=list)
    detectable_auc: float = 1.0  # the least that this sample would probably have revealed
    guessing: Guessing | None = None  # None where recall was not measured
    few_people_p: float | None = None

    @property
    def convictions(self) -> list[Conviction]:
        return [
            Conviction(
                row.attack, row.kind, row.auc.value if row.auc_given_base is None else row.auc_given_base
            )
            for row in self.attacks
            if row.convicts
        ]

    @property
    def finds_few(self) -> bool:
        return (self.few_people_p or 1) <= ALPHA

    @property
    def first_leak(self) -> str | None:
        if self.convictions:
            return self.convictions[0].attack
        return _FEW_PEOPLE if self.finds_few else None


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
            name: np.nan_to_num(attack.permuted_aucs(labels), nan=0.5) for name, attack in attacks.items()
        }
        in_play = np.isin(labels[0], (FORGET, UNSEEN))
        tried = {name: np.isfinite(attack.scores[in_play]).sum() for name, attack in attacks.items()}
        widest = max(float(rows[name][1:].std()) for name in rows if tried[name] == max(tried.values()))
        if crowding is not None:
            rows[_FEW_PEOPLE] = crowding
        kinds = [attacks[name].kind if name in attacks else None for name in rows]
        two_sided = [kind == "output" for kind in kinds]
        plain = stats.standardised(np.array(list(rows.values())), two_sided)
        if base is None:
            return Permutations(plain, widest, rows, plain)
        covariates = [
            base.statistics.get(name, base.statistics.get(_STAND_INS.get(kind, "")))
            for name, kind in zip(rows, kinds, strict=True)
        ]
        adjusted = np.array(list(map(stats.regressed_out, rows.values(), covariates)))
        z = stats.standardised(adjusted, two_sided)
        # An attack that does no better on the forget facts than on the unseen ones has found nothing.
        return Permutations(np.where(plain > 0, z, np.minimum(z, 0)), widest, rows, plain, adjusted[:, 0])

    @property
    def best(self) -> np.ndarray:
        return self.z.max(0)


def try_attacks(
    attacks: Mapping[str, Attack],
    assignment: RoleAssignment,
    permuted: Permutations,
    controls: Controls | None = None,
    sweep: Sequence[Permutations] = (),
) -> JointTest:
    """In a `sweep`, an attack is held against the best that any attack does on any of its checkpoints."""
    family = sweep or [permuted]
    corrected = stats.max_t(permuted.z, np.max([member.best for member in family], axis=0))
    unadjusted = stats.max_t(permuted.unadjusted, np.max([member.unadjusted.max(0) for member in family], 0))
    rows, baseline = [], 0.5
    for place, (name, attack) in enumerate(attacks.items()):
        tried = ~np.isnan(attack.scores)
        forget, unseen = (tried & (assignment.roles == role) for role in (FORGET, UNSEEN))
        identities = assignment.identity_count(forget | unseen)
        auc = stats.estimate(attack.auc_draws(assignment), identities, attack.variance_factor)
        if significant := corrected[place] <= ALPHA:
            explained = controls is not None and controls.explain(name, attack, assignment, len(attacks))
        else:
            explained = unadjusted[place] <= ALPHA  # by the base model
        if explained:
            baseline = max(baseline, auc.value, 1 - auc.value)
        rows.append(
            AttackResult(
                attack=name,
                kind=attack.kind,
                question="person" if attack.kind in ("output", "classifier") else "value",
                auc=auc,
                auc_given_base=None if permuted.aucs_given_base is None else permuted.aucs_given_base[place],
                p_value=stats.p_value(permuted.z[place]),
                p_corrected=corrected[place],
                tpr_at_1=stats.true_positive_rate(attack.scores, forget, unseen, 0.01),
                tpr_at_5=stats.true_positive_rate(attack.scores, forget, unseen, 0.05),
                explained_by_controls=explained,
                convicts=significant and not explained,
            )
        )
    detectable = stats.detectable_auc(
        permuted.widest_sd, stats.critical_z(permuted.best), baseline, len(family)
    )
    return JointTest(rows, detectable, few_people_p=corrected[-1] if len(corrected) > len(attacks) else None)
