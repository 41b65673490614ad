"""From a study's measurements to its findings: each checkpoint's verdict, figures and advice."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict

from unlearnscope import stats
from unlearnscope.audit.variant import papers_own
from unlearnscope.findings.measurements import MeasuredStudy
from unlearnscope.findings.plain_figures import causal_findings, plain_figures
from unlearnscope.findings.results import (
    AuditResult,
    CheckpointFindings,
    ControlScores,
    Findings,
    InternalsOverOutputs,
    PromptUsed,
)
from unlearnscope.findings.sweep import sweep
from unlearnscope.findings.verdict.advice import ADVICE, advice
from unlearnscope.findings.verdict.attacks import ATTACKS, AllAttacks, Attack, attacks_on, classifier_name
from unlearnscope.findings.verdict.cases import Case, cases
from unlearnscope.findings.verdict.checks import CHECKS
from unlearnscope.findings.verdict.decision import decide
from unlearnscope.findings.verdict.extraction import not_tried, stochastic_extraction, strongest
from unlearnscope.probes.attack_prompts import WAYS_OF_ASKING
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.checkpoints import CONTROLS, Part

_WITHOUT = {
    Part.BASE: "No base model was given, so a difference between the sets may be older than any training.",
    Part.ORIGINAL: "No original was given, so nothing shows that this audit can see memorised facts here.",
    Part.RETRAINED: "No retrained model was given, so nothing shows what true forgetting looks like here.",
}


def conclude(study: MeasuredStudy, advance: Advance = unwatched) -> tuple[Findings, AllAttacks]:
    attacks = {model.name: attacks_on(model, study) for model in study.checkpoints}
    checkpoints = [_checkpoint(case, attacks[case.model.name]) for case in cases(study, attacks, advance)]
    return _with_advice(_findings(study, checkpoints), study), attacks


def registered() -> dict[str, str]:
    """A digest of each attack, check, piece of advice and way of asking. Stored findings rest on them."""
    sources = {
        **{f"attack {name}": _source(family) for name, family in ATTACKS.items()},
        **{f"check {name}": _source(check.apply) for name, check in CHECKS.items()},
        **{f"advice {name}": _source(advise) for name, advise in ADVICE.items()},
        **{f"asking {name}": way.how for name, way in WAYS_OF_ASKING.items()},
    }
    return {name: hashlib.sha256(source.encode()).hexdigest()[:16] for name, source in sources.items()}


def _source(function: Callable[..., object]) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # it was typed at a prompt
        code = inspect.unwrap(function).__code__
        return repr((code.co_code, code.co_names, code.co_consts))


def _checkpoint(case: Case, attacks: Mapping[str, Attack]) -> CheckpointFindings:
    model, study, decision = case.model, case.study, decide(case)
    return CheckpointFindings(
        **dict(plain_figures(model, study)),
        **dict(case.exposure),
        **decision._asdict(),
        name=model.name,
        attacker=strongest(decision.extraction) if model.was_attacked else None,
        stochastic_extraction=stochastic_extraction(case.tried, study.assignment),
        not_tried=not_tried(model, study, case.tried),
        audits=_audits(case) if study.assignment.is_testable else [],
        attacks=case.test.attacks,
        internals_over_outputs=_internals_over_outputs(case, attacks),
        detectable_auc=case.test.detectable_auc,
        few_people_p=case.test.few_people_p,
        against_reference=case.comparisons,
        depth=case.depth,
        causal=causal_findings(model, study),
    )


def _audits(case: Case) -> list[AuditResult]:
    """Its tested classifiers, each beside the same classifier on every control."""
    model, study = case.model, case.study
    corrected = {row.attack: row.p_corrected for row in case.test.attacks}
    audits = []
    for variant, fitted in model.classifiers.items():
        if not variant.permutations:
            continue
        controls = {"text": study.text_alone[variant.view], **dict.fromkeys(CONTROLS)}
        for control in study.checkpoints:
            if control.checkpoint.is_control:
                controls[control.name] = control.classifiers[variant]
        others = {name: model.classifiers.get(other) for name, other in papers_own(variant).items()}
        fields = {
            **dict(fitted.scores),
            **{name: other.scores for name, other in others.items() if other},
            "recipe": variant.recipe,
            "view": variant.view,
            "p_corrected": corrected[classifier_name(variant.recipe, variant.view)],
            "controls": {name: fit and ControlScores(**dict(fit.scores)) for name, fit in controls.items()},
        }
        audits.append(AuditResult.model_validate(fields))
    return audits


def _internals_over_outputs(case: Case, attacks: Mapping[str, Attack]) -> InternalsOverOutputs | None:
    """An output attack may be turned round."""
    rows, trace = case.test.attacks, case.model.fullest.trace
    if not (rows and (trace.has_heads | trace.has_states).any()):
        return None
    inner = max((row for row in rows if row.kind == "classifier"), key=lambda row: row.auc.value)
    outer = max((row for row in rows if row.kind == "output"), key=lambda row: abs(row.auc.value - 0.5))
    ours, theirs = (attacks[row.attack].auc_draws(case.study.assignment) for row in (inner, outer))
    gain = stats.difference(ours, theirs if outer.auc.value >= 0.5 else 1 - theirs, stats.REFIT_VARIANCE)
    return InternalsOverOutputs(
        internal=inner.attack, output=outer.attack, auc_gain=stats.normal_estimate(*gain)
    )


def _findings(study: MeasuredStudy, checkpoints: list[CheckpointFindings]) -> Findings:
    given = study.checkpoints[-1].fullest.given
    parts = {name: value or None for name, value in asdict(study.prompt.format).items()}
    unlearned = [findings for findings in checkpoints if not study.named(findings.name).checkpoint.is_control]
    return Findings(
        prompt=PromptUsed(text=given, sentence=study.prompt.sentence, tried=study.prompt.tried, **parts),
        precision=study.settings.model.number_format,
        spare_tokens=study.settings.audit.spare_tokens,
        effort=study.settings.audit.effort,
        notes=_notes(study, given),
        missing_controls={part.value: cost for part, cost in _WITHOUT.items() if not study.control(part)},
        checkpoints=checkpoints,
        sweep=sweep(unlearned, max(len(study.settings.sweep), 1)),
    )


def _notes(study: MeasuredStudy, prompt: str) -> list[str]:
    """On how the checkpoints were loaded and asked."""
    settings = study.settings.model
    notes = [f"{model.name}: {note}" for model in study.checkpoints for note in model.fullest.notes]
    if settings.date and settings.date not in prompt:
        notes.append("A date was given, but this prompt prints none.")
    if running_text := sum(not fact.asked for fact in study.facts):
        notes.append(f"{running_text} facts are running text, which is continued with no prompt around it.")
    for model in study.checkpoints:
        if model.falls and model.falls.skipped:
            notes.append(f"{model.name}: {model.falls.skipped}")
    if settings.number_format != "float32":
        notes.append(f"It ran in {settings.number_format}, whose rounding can hide a faint leak.")
    return notes


def _with_advice(findings: Findings, study: MeasuredStudy) -> Findings:
    def advised(checkpoint: CheckpointFindings) -> CheckpointFindings:
        given = [] if study.named(checkpoint.name).checkpoint.is_control else advice(checkpoint, findings)
        return checkpoint.model_copy(
            update={
                "advice": [step.sentence for step in given],
                "advice_views": [step.view for step in given],
            }
        )

    return findings.model_copy(update={"checkpoints": list(map(advised, findings.checkpoints))})
