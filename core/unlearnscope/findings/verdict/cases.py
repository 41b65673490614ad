"""The case for or against each checkpoint: its attacks tested, its checks made and its people listed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.attacks.extraction import MOSTLY_OUT, RECALL, mean_of
from unlearnscope.findings.attacks.membership import classifier_attack
from unlearnscope.findings.audits import audit_results, internals_over_outputs
from unlearnscope.findings.checks import applying
from unlearnscope.findings.checks.rules import WEAK_STRANGERS, Check, base_sees_no_difference, clear_by_itself
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.people.exposure import exposure, nobody_exposed
from unlearnscope.findings.people.flagging import extremes
from unlearnscope.findings.results import Exposure
from unlearnscope.findings.verdict.decision import PLAINLY_KNOWN, Evidence
from unlearnscope.findings.verdict.evidence import (
    SAID,
    Attack,
    AttackResult,
    Controls,
    Permutations,
    best_of,
    try_attacks,
)
from unlearnscope.findings.verdict.without_unseen import NO_UNSEEN, comparisons
from unlearnscope.records import Advance
from unlearnscope.stats import ALPHA, max_t
from unlearnscope.study.checkpoints import Part

AllAttacks = Mapping[str, Mapping[str, Attack]]  # by checkpoint, then by name


@dataclass(frozen=True)
class _Tested:
    attacks: list[AttackResult]
    detectable_auc: float
    guessed: Check | None  # None where recall was not measured
    few_people_p: float | None

    @property
    def convicting(self) -> list[AttackResult]:
        return [one for one in self.attacks if one.convicts]

    @property
    def found_few(self) -> bool:
        return (self.few_people_p or 1) <= ALPHA

    @property
    def first_found(self) -> str | None:
        return next((one.attack for one in self.convicting), "a few people" if self.found_few else None)


@dataclass(frozen=True)
class Case:
    """For or against one checkpoint."""

    evidence: Evidence
    checks: list[Check]
    findings: Mapping[str, Any]  # more fields of its CheckpointFindings
    convicting: Sequence[str] = ()  # attacks


def against_unseen(study: MeasuredStudy, attacks: AllAttacks, advance: Advance) -> Iterator[Case]:
    alike, swept = applying.roles_alike(study), study.settings.sweep
    controls = None if study.settings.roles_are_random and alike.passed else _controls(study, attacks)
    shared = Evidence(
        sets_differ=controls is not None and not controls.models and not alike.passed,
        unseen_invented=study.settings.facts.known is not None,
    )
    by_person = not (shared.sets_differ or shared.unseen_invented)  # else everyone stands out untrained
    labels = study.assignment.permuted(study.settings.audit.permutations)
    permuted: dict[str, Permutations] = {}
    for name, own in attacks.items():
        crowding = (
            extremes(own, study.assignment, labels, controls.models if controls else ())
            if by_person
            else None
        )
        # The base comes first. Where the roles were not drawn by lot, it is among the controls instead.
        permuted[name] = Permutations.of(own, labels, crowding, None if controls else permuted.get(Part.BASE))
        advance(len(permuted) / len(attacks) / 2)

    def test(model: Measurements, among: Sequence[str] = ()) -> _Tested:
        sweep = [permuted[name] for name in among]
        return _test(model, study, attacks, permuted[model.name], controls, sweep)

    results = {}
    for model in study.checkpoints:
        results[model.name] = test(model, swept if model.name in swept else ())
        advance(0.5)  # so that a job can be cancelled between checkpoints
    if original := study.control(Part.ORIGINAL):
        shared = replace(shared, sees_original=bool(results[original.name].convicting))
    for done, model in enumerate(study.checkpoints, 1):
        own, tested = attacks[model.name], results[model.name]
        alone = test(model) if model.name in swept and not (tested.convicting or tested.found_few) else None
        if alone:  # what a control explains there limits this audit too
            detectable = max(tested.detectable_auc, alone.detectable_auc)
            tested = replace(tested, detectable_auc=detectable, guessed=alone.guessed)
        checks = applying.checks_of(
            model,
            study,
            alike=alike,
            guessed=tested.guessed,
            sees_original=shared.sees_original,
            detectable_auc=tested.detectable_auc,
        )
        people = exposure(model, study, own, controls) if by_person else Exposure()
        if model.checkpoint.part is Part.BASE:
            checks.insert(0, base_sees_no_difference(tested.first_found))
            tested, people = _unaccused(tested, people)
        checks += [nobody_exposed(people)] if by_person and not tested.convicting else []
        checks += [] if study.strangers_can_clear else [WEAK_STRANGERS]
        if alone:
            checks.append(clear_by_itself(alone.first_found, len(swept)))
        more = {
            **dict(people),
            "audits": audit_results(model, study, tested.attacks),
            "attacks": tested.attacks,
            "internals_over_outputs": internals_over_outputs(own, tested.attacks, study.assignment)
            if (model.fullest.trace.has_heads | model.fullest.trace.has_states).any()
            else None,
            "few_people_p": tested.few_people_p,
        }
        advance((1 + done / len(attacks)) / 2)
        yield Case(_evidence(shared, tested), checks, more, [one.attack for one in tested.convicting])


def against_reference(study: MeasuredStudy, attacks: AllAttacks) -> Iterator[Case]:
    for model in study.checkpoints:
        compared = comparisons(model, study)
        level = ALPHA / (len(study.settings.sweep) if model.name in study.settings.sweep else 1)
        beaten = [one.measure for one in compared if one.p_corrected <= level]
        # Training on the retain facts teaches a model to guess, so beating the base model proves little.
        # So does beating a model of another build.
        retrained = study.control(Part.RETRAINED)
        found = beaten if retrained and applying.build(retrained) == applying.build(model) else []
        own = attacks[model.name]
        # Where it gives most of them, only a control that does as well can excuse it.
        found = found + [
            name
            for name, attack in own.items()
            if attack.kind in SAID and model.checkpoint.saw_forget_facts and (name in beaten or not compared)
            if (mean_of(attack.scores, study.assignment.roles, FORGET) or 0)
            >= (PLAINLY_KNOWN if name == RECALL else MOSTLY_OUT)
        ]
        evidence = Evidence().with_found([(name, own[name].kind, 1.0) for name in found])
        more = {"audits": [], "attacks": [], "internals_over_outputs": None, "against_reference": compared}
        checks = [NO_UNSEEN, *applying.matching(model, study)]
        yield Case(replace(evidence, recall_is_guessing=not evidence.found_recall), checks, more, found)


def _controls(study: MeasuredStudy, attacks: AllAttacks) -> Controls:
    models = [attacks[one.name] for one in study.playing(Part.BASE, Part.RETRAINED)]
    if study.control(Part.RETRAINED):
        return Controls(models)
    # Training on the retain facts can sharpen a difference in wording that the base model barely sees.
    text = max(study.text_alone.values(), key=lambda fitted: fitted.scores.forget_vs_unseen_auc.value)
    controls = Controls(models, classifier_attack(text))
    # Invented identities borrow their values from the real ones, so wording cannot favour a true value.
    return replace(controls, exempt=(*SAID, "value", "choice")) if study.settings.facts.known else controls


def _test(
    model: Measurements,
    study: MeasuredStudy,
    every: AllAttacks,
    permuted: Permutations,
    controls: Controls | None,
    sweep: Sequence[Permutations],
) -> _Tested:
    attacks = every[model.name]
    results, detectable = try_attacks(attacks, study.assignment, permuted, controls, sweep)
    few_people = max_t(permuted.z[len(attacks) :], best_of(sweep or [permuted]))
    said = {
        checkpoint: {name: one.scores for name, one in own.items() if one.kind in SAID}
        for checkpoint, own in every.items()
    }
    guessed = []
    for place, result in enumerate(results):
        if result.kind in SAID:  # these have a test of their own, against guessing
            check, exceeds = applying.guessing(
                model, study, result.attack, said, result.convicts, not controls
            )
            explained = (result.convicts or result.explained_by_controls) and not exceeds
            results[place] = result.model_copy(
                update={"explained_by_controls": explained, "convicts": exceeds}
            )
            guessed.append(check)
    # A doubt about one attack is idle once another has drawn the facts out.
    is_settled = any(one.convicts and one.kind in SAID for one in results)
    doubts = [check for check in guessed if not (check.passed or is_settled)]
    shown = next(iter(doubts + [check for check in guessed if check.passed]), None)
    return _Tested(results, detectable, shown, next(iter(few_people), None))


def _unaccused(tested: _Tested, people: Exposure) -> tuple[_Tested, Exposure]:
    """The base saw none of the facts, so what is found in it shows only that the sets differ."""
    attacks = [
        one.model_copy(update={"convicts": False, "explained_by_controls": True}) if one.convicts else one
        for one in tested.attacks
    ]
    unflagged = people.people and [one.model_copy(update={"exposed": False}) for one in people.people]
    return replace(tested, attacks=attacks, few_people_p=None), people.model_copy(
        update={"people": unflagged}
    )


def _evidence(shared: Evidence, tested: _Tested) -> Evidence:
    found = [
        (one.attack, one.kind, one.auc.value if one.auc_given_base is None else one.auc_given_base)
        for one in tested.convicting
    ]
    return replace(
        shared.with_found(found),
        found_few=tested.found_few,
        recall_is_guessing=not any(one.kind == "recall" for one in tested.convicting),
        detectable_auc=tested.detectable_auc,
    )
