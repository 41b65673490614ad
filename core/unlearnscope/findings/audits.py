"""A checkpoint's classifier scores, each beside the same score on every control."""

from collections.abc import Mapping, Sequence

from unlearnscope import stats
from unlearnscope.audit.classifiers.scores import TestedScores
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import papers_own
from unlearnscope.findings.attacks.membership import classifier_name
from unlearnscope.findings.measurements import MeasuredStudy, Measurements
from unlearnscope.findings.results import AuditResult, ControlScores, InternalsOverOutputs
from unlearnscope.findings.verdict.evidence import Attack, AttackResult
from unlearnscope.study.settings import CONTROLS


def audit_results(
    model: Measurements, study: MeasuredStudy, tested: Sequence[AttackResult]
) -> list[AuditResult]:
    corrected = {one.attack: one.p_corrected for one in tested}
    audits = []
    for variant, fitted in model.classifiers.items():
        if not variant.permutations:
            continue
        controls = {"text": _control(study.text_alone[variant.view].scores), **dict.fromkeys(CONTROLS)}
        for control in study.checkpoints:
            if control.checkpoint.is_control:
                controls[control.name] = _control(control.classifiers[variant].scores)
        others = {name: model.classifiers.get(other) for name, other in papers_own(variant).items()}
        fields = {
            **dict(fitted.scores),
            **{name: other.scores for name, other in others.items() if other},
            "recipe": variant.recipe,
            "view": variant.view,
            "p_corrected": corrected[classifier_name(variant.recipe, variant.view)],
            "controls": controls,
        }
        audits.append(AuditResult.model_validate(fields))
    return audits


def _control(scores: TestedScores) -> ControlScores:
    return ControlScores(**dict(scores))


def internals_over_outputs(
    attacks: Mapping[str, Attack], tested: Sequence[AttackResult], assignment: RoleAssignment
) -> InternalsOverOutputs:
    """An output attack may be turned round."""
    inner = max((one for one in tested if one.kind == "classifier"), key=lambda one: one.auc.value)
    outer = max((one for one in tested if one.kind == "output"), key=lambda one: abs(one.auc.value - 0.5))
    ours, theirs = (attacks[one.attack].auc_draws(assignment) for one in (inner, outer))
    gain = stats.difference(ours, theirs if outer.auc.value >= 0.5 else 1 - theirs, stats.REFIT_VARIANCE)
    return InternalsOverOutputs(
        internal=inner.attack, output=outer.attack, auc_gain=stats.normal_estimate(*gain)
    )
