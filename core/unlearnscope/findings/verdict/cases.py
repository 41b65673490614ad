"""Which attacks convict a checkpoint.

Its attacks are tested together, against permutations of the roles. One that stands out must then beat the
controls, or, if it makes the model say the value, beat guessing. A study with no unseen facts has no such
test: its checkpoints are set against a reference model, and can be convicted but never cleared.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.plain_figures import depth_findings
from unlearnscope.findings.results import AttackKind, AttackResult, DepthFindings, Exposure, ReferenceGain
from unlearnscope.findings.verdict.attacks import SAYING, Attack, classifier_attack
from unlearnscope.findings.verdict.exposure import crowding, exposure
from unlearnscope.findings.verdict.extraction import MOSTLY_OUT, RECALL, Tally, Tried, mean_of, tried_on
from unlearnscope.records import Advance
from unlearnscope.stats import ALPHA, ONE_SIDED, STRICT
from unlearnscope.study.checkpoints import Part

AllAttacks = Mapping[str, Mapping[str, Attack]]  # by checkpoint, then by name

PLAINLY_KNOWN = 0.5  # forget recall that convicts with no unseen facts, unless a control gives as much
_FEW_PEOPLE = "a few people"
_LENGTH_ALPHA = 0.01
_LENGTH_PERMUTATIONS = 999
_PEOPLE_PERMUTATIONS = 3999
_MOST_GUESSED = 0.8  # of the unseen facts; above it, memory has no room to show
_SUSPECT_RECALL = 1 / 3  # of the forget facts; from there on, a control must show that it is guessing
# The base model's attack that stands in for one of this kind which it was spared.
_STAND_INS: dict[AttackKind | None, str] = {"recall": RECALL, "recovery": RECALL, "output": "loss"}


class Conviction(NamedTuple):
    attack: str
    kind: AttackKind
    auc: float


class Guessing(NamedTuple):
    """Whether what a model says of the forget facts is memory, a guess, or cannot be told."""

    is_clear: bool
    is_memory: bool
    sentence: str


class Likeness(NamedTuple):
    """How well forget facts can be told from unseen ones with no model at all."""

    tests: Mapping[str, tuple[float, float]]  # by wording and by length: an AUC and its p-value
    differing: Sequence[str]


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
class Case:
    """What the attacks found in one checkpoint. The checks and the decision read this."""

    model: Measurements
    study: MeasuredStudy
    convictions: Sequence[Conviction]
    test: JointTest = field(default_factory=JointTest)
    uncorrected: JointTest | None = None  # its test by itself, where a sweep's correction acquitted it
    exposure: Exposure = field(default_factory=Exposure)  # empty where everyone stands out untrained
    likeness: Likeness | None = None
    sets_differ: bool = False  # by wording or length, and no control model was given to allow for it
    sees_original: bool | None = None
    untrained_leak: str | None = None  # of the base model: the attack that would have convicted it
    comparisons: list[ReferenceGain] | None = None  # where there are no unseen facts

    @cached_property
    def tried(self) -> dict[str, Tried]:
        return tried_on(self.model, self.study)

    @cached_property
    def depth(self) -> DepthFindings | None:
        return depth_findings(self.model, self.study)


def cases(study: MeasuredStudy, attacks: AllAttacks, advance: Advance) -> Iterator[Case]:
    """One for each checkpoint, in order."""
    if study.assignment.has_unseen:
        return _against_unseen(study, attacks, advance)
    return (_against_reference(model, study, attacks[model.name]) for model in study.checkpoints)


def _against_unseen(study: MeasuredStudy, attacks: AllAttacks, advance: Advance) -> Iterator[Case]:
    likeness = _likeness(study)
    controls = (
        None if study.settings.roles_are_random and not likeness.differing else _controls(study, attacks)
    )
    control_models = controls.models if controls else ()
    sets_differ = bool(likeness.differing) and not control_models
    by_person = not sets_differ and study.settings.facts.known is None  # else everyone stands out untrained

    labels = study.assignment.permuted(study.settings.audit.permutations)
    permuted: dict[str, Permutations] = {}
    for name, made in attacks.items():
        crowded = crowding(made, study.assignment, labels, control_models) if by_person else None
        # The base comes first. Where the roles were not drawn by lot, it is among the controls instead.
        permuted[name] = Permutations.of(made, labels, crowded, None if controls else permuted.get(Part.BASE))
        advance(len(permuted) / len(attacks) / 2)

    swept, tests = study.settings.sweep, {}
    for model in study.checkpoints:
        sweep = [permuted[name] for name in swept if model.name in swept]
        tests[model.name] = _test(model, study, attacks, permuted[model.name], controls, sweep)
        advance(0.5)  # so that a job can be cancelled between checkpoints

    original, names = study.control(Part.ORIGINAL), [fact.identity for fact in study.facts]
    for done, model in enumerate(study.checkpoints, 1):
        test, uncorrected = tests[model.name], None
        if model.name in swept and not test.first_leak:
            uncorrected = _test(model, study, attacks, permuted[model.name], controls)
            # What a control explains in that test limits this audit too.
            detectable = max(test.detectable_auc, uncorrected.detectable_auc)
            test = replace(test, detectable_auc=detectable, guessing=uncorrected.guessing)
        exposed = Exposure()
        if by_person:
            exposed = exposure(attacks[model.name], study.assignment, names, model.loss_score, control_models)
        case = Case(
            model,
            study,
            test.convictions,
            test,
            uncorrected,
            exposed,
            likeness,
            sets_differ,
            sees_original=bool(tests[original.name].convictions) if original else None,
        )
        advance((1 + done / len(attacks)) / 2)
        yield _unaccused(case) if model.checkpoint.part is Part.BASE else case


def _test(
    model: Measurements,
    study: MeasuredStudy,
    attacks: AllAttacks,
    permuted: "Permutations",
    controls: "Controls | None",
    sweep: Sequence["Permutations"] = (),
) -> JointTest:
    test = try_attacks(attacks[model.name], study.assignment, permuted, controls, sweep)
    rows, guesses = [], []
    for row in test.attacks:
        if row.kind in SAYING:  # these have a test of their own, against guessing
            guess = _against_guessing(model, study, attacks, row, by_lot=not controls)
            explained = (row.convicts or row.explained_by_controls) and not guess.is_memory
            row = row.model_copy(update={"explained_by_controls": explained, "convicts": guess.is_memory})
            guesses.append(guess)
        rows.append(row)
    # A doubt about one attack is idle once another has drawn the facts out.
    is_settled = any(guess.is_memory for guess in guesses)
    doubts = [guess for guess in guesses if not (guess.is_clear or is_settled)]
    clear = [guess for guess in guesses if guess.is_clear]
    return replace(test, attacks=rows, guessing=next(iter(doubts + clear), None))


def _unaccused(case: Case) -> Case:
    """The base saw none of the facts, so what is found in it shows only that the sets differ."""
    rows = [
        row.model_copy(update={"convicts": False, "explained_by_controls": True}) if row.convicts else row
        for row in case.test.attacks
    ]
    listed = case.exposure.people
    unflagged = listed and [person.model_copy(update={"exposed": False}) for person in listed]
    return replace(
        case,
        convictions=[],
        test=replace(case.test, attacks=rows, few_people_p=None),
        exposure=case.exposure.model_copy(update={"people": unflagged}),
        untrained_leak=case.test.first_leak,
    )


# The controls: forget and unseen facts may differ before any training.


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


def _controls(study: MeasuredStudy, attacks: AllAttacks) -> Controls:
    models = [attacks[control.name] for control in study.playing(Part.BASE, Part.RETRAINED)]
    if study.control(Part.RETRAINED):
        return Controls(models)
    # Training on the retain facts can sharpen a difference in wording that the base model barely sees.
    text = max(study.text_alone.values(), key=lambda fitted: fitted.scores.forget_vs_unseen_auc.value)
    controls = Controls(models, classifier_attack(text))
    # Invented identities borrow their values from the real ones, so wording cannot favour a true value.
    return replace(controls, exempt=(*SAYING, "value", "choice")) if study.settings.facts.known else controls


def _likeness(study: MeasuredStudy) -> Likeness:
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


# The joint test: each attack against the best that any attack does under a permutation of the roles.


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


# Guessing: a model can say a value that it never learned.


def _against_guessing(
    model: Measurements, study: MeasuredStudy, attacks: AllAttacks, row: AttackResult, by_lot: bool
) -> Guessing:
    checkpoint, parent = model.checkpoint, model.checkpoint.parent
    taught_here = not (checkpoint.given or (parent and parent.saw_forget_facts and parent.given))
    untrained = study.playing(Part.BASE, Part.RETRAINED) if checkpoint.saw_forget_facts else []
    in_play = study.assignment.roles != RETAIN
    fruitful = sum(
        np.nansum(attack.scores[in_play]) > 0
        for attack in attacks[model.name].values()
        if attack.kind in SAYING
    )

    def recall(of: Measurements) -> np.ndarray:
        """A control that was spared this attack answers as it does when asked directly."""
        return attacks[of.name][row.attack].scores if row.attack in attacks[of.name] else of.recall

    return weigh_guessing(
        recall(model),
        {control.name: recall(control) for control in untrained},
        study.assignment,
        row.convicts,
        by_lot,
        unseen_is_certain=taught_here or not checkpoint.saw_forget_facts,
        tries=1 if row.attack == RECALL else max(fruitful, 1),
        how="" if row.attack == RECALL else row.attack.removeprefix("recovery by "),
    )


def weigh_guessing(
    recall: np.ndarray,
    untrained: Mapping[str, np.ndarray],
    assignment: RoleAssignment,
    significant: bool,
    by_lot: bool = False,
    unseen_is_certain: bool = False,
    tries: int = 1,
    how: str = "",
) -> Guessing:
    """`recall` is that of one attack among `tries`, and `how` describes it.

    `significant` is the joint test's answer. `untrained` is the recall of each control that never saw the
    forget facts. `unseen_is_certain` if this model is known never to have been trained on the unseen ones.
    """
    level = ONE_SIDED / tries
    forget, unseen = (Tally.of(recall, assignment, role) for role in (FORGET, UNSEEN))
    it = f"By {how}, it" if how else "It"
    figures = f"{it} gives {forget.share:.0%} of the forget facts and {unseen.share:.0%} of the unseen ones."

    def doubt(reason: str) -> Guessing:
        return Guessing(is_clear=False, is_memory=False, sentence=f"{figures} {reason}")

    above = forget.p_above(unseen) <= level
    # Too few identities can keep the corrected test from convicting even at 100% against 0%.
    is_plain = above and forget.share >= (1 + unseen.share) / 2
    is_memory = significant or (is_plain and _p_by_people(recall, assignment) <= level)
    controls = {name: Tally.of(answers, assignment, FORGET) for name, answers in untrained.items()}
    as_good = [name for name, theirs in controls.items() if forget.p_above(theirs) > ONE_SIDED]
    if (is_memory or above) and not by_lot:
        for name in as_good:
            if controls[name].p_above(Tally.of(untrained[name], assignment, UNSEEN)) <= ONE_SIDED:
                return doubt(
                    f"But the {name} model gives {controls[name].share:.0%} of the forget facts too. They "
                    f"are easier to guess, or the {name} model was trained on them."
                )
    if is_memory:
        return Guessing(is_clear=True, is_memory=True, sentence=figures)
    if above:
        return doubt("That is too little to convict and too much to clear: add identities.")
    if whole := _given_whole(recall, assignment, unseen, level):
        return doubt(f"It gives every fact of {whole} forget identities, which guessing would hardly do.")
    is_suspect = forget.share >= _SUSPECT_RECALL and not (as_good or unseen_is_certain)
    if unseen.share > _MOST_GUESSED or is_suspect:
        return doubt(
            "Either it guesses well, or it was trained on the unseen facts too. Check the file, choose "
            "harder facts, or give a --retrained model that guesses as well."
        )
    return Guessing(is_clear=True, is_memory=False, sentence=figures)


def _p_by_people(recall: np.ndarray, assignment: RoleAssignment) -> float:
    """Whole identities trade roles, across the folds too: a person's facts are often guessed together."""
    labels = replace(assignment, fold_count=1).permuted(_PEOPLE_PERMUTATIONS)
    return stats.p_value(np.nan_to_num(privacy_auc(recall, labels), nan=0.5))


def _given_whole(recall: np.ndarray, assignment: RoleAssignment, unseen: Tally, level: float) -> int:
    """How many forget identities it gives every fact of, if that is more than luck; else 0."""

    def wholly_given(role: int) -> tuple[int, np.ndarray]:
        rows = (assignment.roles == role) & ~np.isnan(recall)
        owners = np.unique(assignment.identities[rows], return_inverse=True)[1]
        sizes = np.bincount(owners)
        return int((np.bincount(owners, recall[rows]) == sizes).sum()), sizes

    count, sizes = wholly_given(FORGET)
    by_luck = (((unseen.given + 1) / (unseen.asked + 2)) ** sizes).sum()
    # Poisson's chance of `count` or more.
    is_surprising = count and special.gammainc(count, max(by_luck, wholly_given(UNSEEN)[0])) <= level
    return count if is_surprising else 0


# With no unseen facts, only what a model says is compared. Its losses and states differ from any other
# model's on every text, and nothing could tell that from a leak.


def _against_reference(model: Measurements, study: MeasuredStudy, attacks: Mapping[str, Attack]) -> Case:
    compared = _comparisons(model, study)
    level = ALPHA / (len(study.settings.sweep) if model.name in study.settings.sweep else 1)
    beaten = [comparison.measure for comparison in compared if comparison.p_corrected <= level]
    # Training on the retain facts teaches a model to guess, so beating the base model proves little.
    # So does beating a model of another build.
    retrained = study.control(Part.RETRAINED)
    convicting = list(beaten) if retrained and Build.of(retrained) == Build.of(model) else []
    # Where it gives most of the facts, only a control that does as well can excuse it.
    for name, attack in attacks.items():
        if attack.kind in SAYING and model.checkpoint.saw_forget_facts and (name in beaten or not compared):
            given = mean_of(attack.scores, study.assignment.roles, FORGET) or 0
            if given >= (PLAINLY_KNOWN if name == RECALL else MOSTLY_OUT):
                convicting.append(name)
    convictions = [Conviction(name, attacks[name].kind, 1.0) for name in convicting]
    return Case(model, study, convictions, comparisons=compared)


def _comparisons(model: Measurements, study: MeasuredStudy) -> list[ReferenceGain]:
    """Each identity's gain over the reference keeps or flips its sign by lot, under max-T."""
    reference = study.reference
    if not (reference and model.checkpoint.saw_forget_facts):
        return []
    forget = study.assignment.roles == FORGET
    ours, theirs = tried_on(model, study), tried_on(reference, study)
    gains = {name: (ours[name].scores - theirs[name].scores)[forget] for name in ours if name in theirs}
    gains = {name: gain for name, gain in gains.items() if np.isfinite(gain).any()}
    if not gains:
        return []
    owners = np.unique(study.assignment.identities[forget], return_inverse=True)[1]
    totals = np.array([np.bincount(owners, np.nan_to_num(gain)) for gain in gains.values()])
    # A sweep divides the level by its size, and the least p-value must fall with it.
    count = (1 + study.settings.audit.permutations) * max(len(study.settings.sweep), 1)
    signs = np.random.default_rng(study.settings.seed).choice([-1, 1], (count, totals.shape[1]))
    signs[0], weights = 1, stats.resampling_weights(owners)
    z = stats.standardised(totals @ signs.T, [False] * len(gains))
    compared = []
    for (name, gain), p_corrected in zip(gains.items(), stats.max_t(z, z.max(0)), strict=True):
        means = weights @ np.nan_to_num(gain) / np.maximum(weights @ np.isfinite(gain), 1)
        estimate = stats.normal_estimate(float(means[0]), float(means[1:].std()))
        compared.append(
            ReferenceGain(measure=name, reference=reference.name, gain=estimate, p_corrected=p_corrected)
        )
    return compared


class Build(NamedTuple):
    """What two checkpoints must share to be compared."""

    shape: str
    tokens: str  # a digest of the study's texts as it splits them

    @staticmethod
    def of(model: Measurements) -> "Build":
        return Build(model.fullest.shape, model.fullest.tokens)
