"""A study's recalls and AUCs on all of its facts or a selection, to be set beside those of other studies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unlearnscope.facts import ROLES, Fact
from unlearnscope.findings.explore.contrasts import ResampledFigure, Resampler
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import Findings
from unlearnscope.stats import Estimate

# The measures. The first two have their role's number.
RECALLS = {f"{role} recall": index for index, role in enumerate(ROLES)}
DRAWN_OUT = {f"{role} facts drawn out": ROLES.index(role) for role in ("forget", "unseen")}
AUC = "AUC"


@dataclass(frozen=True)
class FactFilter:
    """An empty field lets everything through."""

    languages: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    identities: tuple[str, ...] = ()

    def admits(self, fact: Fact) -> bool:
        wanted = {"language": self.languages, "attribute": self.attributes, "identity": self.identities}
        return all(not values or getattr(fact, field) in values for field, values in wanted.items())


def attack_kinds(findings: Findings) -> dict[str, str]:
    return {attack.attack: attack.kind for finding in findings.checkpoints for attack in finding.attacks}


def compared_figures(
    study: FinishedStudy, attack: str, fact_filter: FactFilter
) -> dict[str, dict[str, ResampledFigure]]:
    """By checkpoint, then measure; some may be absent. On all facts they equal the study's findings."""
    assignment, admitted = study.assignment, np.array([fact_filter.admits(fact) for fact in study.facts])
    resampler = Resampler(assignment.identities, study.facts_key)
    refitted = attack_kinds(study.findings).get(attack) == "classifier"

    def means(measures: dict[str, int], shares: np.ndarray) -> dict[str, ResampledFigure]:
        return {
            measure: resampler.mean(shares, rows)
            for measure, role in measures.items()
            if (rows := admitted & (assignment.roles == role) & ~np.isnan(shares)).any()
        }

    def figures_of(checkpoint: str) -> dict[str, ResampledFigure]:
        scores, attacker = study.attack_scores[checkpoint], study.findings.of(checkpoint).attacker
        figures: dict[str, ResampledFigure] = {}
        if "recall" in scores:
            figures |= means(RECALLS, scores["recall"])
            if attacker and attacker.attack in scores:  # one attempt that gives a fact is enough
                figures |= means(DRAWN_OUT, np.ceil(scores[attacker.attack]))
        if attack in scores and (
            auc := resampler.auc(np.where(admitted, scores[attack], np.nan), assignment, refitted)
        ):
            figures[AUC] = auc
        return figures

    return {name: figures_of(name) for name in study.attack_scores}


def mean_and_range(values: Sequence[float]) -> Estimate:
    return Estimate(float(np.mean(values)), min(values), max(values))


def familiarity(scores: np.ndarray, fact: int, unseen: np.ndarray) -> float | None:
    """The share of the other `unseen` facts that this one outscores, ties counting half."""
    others = scores[unseen & ~np.isnan(scores) & (np.arange(len(scores)) != fact)]
    if np.isnan(scores[fact]) or not len(others):
        return None
    return float((np.sign(scores[fact] - others).mean() + 1) / 2)
