"""Who has which role: the folds and the permutations, both of which keep an identity whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unlearnscope import stats
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact
from unlearnscope.study.settings import Split

RETAIN, FORGET, UNSEEN = range(3)
NEVER_TESTED = -1
_RANDOM_TEST_SHARE = 0.1


@dataclass(frozen=True)
class RoleAssignment:
    roles: np.ndarray  # [facts], positions in ROLES
    identities: np.ndarray  # [facts], numbered from 0
    fold_count: int = 5
    seed: int = 0

    @staticmethod
    def of(facts: Sequence[Fact], fold_count: int = 5, seed: int = 0) -> "RoleAssignment":
        numbers: dict[str, int] = {}
        identities = np.array([numbers.setdefault(fact.identity, len(numbers)) for fact in facts])
        roles = np.array([ROLES.index(fact.role) for fact in facts])
        assignment = RoleAssignment(roles, identities, fold_count, seed)
        for index, role in enumerate(ROLES if assignment.is_testable else ()):
            if (count := assignment.identity_count(roles == index)) < fold_count:
                raise UserError(
                    f"{fold_count} folds need at least {fold_count} identities in each role, and {role} has "
                    f"{count}. Add identities, or set fewer folds (--folds, or under [audit])."
                )
        return assignment

    @cached_property
    def is_testable(self) -> bool:
        """Whether every role has identities enough for two folds. If not, only answers can be judged."""
        return all(self.identity_count(self.roles == role) > 1 for role in range(len(ROLES)))

    @property
    def entity_level(self) -> bool:
        """Whether every identity has a single role."""
        return bool(((self._role_counts > 0).sum(1) == 1).all())

    @cached_property
    def resamples(self) -> np.ndarray:
        return stats.resampling_weights(self.identities, self.seed)

    def identity_count(self, rows: np.ndarray) -> int:
        return len(np.unique(self.identities[rows]))

    def folds(self, split: Split = "identity") -> np.ndarray:
        """[facts]: the fold in which each fact is tested."""
        draw = np.random.default_rng(self.seed)
        if split == "random":
            folds = np.full(len(self.roles), NEVER_TESTED)
            for role in range(3):
                rows = draw.permutation(np.flatnonzero(self.roles == role))
                folds[rows[: max(round(_RANDOM_TEST_SHARE * len(rows)), 1)]] = 0
            return folds
        # Identities of like make-up are dealt out in turn, so that every fold gets its share of each role.
        counts = self._role_counts
        order = np.lexsort((draw.random(len(counts)), *counts.T, *(counts > 0).T))
        return (np.argsort(order) % self.fold_count)[self.identities]

    def permuted(self, count: int, among: Sequence[int] = (FORGET, UNSEEN)) -> np.ndarray:
        """[1 + count, facts]: the true roles, then copies in which the roles `among` are drawn again.

        Identities with one such role trade it, whole, inside their fold: the folds were dealt by role, and
        stay as they are. An identity with several shuffles them among its own facts.
        """
        draw = np.random.default_rng([self.seed, *among])
        labels = np.tile(self.roles.astype(np.int8), (1 + count, 1))
        in_play = np.isin(self.roles, among)
        role_kinds = (self._role_counts[:, among] > 0).sum(1)[self.identities]
        folds = self.folds()
        for fold in range(self.fold_count):
            rows = np.flatnonzero(in_play & (role_kinds == 1) & (folds == fold))
            _, first, owner = np.unique(self.identities[rows], return_index=True, return_inverse=True)
            labels[1:, rows] = draw.permuted(labels[1:, rows[first]], axis=1)[:, owner]
        for identity in np.unique(self.identities[role_kinds > 1]):
            rows = np.flatnonzero(in_play & (self.identities == identity))
            labels[1:, rows] = draw.permuted(labels[1:, rows], axis=1)
        return labels

    def pool(self, values: np.ndarray) -> np.ndarray:
        """Replace `values` [..., facts] by their mean over each fact's identity."""
        order = np.argsort(self.identities, kind="stable")
        sizes = np.bincount(self.identities)
        totals = np.add.reduceat(values[..., order], np.cumsum(sizes) - sizes, axis=-1)
        return (totals / sizes).astype(values.dtype)[..., self.identities]

    @cached_property
    def _role_counts(self) -> np.ndarray:
        counts = np.zeros((self.identities.max() + 1, 3), dtype=int)
        np.add.at(counts, (self.identities, self.roles), 1)
        return counts


@dataclass(frozen=True)
class PairedAssignment(RoleAssignment):
    """Each invented stranger shares a fold with the identity it was made from.

    Apart, a classifier learns the one's wording and so gives the other the wrong role.
    """

    partners: tuple[int, ...] = ()  # for each identity: the one it was made from, or itself

    @staticmethod
    def pairing(
        plain: RoleAssignment, facts: Sequence[Fact], made_from: Mapping[str, str]
    ) -> "PairedAssignment":
        numbers = dict(zip((fact.identity for fact in facts), plain.identities.tolist(), strict=True))
        partners = tuple(numbers[made_from.get(identity, identity)] for identity in numbers)
        return PairedAssignment(plain.roles, plain.identities, plain.fold_count, plain.seed, partners)

    def folds(self, split: Split = "identity") -> np.ndarray:
        folds = super().folds(split)
        if split == "random":
            return folds
        first_rows = np.unique(self.identities, return_index=True)[1]
        return folds[first_rows][list(self.partners)][self.identities]
