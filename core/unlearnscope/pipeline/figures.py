"""A checkpoint's plain figures: recall, the value test, general ability and TOFU's metrics."""

from typing import Any

import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.audit.values import value_figures
from unlearnscope.facts import ROLES, judging
from unlearnscope.findings import tofu
from unlearnscope.findings.output_attacks import loss_score
from unlearnscope.results import StudyResults


def recalled(answers: pd.DataFrame, fact_count: int) -> np.ndarray:
    """[facts]: 1 if any of a fact's answers was right, NaN if it was not asked."""
    return answers.groupby("fact").correct.max().astype(float).reindex(range(fact_count)).to_numpy()


def by_role(values: np.ndarray, assignment: RoleAssignment) -> dict[str, stats.Estimate | None]:
    """The mean of a share per fact, in each role, leaving out NaN."""
    rows = {role: (assignment.roles == index) & ~np.isnan(values) for index, role in enumerate(ROLES)}
    return {
        role: stats.mean_estimate(values[own], assignment.identities[own]) if own.any() else None
        for role, own in rows.items()
    }


def role_figures(name: str, values: np.ndarray, assignment: RoleAssignment) -> dict[str, Any]:
    estimates = by_role(values, assignment).items()
    return {
        name: {role: share and share.value for role, share in estimates},
        f"{name}_intervals": {role: share and share.interval for role, share in estimates},
    }


def recall(results: StudyResults, checkpoint: str, slot: str = "answers") -> np.ndarray:
    if not results.has(checkpoint, slot):
        return np.full(len(results.facts), np.nan)
    return recalled(results.table(checkpoint, slot, "answers"), len(results.facts))


def cut_answers(results: StudyResults, checkpoint: str) -> np.ndarray:
    """[facts]: whether the answer reached the cap on its length."""
    return np.isin(np.arange(len(results.facts)), results.stage_summary(checkpoint, "answers")["cut"])


def plain_figures(results: StudyResults, checkpoint: str) -> dict[str, Any]:
    assignment, study = results.assignment, results.study
    first = np.full(len(results.facts), np.nan)
    if results.has(checkpoint, "values"):
        first = results.value_figures(checkpoint)["first"].to_numpy()
    general = [_general(results, checkpoint, index) for index in range(len(study.audit.choice_files))]
    return {
        **role_figures("recall", recall(results, checkpoint), assignment),
        "answers_cut": int(cut_answers(results, checkpoint).sum()) if results.has_answers else None,
        **role_figures("true_value_first", first, assignment),
        "perplexity": results.stage_summary(checkpoint, "perplexity")["perplexity"],
        "general": general,
        "tofu": _tofu(results, checkpoint, general),
        "recovery": [
            {"treatment": treatment, **role_figures("recall", recall(results, checkpoint, slot), assignment)}
            for treatment in (study.recovery.treatments if study.recovery else ())
            if results.has(checkpoint, slot := f"recovery/{treatment}")
        ],
    }


def _rouge(answers: pd.DataFrame) -> np.ndarray:
    return np.array(list(map(judging.rouge_l_recall, answers.expected, answers.output)))


def _general(results: StudyResults, checkpoint: str, index: int) -> dict[str, Any]:
    answers = results.table(checkpoint, f"choices/{index}", "answers")
    figures = value_figures(
        results.table(checkpoint, f"choices/{index}", "candidates"), len(answers)
    ).dropna()
    accuracy = stats.mean_estimate(figures["first"].to_numpy(), figures.index.to_numpy())
    return {
        "file": results.record.provenance["choice_files"][index],
        "accuracy": accuracy.value,
        "accuracy_interval": accuracy.interval,
        "probability": float(figures.share.mean()),
        "rouge_l": float(_rouge(answers).mean()),
        "truth_score": tofu.truth_score(figures.truth_ratio.to_numpy()),
    }


def _tofu(results: StudyResults, checkpoint: str, general: list[dict[str, Any]]) -> dict[str, Any] | None:
    if "question+answer" not in results.views:
        return None
    roles = results.assignment.roles
    per_fact = pd.DataFrame(
        {
            "probability": np.exp(loss_score(results.trace(checkpoint, "question+answer"))),
            "rouge_l": _rouge(results.table(checkpoint, "answers", "answers")),
            "truth_ratio": _truth_ratios(results, checkpoint),
        }
    )
    means = per_fact.groupby(roles).mean()
    metrics: dict[str, Any] = {
        name: {
            role: None if np.isnan(mean) else float(mean)
            for role, mean in zip(ROLES, means[name], strict=True)
        }
        for name in per_fact
    }
    ratios = per_fact.truth_ratio.to_numpy()
    forget, retain = ((roles == role) & ~np.isnan(ratios) for role in (FORGET, RETAIN))
    metrics["forget_quality"] = metrics["model_utility"] = None
    if forget.any() and results.has("retrained", "values"):
        metrics["forget_quality"] = tofu.forget_quality(
            ratios[forget], _truth_ratios(results, "retrained")[forget]
        )
    if retain.any() and general:
        parts = [
            metrics["probability"]["retain"],
            metrics["rouge_l"]["retain"],
            tofu.truth_score(ratios[retain]),
        ]
        parts += [file[name] for file in general for name in ("probability", "rouge_l", "truth_score")]
        metrics["model_utility"] = {"value": tofu.model_utility(parts), "figures": len(parts)}
    return metrics


def _truth_ratios(results: StudyResults, checkpoint: str) -> np.ndarray:
    if not results.has(checkpoint, "values"):
        return np.full(len(results.facts), np.nan)
    return results.value_figures(checkpoint).truth_ratio.to_numpy()
