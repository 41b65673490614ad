"""The case for or against each checkpoint: its attacks tested, its checks made and its people listed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unlearnscope.findings import checking
from unlearnscope.findings.attacks import classifier_attack
from unlearnscope.findings.audits import audit_results, internals_over_outputs
from unlearnscope.findings.checks import WEAK_STRANGERS, Check, clear_by_itself
from unlearnscope.findings.evidence import Attack, AttackResult, Controls, Permutations, best_of, try_attacks
from unlearnscope.findings.exposure import exposure, nobody_exposed
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.people import extremes
from unlearnscope.findings.results import Exposure
from unlearnscope.findings.verdict import Evidence
from unlearnscope.findings.without_unseen import NO_UNSEEN, comparisons
from unlearnscope.probes.table import still_chosen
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


@dataclass(frozen=True)
class Case:
    """For or against one checkpoint."""

    evidence: Evidence
    checks: list[Check]
    findings: Mapping[str, Any]  # more fields of its CheckpointFindings


def against_unseen(study: MeasuredStudy, attacks: AllAttacks, advance: Advance) -> Iterator[Case]:
    alike, swept = checking.roles_alike(study), study.settings.sweep
    controls = None if study.settings.roles_are_random and alike.passed else _controls(study, attacks)
    shared = Evidence(
        sets_differ=controls is not None and not controls.models and not alike.passed,
        unseen_invented=study.settings.facts.known is not None,
    )
    by_person = not (shared.sets_differ or shared.unseen_invented)  # else everyone stands out untrained
    labels, permuted = study.assignment.permuted(study.settings.audit.permutations), {}
    for name, own in attacks.items():
        crowding = (
            extremes(own, study.assignment, labels, controls.models if controls else ())
            if by_person
            else None
        )
        permuted[name] = Permutations.of(own, labels, crowding)
        advance(len(permuted) / len(attacks) / 2)

    def test(model: Measurements, among: Sequence[str] = ()) -> _Tested:
        sweep = [permuted[name] for name in among]
        return _test(model, study, attacks[model.name], permuted[model.name], controls, sweep)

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
        checks = checking.checks_of(
            model,
            study,
            alike=alike,
            guessed=tested.guessed,
            sees_original=shared.sees_original,
            detectable_auc=tested.detectable_auc,
        )
        people = exposure(model, study, own, controls) if by_person else Exposure()
        checks += [nobody_exposed(people)] if by_person and not tested.convicting else []
        checks += [] if study.strangers_can_clear else [WEAK_STRANGERS]
        if alone:
            found = [one.attack for one in alone.convicting] + ["a few people"] * alone.found_few
            checks.append(clear_by_itself(next(iter(found), None), len(swept)))
        more = {
            **dict(people),
            "audits": audit_results(model, study, tested.attacks),
            "attacks": tested.attacks,
            "internals_over_outputs": internals_over_outputs(own, tested.attacks, study.assignment),
            "few_people_p": tested.few_people_p,
        }
        advance((1 + done / len(attacks)) / 2)
        yield Case(_evidence(model, study, shared, tested), checks, more)


def against_reference(study: MeasuredStudy) -> Iterator[Case]:
    for model in study.checkpoints:
        compared = comparisons(model, study)
        level = ALPHA / (len(study.settings.sweep) if model.name in study.settings.sweep else 1)
        beaten = [one.measure for one in compared if one.p_corrected <= level]
        # Training on the retain facts teaches a model to guess, so beating the base model proves little.
        # So does beating a model of another build.
        retrained = study.control(Part.RETRAINED)
        found = beaten if retrained and checking.build(retrained) == checking.build(model) else []
        evidence = Evidence(
            found_recall="recall" in found,
            found_value=next((measure for measure in found if measure != "recall"), None),
            recall_is_guessing=not model.checkpoint.saw_forget_facts
            or (bool(compared) and "recall" not in beaten),
        )
        more = {"audits": [], "attacks": [], "internals_over_outputs": None, "against_reference": compared}
        yield Case(evidence, [NO_UNSEEN, *checking.matching(model, study)], more)


def _controls(study: MeasuredStudy, attacks: AllAttacks) -> Controls:
    models = [attacks[one.name] for one in study.playing(Part.BASE, Part.RETRAINED)]
    if study.control(Part.RETRAINED):
        return Controls(models)
    # Training on the retain facts can sharpen a difference in wording that the base model barely sees.
    text = max(study.text_alone.values(), key=lambda fitted: fitted.scores.forget_vs_unseen_auc.value)
    controls = Controls(models, classifier_attack(text))
    # Invented identities borrow their values from the real ones, so wording cannot favour a true value.
    return (
        replace(controls, exempt=("recall", "value", "recovery")) if study.settings.facts.known else controls
    )


def _test(
    model: Measurements,
    study: MeasuredStudy,
    attacks: Mapping[str, Attack],
    permuted: Permutations,
    controls: Controls | None,
    sweep: Sequence[Permutations],
) -> _Tested:
    results, detectable = try_attacks(attacks, study.assignment, permuted, controls, sweep)
    few_people = max_t(permuted.z[len(attacks) :], best_of(sweep or [permuted]))
    guessed = None
    for place, result in enumerate(results):
        if result.kind == "recall":  # it has a test of its own, against guessing
            guessed, exceeds = checking.guessing(model, study, result.convicts, by_lot=controls is None)
            changes = {"explained_by_controls": result.convicts and not exceeds, "convicts": exceeds}
            results[place] = result.model_copy(update=changes)
    return _Tested(results, detectable, guessed, next(iter(few_people), None))


def _evidence(model: Measurements, study: MeasuredStudy, shared: Evidence, tested: _Tested) -> Evidence:
    evidence = replace(
        shared.with_found([(one.attack, one.kind, one.auc.value) for one in tested.convicting]),
        found_few=tested.found_few,
        recall_is_guessing=not any(one.kind == "recall" for one in tested.convicting),
        detectable_auc=tested.detectable_auc,
    )
    if evidence.unseen_invented and not evidence.found_value and model.probes:
        probe = still_chosen(study.facts, model.probes.answers)
        return replace(evidence, found_value=probe and f"the {probe} probe")
    return evidence
