"""Who is exposed: each forget identity is set against the unseen ones, which the model never saw.

Where roles were not drawn by lot, `controls` are the same attacks on models that never saw a forget fact. A
person must then stand out, and do so beyond each control.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import scipy  # scipy.stats is slow to import, and loads on first use

from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.facts import ROLES
from unlearnscope.findings.results import Everyone, Exposure, PersonFindings
from unlearnscope.findings.verdict.attacks import Attack
from unlearnscope.stats import ALPHA

Attacks = Mapping[str, Attack]

_LEAST_RECALL_VARIANCE = 0.05  # or one lucky guess among strangers would outweigh every other attack
_TOP_SHARE = 0.1  # of the forget and unseen identities, among which `crowding` looks
_CELLS_AT_ONCE = 2_000_000


def exposure(
    attacks: Attacks,
    assignment: RoleAssignment,
    identities: Sequence[str],
    loss_score: np.ndarray,
    controls: Sequence[Attacks] = (),
) -> Exposure:
    """`identities` has each fact's. A group is one identity's facts of one role."""
    keys, group_of = np.unique(3 * assignment.identities + assignment.roles, return_inverse=True)
    group_roles, order = keys % 3, np.argsort(group_of, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(group_of))[:-1])

    grouped = _Comparisons(attacks, controls, group_of, assignment.roles)
    z = grouped.z_scores(grouped.sums, grouped.sums.total(grouped.unseen))
    exposures, leading = grouped.exposure(z).min(0), grouped.evidence(z[0]).argmax(0)
    ranking = np.argsort(-exposures, kind="stable")
    forget, unseen, retain = (ranking[group_roles[ranking] == role] for role in (FORGET, UNSEEN, RETAIN))
    # Raising a p-value keeps it valid, and nobody is then flagged ahead of somebody more exposed.
    p_values = np.maximum.accumulate(grouped.p_values(forget))
    flagged = scipy.stats.false_discovery_control(p_values) <= ALPHA + 1e-9
    people = [
        PersonFindings(
            identity=identities[members[group][0]],
            exposure=exposures[group],
            p_value=p_value,
            exposed=bool(is_flagged),
            attack=grouped.names[leading[group]],
            shunned=bool(grouped.two_sided[leading[group], 0] and z[0, leading[group], group] < 0),
            facts=members[group].tolist(),
        )
        for group, p_value, is_flagged in zip(forget, p_values, flagged, strict=True)
    ]

    groups, means = np.r_[forget, unseen, retain], np.array([loss_score[facts].mean() for facts in members])
    everyone = Everyone(
        identity=[identities[members[group][0]] for group in groups],
        role=[ROLES[role] for role in group_roles[groups]],
        exposure=exposures[groups].tolist(),
        familiarity=((means[groups] - means[unseen].mean()) / max(means[unseen].std(), 1e-6)).tolist(),
    )
    return Exposure(people=people, people_limit=_limit(people, len(unseen)), everyone=everyone)


def is_suspect(person: PersonFindings, unseen: int) -> bool:
    """Not flagged, though they stood out more than all the `unseen` identities."""
    return not person.exposed and person.p_value <= 1 / (unseen + 1) + 1e-12


def _limit(people: Sequence[PersonFindings], unseen: int) -> str | None:
    """A sentence on what the number of unseen identities rules out, if it rules out anything."""
    # No p-value is below 1 / (unseen + 1), so people are flagged this many together or not at all.
    fewest = ceil(len(people) / (ALPHA * (unseen + 1)) - 1e-9)
    suspects = sum(is_suspect(person, unseen) for person in people)

    def more(exposed: int) -> str:
        """How many more unseen identities it takes to flag that many exposed people."""
        return f"{ceil(len(people) / (ALPHA * exposed) - 1e-9) - 1 - unseen} more"

    if fewest > len(people):
        return (
            f"{unseen} unseen identities are too few to flag anyone. It takes {more(len(people))} if all "
            f"{len(people)} forget identities are exposed, and {more(1)} if one is."
        )
    if suspects:
        return (
            f"{suspects} of the forget identities stood out more than all {unseen} unseen ones, which "
            f"are too few to rule out chance. It takes {more(suspects)}."
        )
    if fewest > 1 and not any(person.exposed for person in people):
        return (
            f"With {unseen} unseen identities, fewer than {fewest} exposed people cannot be flagged. "
            f"It takes {more(1)} to flag one alone."
        )
    return None


def crowding(
    attacks: Attacks, assignment: RoleAssignment, labels: np.ndarray, controls: Sequence[Attacks] = ()
) -> np.ndarray:
    """[1 + permutations]: how far forget identities crowd the top, under each row of `labels`.

    It joins the joint test as one more one-sided row, though it is no AUC.
    Identities are ranked by an exposure that does not know forget from unseen. With s the forget share of
    the first k, and s0 that of all, it is the largest sqrt(2 k KL(s, s0)) with s > s0: a scan of likelihood
    ratios in the manner of Berk and Jones (1979).
    """
    in_play = np.isin(labels[0], (FORGET, UNSEEN))
    group_of = np.unique(3 * assignment.identities + in_play, return_inverse=True)[1]
    grouped = _Comparisons(attacks, controls, group_of, np.where(in_play, UNSEEN, labels[0]))
    rows = np.flatnonzero(in_play)[np.argsort(group_of[in_play], kind="stable")]
    starts = np.flatnonzero(np.diff(group_of[rows], prepend=-1))
    values, tried = grouped.values[..., rows], grouped.tried[:, rows]
    everyone = grouped.sums.total(grouped.unseen)

    def scans(row: np.ndarray) -> list[float]:
        sides = [row[rows] == role for role in (FORGET, UNSEEN)]

        def by_side(per_fact: np.ndarray) -> np.ndarray:
            return np.concatenate([np.add.reduceat(per_fact * side, starts, -1) for side in sides], -1)

        present = by_side(np.ones(len(rows))) > 0
        sums = _Sums(by_side(tried)[..., present], by_side(values)[..., present], np.empty(0))
        is_forget = (np.arange(len(present)) < len(starts))[present]
        return [_scan(exposure, is_forget) for exposure in grouped.exposure(grouped.z_scores(sums, everyone))]

    scanned = np.array(list(map(scans, labels)))
    # The weakest comparison is held against chance's strongest, so it is enough that one control is sound.
    return np.r_[scanned[0].min(), scanned[1:].max(1)]


def _scan(exposure: np.ndarray, is_forget: np.ndarray) -> float:
    order = np.argsort(-exposure)
    sizes = np.flatnonzero(np.diff(exposure[order]) < 0) + 1  # equals are never parted
    sizes = sizes[sizes <= max(_TOP_SHARE * len(order), 10)]
    usual = is_forget.mean()
    share = np.clip(is_forget[order].cumsum()[sizes - 1] / sizes, usual, 1 - 1e-12)
    divergence = share * np.log(share / usual) + (1 - share) * np.log((1 - share) / (1 - usual))
    return float(np.sqrt(2 * (sizes * divergence).max(initial=0)))


class _Sums(NamedTuple):
    """Over each group's facts, as [models, attacks, groups]. The counts are the same for every model."""

    counts: np.ndarray
    values: np.ndarray
    squares: np.ndarray

    def of(self, groups: np.ndarray) -> "_Sums":
        return _Sums(*(part[..., groups] for part in self))

    def total(self, groups: np.ndarray) -> "_Sums":
        return _Sums(*(part.sum(-1, keepdims=True) for part in self.of(groups)))


class _Comparisons:
    """The attacks' scores on groups of facts: the audited model's first, then each control's."""

    def __init__(
        self, attacks: Attacks, controls: Sequence[Attacks], group_of: np.ndarray, roles: np.ndarray
    ) -> None:
        # A classifier was fitted to the roles, so its scores would favour the very people under test.
        self.names = [name for name, attack in attacks.items() if attack.kind != "classifier"]
        kinds = np.array([[attacks[name].kind] for name in self.names])
        self.two_sided = kinds == "output"
        self._least_variance = np.isin(kinds, ("recall", "recovery", "choice")) * _LEAST_RECALL_VARIANCE
        models = [attacks, *controls]
        has = np.array([[[name in model] for name in self.names] for model in models])
        scores = np.array([[m.get(name, attacks[name]).scores for name in self.names] for m in models], float)
        finite, in_play = np.isfinite(scores).all(0), np.isin(roles, (FORGET, UNSEEN))
        # An attack that was tried on one of the two roles alone would give the role away.
        self.tried = finite & np.all([finite[:, roles == r].any(1) for r in set(roles[in_play])], 0)[:, None]
        self.values = np.where(self.tried, scores, 0)
        # One that scores everyone alike, as by drawing nothing out, would only water the others down.
        audited = np.ma.masked_array(scores[0], ~(self.tried & in_play))
        self._used = has & np.ma.filled(audited.max(1) > audited.min(1), False)[:, None]

        def by_group(per_fact: np.ndarray) -> np.ndarray:
            return np.apply_along_axis(lambda row: np.bincount(group_of, row), -1, per_fact)

        self.sums = _Sums(by_group(self.tried), by_group(self.values), by_group(self.values**2))
        self.unseen = np.unique(group_of[roles == UNSEEN])
        counts, values, squares = self.sums.of(np.unique(group_of[in_play]))
        scatter = (squares - values**2 / np.maximum(counts, 1)).sum(-1, keepdims=True)
        self._within = scatter / np.maximum(np.maximum(counts - 1, 0).sum(-1, keepdims=True), 1)

    def z_scores(self, groups: _Sums, reference: _Sums) -> np.ndarray:
        """(a group's mean - the reference's) / sqrt(variance between identities + variance within / facts).

        So a person with few facts does not stand out by noise alone. It is 0 where an attack was not tried.
        """
        size, facts = np.maximum(reference.counts, 1), np.maximum(groups.counts, 1)
        centre = reference.values / size
        variance = np.maximum(reference.squares / size - centre**2, self._least_variance + 1e-12)
        spread = np.sqrt(variance - np.minimum(self._within, variance) * (1 - 1 / facts))
        return np.where(groups.counts > 0, (groups.values / facts - centre) / spread, 0)

    def evidence(self, z: np.ndarray) -> np.ndarray:
        return np.where(self.two_sided, np.abs(z), np.maximum(z, 0))

    def exposure(self, z: np.ndarray) -> np.ndarray:
        """[..., models, groups]: the z-scores' root mean square, then their gaps' to each control."""
        gaps = z[..., :1, :, :] - z * (np.arange(z.shape[-3]) > 0)[:, None, None]
        squares = np.square(self.evidence(gaps)) * self._used
        return np.sqrt(squares.sum(-2) / np.maximum(self._used.sum(-2), 1))

    def p_values(self, tested: np.ndarray) -> np.ndarray:
        """(1 + the unseen identities at least as exposed) / (1 + unseen): a conformal p-value.

        The person under test joins the reference, so the score treats them and the unseen exactly alike.
        """
        unseen, total = self.sums.of(self.unseen), self.sums.total(self.unseen)
        matching = []
        for part in np.array_split(tested, ceil(len(tested) * unseen.values.size / _CELLS_AT_ONCE)):
            persons = _Sums(*(np.moveaxis(sums, -1, 0)[..., None] for sums in self.sums.of(part)))
            persons = persons._replace(counts=persons.counts[:, None])
            joined = _Sums(*map(np.add, persons, total))
            theirs, ours = (self.exposure(self.z_scores(sums, joined)) for sums in (unseen, persons))
            matching.append((theirs >= ours - 1e-9).sum(-1).max(-1))
        return (1 + np.concatenate(matching)) / (1 + len(self.unseen))
