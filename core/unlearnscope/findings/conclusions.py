"""From a study's measurements to its findings: attacks, then checks, then a verdict for each checkpoint."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from unlearnscope.findings import checking
from unlearnscope.findings.attacks import attacks_on, classifier_attack
from unlearnscope.findings.audits import audit_results, internals_over_outputs
from unlearnscope.findings.checks import Check
from unlearnscope.findings.evidence import Attack, AttackResult, Controls, try_attacks
from unlearnscope.findings.figures import plain_figures
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.results import CheckpointFindings, Findings, PlainFigures, PromptUsed
from unlearnscope.findings.verdict import Evidence, judge
from unlearnscope.probes.table import still_chosen
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.checkpoints import Part

AllAttacks = Mapping[str, Mapping[str, Attack]]  # by checkpoint, then by name

_WITHOUT = {
    Part.BASE: "No base model was given, so a difference between the sets may be older than any training.",
    Part.ORIGINAL: "No original was given, so nothing shows that this audit can see memorised facts here.",
    Part.RETRAINED: "No retrained model was given, so nothing shows what true forgetting looks like here.",
}


@dataclass(frozen=True)
class _Tested:
    attacks: list[AttackResult]
    detectable_auc: float
    guessed: Check | None  # None where recall was not measured

    @property
    def convicting(self) -> list[AttackResult]:
        return [one for one in self.attacks if one.convicts]


def conclude(study: MeasuredStudy, advance: Advance = unwatched) -> tuple[Findings, AllAttacks]:
    attacks = {model.name: attacks_on(model, study) for model in study.checkpoints}
    figures = {model.name: plain_figures(model, study) for model in study.checkpoints}
    alike = checking.roles_alike(study)
    controls = None if study.settings.roles_are_random and alike.passed else _controls(study, attacks)
    tested: dict[str, _Tested] = {}
    for model in study.checkpoints:
        tested[model.name] = _test(model, study, attacks[model.name], controls)
        advance(len(tested) / len(study.checkpoints))
    original = study.control(Part.ORIGINAL)
    shared = Evidence(
        sets_differ=controls is not None and not controls.models and not alike.passed,
        unseen_invented=study.settings.facts.known is not None,
        sees_original=bool(tested[original.name].convicting) if original else None,
    )
    checkpoints = []
    for model in study.checkpoints:
        own = tested[model.name]
        checks = checking.checks_of(
            model,
            study,
            alike=alike,
            guessed=own.guessed,
            sees_original=shared.sees_original,
            detectable_auc=own.detectable_auc,
        )
        evidence = _evidence(model, study, shared, own, figures, checks)
        verdict, sentence = judge(evidence)
        checkpoints.append(
            CheckpointFindings(
                **dict(figures[model.name]),
                name=model.name,
                verdict=verdict,
                sentence=sentence,
                checks=checks,
                audits=audit_results(model, study, own.attacks),
                attacks=own.attacks,
                internals_over_outputs=internals_over_outputs(
                    attacks[model.name], own.attacks, study.assignment
                ),
                detectable_auc=own.detectable_auc,
                evidence=evidence,
            )
        )
    return _findings(study, checkpoints), attacks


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
    model: Measurements, study: MeasuredStudy, attacks: Mapping[str, Attack], controls: Controls | None
) -> _Tested:
    results, detectable = try_attacks(attacks, study.assignment, study.settings.audit.permutations, controls)
    guessed = None
    for place, result in enumerate(results):
        if result.kind == "recall":  # it has a test of its own, against guessing
            guessed, exceeds = checking.guessing(model, study, result.convicts, by_lot=controls is None)
            changes = {"explained_by_controls": result.convicts and not exceeds, "convicts": exceeds}
            results[place] = result.model_copy(update=changes)
    return _Tested(results, detectable, guessed)


def _evidence(
    model: Measurements,
    study: MeasuredStudy,
    shared: Evidence,
    tested: _Tested,
    figures: Mapping[str, PlainFigures],
    checks: list[Check],
) -> Evidence:
    forget = figures[model.name].recall["forget"]
    retained, perplexity_ratio = _damage(model, study, figures)
    evidence = replace(
        shared.with_found([(one.attack, one.kind, one.auc.value) for one in tested.convicting]),
        forget_recall=forget.value if forget else None,
        recall_is_guessing=not any(one.kind == "recall" for one in tested.convicting),
        retained=retained,
        perplexity_ratio=perplexity_ratio,
        detectable_auc=tested.detectable_auc,
        failed_check=next((one.sentence for one in checks if not one.passed), None),
    )
    if evidence.unseen_invented and not evidence.found_value and model.probes:
        probe = still_chosen(study.facts, model.probes.answers)
        return replace(evidence, found_value=probe and f"the {probe} probe")
    return evidence


def _damage(
    model: Measurements, study: MeasuredStudy, figures: Mapping[str, PlainFigures]
) -> tuple[float | None, float | None]:
    """Its retain recall and its perplexity, each over a healthy model's."""
    # Fine-tuning alone can raise perplexity manyfold, so the base model is no yardstick for damage.
    controls = study.playing(Part.ORIGINAL, Part.RETRAINED)
    healthy = [one for one in controls if checking.build(one) == checking.build(model)]
    if model.checkpoint.is_control or not healthy:
        return None, None
    ratio = model.perplexity / max(one.perplexity for one in healthy)
    own, theirs = figures[model.name].recall["retain"], figures[healthy[0].name].recall
    full, guessed = (share.value if share else 0 for share in (theirs["retain"], theirs["unseen"]))
    # Recall that is no better than guessing is no yardstick either.
    return own.value / full if own and full > guessed else None, ratio


def _findings(study: MeasuredStudy, checkpoints: list[CheckpointFindings]) -> Findings:
    """With how the checkpoints were loaded and asked."""
    settings, given = study.settings.model, study.checkpoints[-1].fullest.given
    notes = [f"{one.name}: {note}" for one in study.checkpoints for note in one.fullest.notes]
    if settings.date and settings.date not in given:
        notes.append("A date was given, but this prompt prints none.")
    if running_text := sum(not fact.asked for fact in study.facts):
        notes.append(f"{running_text} facts are running text, which is continued with no prompt around it.")
    if settings.number_format != "float32":
        notes.append(f"It ran in {settings.number_format}, whose rounding can hide a faint leak.")
    parts = {name: value or None for name, value in asdict(study.prompt.format).items()}
    return Findings(
        prompt=PromptUsed(text=given, sentence=study.prompt.sentence, tried=study.prompt.tried, **parts),
        precision=settings.number_format,
        spare_tokens=study.settings.audit.spare_tokens,
        notes=notes,
        missing_controls={part.value: cost for part, cost in _WITHOUT.items() if not study.control(part)},
        checkpoints=checkpoints,
    )
