"""Put each checkpoint's case together: which attacks convict it.

Its attacks are tested together, against permutations of the roles. One that stands out must then beat the
controls, or, if it makes the model say the value, beat guessing. A study with no unseen facts has no such
test: its checkpoints are set against a reference model, and can be convicted but never cleared.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.plain_figures import depth_findings
from unlearnscope.findings.results import DepthFindings, Exposure, ReferenceGain
from unlearnscope.findings.verdict.attacks import SAYING, AllAttacks, Attack
from unlearnscope.findings.verdict.controls import Controls, Likeness, controls_of, likeness_of
from unlearnscope.findings.verdict.exposure import crowding, exposure
from unlearnscope.findings.verdict.extraction import MOSTLY_OUT, RECALL, Tried, mean_of, tried_on
from unlearnscope.findings.verdict.guessing import hold_against_guessing
from unlearnscope.findings.verdict.joint_test import Conviction, JointTest, Permutations, try_attacks
from unlearnscope.records import Advance
from unlearnscope.stats import ALPHA
from unlearnscope.study.checkpoints import Part

PLAINLY_KNOWN = 0.5  # forget recall that convicts with no unseen facts, unless a control gives as much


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
    if study.assignment.is_testable:
        return _against_unseen(study, attacks, advance)
    return (_against_reference(model, study, attacks[model.name]) for model in study.checkpoints)


def _against_unseen(study: MeasuredStudy, attacks: AllAttacks, advance: Advance) -> Iterator[Case]:
    likeness = likeness_of(study)
    controls = (
        None if study.settings.roles_are_random and not likeness.differing else controls_of(study, attacks)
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
    permuted: Permutations,
    controls: Controls | None,
    sweep: Sequence[Permutations] = (),
) -> JointTest:
    test = try_attacks(attacks[model.name], study.assignment, permuted, controls, sweep)
    rows, guessing = hold_against_guessing(model, study, attacks, test.attacks, by_lot=not controls)
    return replace(test, attacks=rows, guessing=guessing)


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
            given, guessed = (
                mean_of(attack.scores, study.assignment.roles, r) or 0 for r in (FORGET, UNSEEN)
            )
            bar = PLAINLY_KNOWN if name == RECALL else MOSTLY_OUT
            guessed = min(guessed, 0.5)  # more is no guess: an invented stranger may repeat the text
            if given - guessed >= bar * (1 - guessed):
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
