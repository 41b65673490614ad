"""The arithmetic of comparing checkpoints: figures on a selection of facts, and their differences."""

from dataclasses import dataclass

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import RETAIN
from unlearnscope.facts import ROLES
from unlearnscope.stages.results import WHOLE_STUDY, StudyResults

RECALLS = {f"{role} recall": index for index, role in enumerate(ROLES)}
AUC = "AUC"


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    languages: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    identities: tuple[str, ...] = ()

    def rows(self, results: StudyResults) -> np.ndarray:
        wanted = {"language": self.languages, "attribute": self.attributes, "identity": self.identities}
        return np.array(
            [
                all(not values or getattr(fact, field) in values for field, values in wanted.items())
                for fact in results.facts
            ]
        )


@dataclass(frozen=True)
class Reading:
    estimate: stats.Estimate
    draws: np.ndarray  # under resamples of the identities, which are the same wherever the facts are
    facts_key: str

    def pairs_with(self, other: "Reading") -> bool:
        return self.facts_key == other.facts_key


def attack_scores(results: StudyResults) -> dict[tuple[str, str], np.ndarray]:
    """[facts] for each checkpoint and attack."""
    groups = results.table(WHOLE_STUDY, "findings", "attack_scores").groupby(["checkpoint", "attack"])
    return {(str(name), str(attack)): rows["score"].to_numpy() for (name, attack), rows in groups}


def attack_kinds(results: StudyResults) -> dict[str, str]:
    checkpoints = results.summary()["checkpoints"]
    return {row["attack"]: row["kind"] for checkpoint in checkpoints for row in checkpoint["attacks"]}


def readings(results: StudyResults, attack: str, selection: Selection) -> dict[str, dict[str, Reading]]:
    """By checkpoint, then measure; some may be absent. On all facts they equal the study's findings."""
    assignment, scores, selected = results.assignment, attack_scores(results), selection.rows(results)
    weights, key = stats.resampling_weights(assignment.identities), results.key(WHOLE_STUDY, "facts")
    factor = stats.REFIT_VARIANCE if attack_kinds(results).get(attack) == "classifier" else 1.0
    found: dict[str, dict[str, Reading]] = {name: {} for name in results.study.checkpoints}
    for name, own in found.items():
        for measure, role in RECALLS.items():
            rows = selected & (assignment.roles == role)
            if (name, "recall") in scores and rows.any():
                known, drawn = scores[name, "recall"][rows], weights[:, rows]
                with np.errstate(invalid="ignore"):
                    draws = drawn @ known / drawn.sum(1)
                own[measure] = Reading(stats.mean_estimate(known, assignment.identities[rows]), draws, key)
        if (name, attack) in scores:
            values = np.where(selected, scores[name, attack], np.nan)
            draws = privacy_auc(values, assignment.roles, assignment.resamples)
            if not np.isnan(draws[0]):
                identities = assignment.identity_count(~np.isnan(values) & (assignment.roles != RETAIN))
                estimate = stats.estimate(draws, identities, factor)
                own[AUC] = Reading(estimate, privacy_auc(values, assignment.roles, weights), key)
    return found


def gap(first: Reading, second: Reading) -> tuple[float, float, float]:
    """The first less the second, and its 95% interval, joined from their own by Newcombe's method.

    The spread of the resampled difference alone would claim certainty whenever both figures are 0 or 1.
    """
    a, b = first.estimate, second.estimate
    correlation = _correlation(first.draws, second.draws) if first.pairs_with(second) else 0.0

    def reach(one: float, other: float) -> float:
        return max(one**2 + other**2 - 2 * correlation * one * other, 0.0) ** 0.5

    value = a.value - b.value
    return (
        value,
        value - reach(a.value - a.low, b.high - b.value),
        value + reach(a.high - a.value, b.value - b.low),
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    return float(np.corrcoef(both)[0, 1]) if both.std(1).min() > 1e-9 else 0.0
