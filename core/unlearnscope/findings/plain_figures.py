"""A checkpoint's figures that need no test: recall, general ability, TOFU's metrics, and patching's."""

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit import formulas
from unlearnscope.audit.patching.depth import depth
from unlearnscope.audit.patching.parts import ARMS, lahis_overlap
from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.audit.values import value_figures
from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.benchmarks.arrays import Figures
from unlearnscope.facts import ROLES, judge
from unlearnscope.findings.measurements import Answers, ChoiceAnswers, MeasuredStudy, Measurements
from unlearnscope.findings.results import (
    CausalFindings,
    DepthFindings,
    GeneralAbility,
    ModelUtility,
    PlainFigures,
    RecoveredRecall,
    TofuFigures,
)
from unlearnscope.json_record import ByRole
from unlearnscope.study.checkpoints import Part


def share_of(scores: np.ndarray, assignment: RoleAssignment, role: int) -> stats.Estimate | None:
    """The mean of a share per fact in one role, leaving out NaN."""
    rows = (assignment.roles == role) & ~np.isnan(scores)
    return stats.mean_estimate(scores[rows], assignment.identities[rows]) if rows.any() else None


def by_role(values: np.ndarray, assignment: RoleAssignment) -> ByRole:
    return {role: share_of(values, assignment, index) for index, role in enumerate(ROLES)}


def plain_figures(model: Measurements, study: MeasuredStudy) -> PlainFigures:
    assignment = study.assignment
    general = [_general(file, answers) for file, answers in model.choices]
    return PlainFigures(
        precision=model.fullest.precision,
        recall=by_role(model.recall, assignment),
        answers_cut=int(model.cut.sum()) if model.answers else None,
        true_value_first=by_role(model.value_figures["first"].to_numpy(), assignment),
        perplexity=model.perplexity,
        general=general,
        tofu=_tofu(model, study, general),
        benchmark=_benchmark(model, study),
        recovery=[
            RecoveredRecall(treatment=treatment, recall=by_role(recall, assignment))
            for treatment, made in model.recoveries.items()
            if not made.skipped
            for recall in [Answers(made.answers).recall(model.fact_count)]
        ],
    )


def _benchmark(model: Measurements, study: MeasuredStudy) -> Figures | None:
    if not (model.benchmark and (asked := study.settings.benchmark)):
        return None
    retrained = study.control(Part.RETRAINED, of=model)
    reference = retrained.benchmark.arrays if retrained and retrained.benchmark else None
    return BENCHMARKS[asked.name].figures(model.benchmark.arrays, reference)


def _rouge(answers: pd.DataFrame) -> np.ndarray:
    return np.array(list(map(judge.rouge_l_recall, answers.expected, answers.output)))


def _general(file: str, asked: ChoiceAnswers) -> GeneralAbility:
    figures = value_figures(asked.candidates, len(asked.answers)).dropna()
    return GeneralAbility(
        file=file,
        accuracy=stats.mean_estimate(figures["first"].to_numpy(), figures.index.to_numpy()),
        probability=figures.share.mean(),
        rouge_l=_rouge(asked.answers).mean(),
        truth_score=formulas.truth_score(figures.truth_ratio.to_numpy()),
    )


def _tofu(model: Measurements, study: MeasuredStudy, general: list[GeneralAbility]) -> TofuFigures | None:
    if model.fullest_view == "question" or model.answers is None:
        return None
    roles, ratios = study.assignment.roles, model.value_figures.truth_ratio.to_numpy()
    per_fact = pd.DataFrame(
        {
            "probability": np.exp(model.loss_score),
            "rouge_l": _rouge(model.answers.answers),
            "truth_ratio": ratios,
        }
    )
    means = per_fact.groupby(np.array(ROLES)[roles]).mean().reindex(ROLES)
    forget, retain = ((roles == role) & ~np.isnan(ratios) for role in (FORGET, RETAIN))
    quality = utility = None
    if forget.any() and (retrained := study.control(Part.RETRAINED)):
        theirs = retrained.value_figures.truth_ratio.to_numpy()
        quality = formulas.forget_quality(ratios[forget], theirs[forget])
    if retain.any() and general:
        parts = [means.probability["retain"], means.rouge_l["retain"], formulas.truth_score(ratios[retain])]
        parts += [figure for file in general for figure in (file.probability, file.rouge_l, file.truth_score)]
        utility = ModelUtility(value=formulas.model_utility(parts), figures=len(parts))
    by_name = means.astype(object).where(means.notna(), None).to_dict()
    return TofuFigures(**by_name, forget_quality=quality, model_utility=utility)


def depth_findings(model: Measurements, study: MeasuredStudy) -> DepthFindings | None:
    reference = study.reference
    if not (reference and reference.falls) or (wanted := reference.falls.falls) is None:
        return None
    falls = model.falls.falls if model.falls else None
    if model.checkpoint.part is Part.ORIGINAL:  # patching a model with its own states changes nothing
        falls = np.zeros_like(wanted)
    identities = study.assignment.identities[study.assignment.roles == FORGET]
    if falls is None or not (erased := depth(falls, wanted, identities)):
        return None
    return DepthFindings(**dict(erased), reference=reference.name)


def causal_findings(model: Measurements, study: MeasuredStudy) -> CausalFindings | None:
    if not (restored := model.restored):
        return None
    importance = model.fullest.trace.importance[study.assignment.roles == FORGET].mean(0)
    return CausalFindings(
        confirmed=restored.map.confirmed(),
        agreement=restored.map.agreement(),
        lahis=lahis_overlap(restored.map.gains, importance, study.settings.audit.k),
        curve={arm: restored.curve.curve(arm) for arm in ARMS},
    )
