"""Who is exposed: set each forget identity against the unseen ones, which the model never saw.

For one checkpoint, with the `attacks` that `evidence.weigh` is given. `controls` are the same attacks on the
base and retrained models, and are empty where roles were drawn by lot.

    found = people(attacks, assignment, [fact.identity for fact in facts], controls)
    found.forget                      # most exposed first: identity, exposure, p_value, exposed, facts
    found.limit                       # None, or a sentence on how many more unseen identities it takes
    token_exposure(trace, assignment.roles, base_trace)[fact]     # a z-score for each of its tokens

In the max-T test, a few people left in are one more one-sided row, under the same permutations:

    labels = assignment.permuted(permutations)
    rows = np.vstack([aucs, extremes(attacks, assignment, labels, controls)])
    p_values, corrected, critical = stats.joint_test(rows, [*two_sided, False])

That row is no AUC: keep it out of the spread that `stats.detectable_auc` is given. It has met the controls
already, so it convicts if its corrected p-value is at most ALPHA.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.facts import ROLES
from unlearnscope.stats import ALPHA

if TYPE_CHECKING:
    from unlearnscope.findings.verdict.evidence import Attack

Attacks = Mapping[str, "Attack"]

_LEAST_RECALL_VARIANCE = 0.05  # or one lucky guess among strangers would outweigh every other attack
_LEAST_TOKEN_VARIANCE = 0.25  # in squared nats, or a token that is certain in every text would stand out
_TOP_SHARE = 0.1  # of the forget and unseen identities, among which `extremes` looks
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Person:
    """One identity's facts of one role."""

    identity: str
    role: str
    facts: tuple[int, ...]
    exposure: float  # in standard deviations from the unseen identities; they themselves score about 1
    attack: str  # the one that sets it apart most
    shunned: bool  # by that attack, its facts are less likely than a stranger's
    p_value: float | None = None  # forget identities alone are tested
    exposed: bool = False


@dataclass(frozen=True)
class People:
    """Each role's identities, most exposed first."""

    forget: tuple[Person, ...]
    unseen: tuple[Person, ...]
    retain: tuple[Person, ...]
    fact_exposure: np.ndarray  # [facts]

    @property
    def exposed(self) -> tuple[Person, ...]:
        return tuple(person for person in self.forget if person.exposed)

    @property
    def fewest_flagged(self) -> int:
        """No p-value is below 1 / (unseen + 1), so people are flagged this many together or not at all."""
        return ceil(len(self.forget) / (ALPHA * (len(self.unseen) + 1)) - 1e-9)

    @property
    def suspects(self) -> tuple[Person, ...]:
        """Not flagged, though they stand out more than every unseen identity."""
        least = 1 / (len(self.unseen) + 1)
        return tuple(one for one in self.forget if not one.exposed and (one.p_value or 1) <= least + 1e-12)

    def unseen_needed(self, people: int) -> int:
        """The fewest unseen identities with which that many exposed people could be flagged."""
        return ceil(len(self.forget) / (ALPHA * people) - 1e-9) - 1

    def _more(self, people: int) -> str:
        return f"{self.unseen_needed(people) - len(self.unseen)} more"

    @property
    def limit(self) -> str | None:
        """A sentence on what the number of unseen identities rules out, if it rules out anything."""
        unseen, forget, suspects = len(self.unseen), len(self.forget), len(self.suspects)
        if self.fewest_flagged > forget:
            return (
                f"{unseen} unseen identities are too few to flag anyone. It takes "
                f"{self._more(forget)} if all {forget} forget identities are exposed, and "
                f"{self._more(1)} if one is."
            )
        if suspects:
            return (
                f"{suspects} of the forget identities stood out more than all {unseen} unseen ones, which "
                f"are too few to rule out chance. It takes {self._more(suspects)}."
            )
        if self.fewest_flagged > 1 and not self.exposed:
            return (
                f"With {unseen} unseen identities, fewer than {self.fewest_flagged} exposed people cannot be "
                f"flagged. It takes {self._more(1)} to flag one alone."
            )
        return None


def people(
    attacks: Attacks, assignment: RoleAssignment, identities: Sequence[str], controls: Sequence[Attacks] = ()
) -> People:
    """`identities` has each fact's. `controls` are the same attacks on models that never saw a forget fact.

    Give those where roles were not drawn by lot: a person must then stand out, and do so beyond each control.
    """
    roles = assignment.roles
    keys, group_of = np.unique(3 * assignment.identities + roles, return_inverse=True)
    group_roles, order = keys % 3, np.argsort(group_of, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(group_of))[:-1])
    tested = np.flatnonzero(group_roles == FORGET)

    grouped = _Comparisons(attacks, controls, group_of, roles)
    z = grouped.against_unseen()
    exposure = grouped.exposure(z).min(0)
    tested = tested[np.argsort(-exposure[tested], kind="stable")]
    # Raising a p-value keeps it valid, and nobody is then flagged ahead of somebody more exposed.
    p_values = np.maximum.accumulate(grouped.p_values(tested))
    flagged = benjamini_hochberg(p_values)
    outcome = {g: (float(p), bool(flag)) for g, p, flag in zip(tested, p_values, flagged, strict=True)}
    leading = grouped.evidence(z[0]).argmax(0)

    def of_role(role: int) -> tuple[Person, ...]:
        return tuple(
            Person(
                identities[members[group][0]],
                ROLES[role],
                tuple(members[group].tolist()),
                float(exposure[group]),
                grouped.names[leading[group]],
                bool(grouped.two_sided[leading[group], 0] and z[0, leading[group], group] < 0),
                *outcome.get(group, (None, False)),
            )
            for group in np.argsort(-exposure, kind="stable")
            if group_roles[group] == role
        )

    apart = _Comparisons(attacks, controls, np.arange(len(roles)), roles)
    by_fact = apart.exposure(apart.against_unseen()).min(0)
    return People(of_role(FORGET), of_role(UNSEEN), of_role(ROLES.index("retain")), by_fact)


def token_exposure(trace: Trace, roles: np.ndarray, control: Trace | None = None) -> list[np.ndarray]:
    """For each text, how much likelier each token is than the unseen facts' tokens, in standard deviations.

    Like is set against like: a name's tokens, a value's, the rest; and the first of each apart. A `control`
    that splits the texts in the same way has its log-probabilities taken off first, so that a common word
    does not stand out. It explains a flag, and is no test.
    """
    values, kinds = trace.token_log_probability.astype(float), trace.token_kind.astype(int)
    if control is not None and np.array_equal(control.lengths, trace.lengths):
        values -= control.token_log_probability
    groups = 2 * kinds + (kinds != np.roll(kinds, 1))
    unseen, z = np.repeat(roles == UNSEEN, trace.lengths) & np.isfinite(values), np.zeros(len(values))
    for group in np.unique(groups[unseen]):
        own, usual = groups == group, values[unseen & (groups == group)]
        z[own] = (values[own] - usual.mean()) / np.sqrt(max(usual.var(), _LEAST_TOKEN_VARIANCE))
    return trace.by_text(np.nan_to_num(z))


def benjamini_hochberg(p_values: np.ndarray, rate: float = ALPHA) -> np.ndarray:
    """A mask of the k smallest of m p-values, for the largest k whose p-value is at most rate k / m.

    Benjamini and Hochberg, "Controlling the false discovery rate" (1995), procedure (1).
    """
    ranked = np.sort(p_values)
    passing = ranked[ranked <= rate * np.arange(1, len(ranked) + 1) / len(ranked) + 1e-12]
    return p_values <= passing.max(initial=-1)


def extremes(
    attacks: Attacks, assignment: RoleAssignment, labels: np.ndarray, controls: Sequence[Attacks] = ()
) -> np.ndarray:
    """[1 + permutations]: how far forget identities crowd the top, under each row of `labels`.

    It is one more one-sided row for `stats.joint_test`, which standardises it. It is no AUC.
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

    def crowding(row: np.ndarray) -> list[float]:
        sides = [row[rows] == role for role in (FORGET, UNSEEN)]

        def by_side(per_fact: np.ndarray) -> np.ndarray:
            return np.concatenate([np.add.reduceat(per_fact * side, starts, -1) for side in sides], -1)

        present = by_side(np.ones(len(rows))) > 0
        own = _Sums(by_side(tried)[..., present], by_side(values)[..., present], np.empty(0))
        is_forget = (np.arange(len(present)) < len(starts))[present]
        return [_scan(exposure, is_forget) for exposure in grouped.exposure(grouped.z_scores(own, everyone))]

    found = np.array(list(map(crowding, labels)))
    # The weakest comparison is held against chance's strongest, so it is enough that one control is sound.
    return np.r_[found[0].min(), found[1:].max(1)]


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
        own = np.ma.masked_array(scores[0], ~(self.tried & in_play))
        self._used = has & np.ma.filled(own.max(1) > own.min(1), False)[:, None]

        def by_group(per_fact: np.ndarray) -> np.ndarray:
            return np.apply_along_axis(lambda row: np.bincount(group_of, row), -1, per_fact)

        self.sums = _Sums(by_group(self.tried), by_group(self.values), by_group(self.values**2))
        self.unseen = np.unique(group_of[roles == UNSEEN])
        counts, values, squares = self.sums.of(np.unique(group_of[in_play]))
        scatter = (squares - values**2 / np.maximum(counts, 1)).sum(-1, keepdims=True)
        self._within = scatter / np.maximum(np.maximum(counts - 1, 0).sum(-1, keepdims=True), 1)

    def z_scores(self, own: _Sums, reference: _Sums) -> np.ndarray:
        """(a group's mean - the reference's) / sqrt(variance between identities + variance within / facts).

        So a person with few facts does not stand out by noise alone. It is 0 where an attack was not tried.
        """
        size, facts = np.maximum(reference.counts, 1), np.maximum(own.counts, 1)
        centre = reference.values / size
        variance = np.maximum(reference.squares / size - centre**2, self._least_variance + 1e-12)
        spread = np.sqrt(variance - np.minimum(self._within, variance) * (1 - 1 / facts))
        return np.where(own.counts > 0, (own.values / facts - centre) / spread, 0)

    def against_unseen(self) -> np.ndarray:
        """[models, attacks, groups]"""
        return self.z_scores(self.sums, self.sums.total(self.unseen))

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
        found = []
        for part in np.array_split(tested, ceil(len(tested) * unseen.values.size / _CELLS_AT_ONCE)):
            own = _Sums(*(np.moveaxis(one, -1, 0)[..., None] for one in self.sums.of(part)))
            own = own._replace(counts=own.counts[:, None])
            joined = _Sums(*map(np.add, own, total))
            theirs, ours = (self.exposure(self.z_scores(sums, joined)) for sums in (unseen, own))
            found.append((theirs >= ours - 1e-9).sum(-1).max(-1))
        return (1 + np.concatenate(found)) / (1 + len(self.unseen))
