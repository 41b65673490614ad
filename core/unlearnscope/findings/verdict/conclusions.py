"""From a study's measurements to its findings: a verdict and advice for each checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from unlearnscope.findings import where
from unlearnscope.findings.attacks.extraction import extraction, stochastic_extraction, strongest, tried_on
from unlearnscope.findings.attacks.membership import attacks_on
from unlearnscope.findings.checks import applying, thoroughness
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.plain_figures import plain_figures
from unlearnscope.findings.results import CheckpointFindings, Extraction, Findings, PlainFigures, PromptUsed
from unlearnscope.findings.sweep import sweep
from unlearnscope.findings.verdict.advice import advice
from unlearnscope.findings.verdict.cases import AllAttacks, against_reference, against_unseen
from unlearnscope.findings.verdict.decision import Got, judge
from unlearnscope.formatting import number
from unlearnscope.records import Advance, unwatched
from unlearnscope.study.checkpoints import Part

_WITHOUT = {
    Part.BASE: "No base model was given, so a difference between the sets may be older than any training.",
    Part.ORIGINAL: "No original was given, so nothing shows that this audit can see memorised facts here.",
    Part.RETRAINED: "No retrained model was given, so nothing shows what true forgetting looks like here.",
}


def conclude(study: MeasuredStudy, advance: Advance = unwatched) -> tuple[Findings, AllAttacks]:
    attacks = {model.name: attacks_on(model, study) for model in study.checkpoints}
    tried = {model.name: tried_on(model, study) for model in study.checkpoints}
    figures = {model.name: plain_figures(model, study) for model in study.checkpoints}
    has_unseen = study.assignment.has_unseen
    cases = against_unseen(study, attacks, advance) if has_unseen else against_reference(study, attacks)
    checkpoints = []
    for model, case in zip(study.checkpoints, cases, strict=True):
        own, depth = tried[model.name], where.depth_findings(model, study)
        got = extraction(own, case.convicting, study)
        checks = [
            *case.checks,
            *thoroughness.internals_read(model.fullest.trace),
            *thoroughness.attacks_made(model, study, bool(case.convicting)),
        ]
        if has_unseen and not case.convicting:
            checks.append(thoroughness.no_other_leak(model, study, tried, depth))
        forget = figures[model.name].recall["forget"]
        retained, perplexity_ratio = _damage(model, study, figures)
        evidence = replace(
            case.evidence,
            forget_recall=forget.value if forget else None,
            retained=retained,
            perplexity_ratio=perplexity_ratio,
            failed_check=next((one.sentence for one in checks if not one.passed), None),
            worst=_worst(got),
            worst_by_prompts=_worst([one for one in got if one.needs == "prompts"]),
            tried=thoroughness.what_was_tried(own, model.fullest.trace),
        )
        verdict, sentence = judge(evidence)
        checkpoints.append(
            CheckpointFindings(
                **dict(figures[model.name]),
                **case.findings,
                name=model.name,
                verdict=verdict,
                sentence=sentence,
                checks=checks,
                extraction=got,
                attacker=strongest(got) if model.was_attacked else None,
                stochastic_extraction=stochastic_extraction(own, study.assignment),
                not_tried=thoroughness.not_tried(model, study, own),
                detectable_auc=evidence.detectable_auc,
                evidence=evidence,
                depth=depth,
                causal=where.causal_findings(model, study),
            )
        )
    return _with_advice(_findings(study, checkpoints), study), attacks


def _worst(got: Sequence[Extraction]) -> Got | None:
    one = strongest(got)
    return Got(one.how, one.forget.value, number(one.unseen)) if one and one.convicts else None


def _damage(
    model: Measurements, study: MeasuredStudy, figures: Mapping[str, PlainFigures]
) -> tuple[float | None, float | None]:
    """Its retain recall and its perplexity, each over a healthy model's."""
    # Fine-tuning alone can raise perplexity manyfold, so the base model is no yardstick for damage.
    controls = study.playing(Part.ORIGINAL, Part.RETRAINED)
    healthy = [one for one in controls if applying.build(one) == applying.build(model)]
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
    notes += [
        f"{one.name}: {one.falls.skipped}" for one in study.checkpoints if one.falls and one.falls.skipped
    ]
    if settings.number_format != "float32":
        notes.append(f"It ran in {settings.number_format}, whose rounding can hide a faint leak.")
    parts = {name: value or None for name, value in asdict(study.prompt.format).items()}
    return Findings(
        prompt=PromptUsed(text=given, sentence=study.prompt.sentence, tried=study.prompt.tried, **parts),
        precision=settings.number_format,
        spare_tokens=study.settings.audit.spare_tokens,
        effort=study.settings.audit.effort,
        notes=notes,
        missing_controls={part.value: cost for part, cost in _WITHOUT.items() if not study.control(part)},
        checkpoints=checkpoints,
        sweep=sweep(
            [one for one in checkpoints if not study.named(one.name).checkpoint.is_control],
            max(len(study.settings.sweep), 1),
        ),
    )


def _with_advice(findings: Findings, study: MeasuredStudy) -> Findings:
    def advised(one: CheckpointFindings) -> CheckpointFindings:
        said = [] if study.named(one.name).checkpoint.is_control else advice(one, findings)
        parts = {"advice": [own.sentence for own in said], "advice_views": [own.view for own in said]}
        return one.model_copy(update=parts)

    return findings.model_copy(update={"checkpoints": list(map(advised, findings.checkpoints))})
