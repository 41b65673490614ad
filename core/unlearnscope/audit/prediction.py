"""Name the roles of unassigned facts, with a classifier that is fitted on all the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from unlearnscope.audit.classifiers.kernel_blocks import one_thread
from unlearnscope.audit.classifiers.role_scores import RoleScores
from unlearnscope.audit.classifiers.validation import Fit
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.facts import ROLES, Fact, UnassignedRow, facts_of
from unlearnscope.json_record import Record
from unlearnscope.records import View
from unlearnscope.study.settings import Predictor

Level = Literal["entity", "instance"]


class PredictionReport(Record):
    """How the roles were predicted, and how far to trust them."""

    predictor: Predictor
    view: View
    level: Level
    called: dict[str, int]  # how many rows got each role
    scores: RoleScores  # of the same classifier, cross-validated on the facts that have roles
    text_alone: RoleScores
    caveats: list[str]  # they quote no fact, so a masked study keeps them


@dataclass(frozen=True)
class PredictedRoles:
    report: PredictionReport
    probabilities: np.ndarray  # [rows, 3]; NaN for a row that the model could not read

    @property
    def roles(self) -> list[str]:
        return likeliest(self.probabilities)


def likeliest(probabilities: np.ndarray) -> list[str]:
    return ["" if np.isnan(row[0]) else ROLES[row.argmax()] for row in probabilities]


def further_logits(features: FeatureSet, roles: np.ndarray, fit: Fit) -> np.ndarray:
    """[further texts, 3]. `roles` are those of the first texts, on which alone all is chosen and fitted."""
    train = np.arange(features.fixed.shape[1]) < len(roles)
    with one_thread():
        ((logits,),) = fit(features, np.pad(roles, (0, len(train) - len(roles)))[None], train)
    return logits.T


def row_probabilities(rows: Sequence[UnassignedRow], logits: np.ndarray, level: Level) -> np.ndarray:
    """[rows, 3], from `logits` [facts_of(rows), 3], pooled as in cross-validation. NaN is skipped."""
    facts = facts_of(rows)
    by_fact = pd.DataFrame(logits, dtype=float)
    if level == "entity":
        by_fact = by_fact.groupby(np.array([fact.identity for fact in facts])).transform("mean")
    places = {fact: place for place, fact in enumerate(facts)}
    of_rows = by_fact.iloc[[places[fact] for row in rows for fact in row.facts]]
    owners = np.repeat(np.arange(len(rows)), [len(row.facts) for row in rows])
    return softmax(of_rows.groupby(owners).mean().to_numpy(), axis=1)


def differences(given: Sequence[Fact], unassigned: Sequence[Fact], view: View, level: Level) -> Iterator[str]:
    """The ways in which the unassigned facts are unlike those that cross-validation holds out."""
    known = {fact.identity for fact in given}
    if shared := len({fact.identity for fact in unassigned} & known):
        yield (
            f"{shared:,} identities have both unassigned facts and facts with roles. The score is for people "
            "whom the classifier never saw, so it is no guide for these: it may go by their names."
        )
    traits = {
        "a language": lambda fact: fact.language,
        "an attribute": lambda fact: fact.attribute or None,
    }
    for trait, of in traits.items():
        usual = {*map(of, given), None}
        if count := sum(of(fact) not in usual for fact in unassigned):
            yield f"{count:,} unassigned fact(s) have {trait} that the score does not cover."

    def form(fact: Fact) -> tuple[bool, ...]:
        has_value = view != "question" and bool(fact.value) and fact.value in fact.answer
        return fact.asked, bool(fact.name) and fact.name in fact.question, has_value

    forms = set(map(form, given))
    if count := sum(form(fact) not in forms for fact in unassigned):
        yield (
            f"{count:,} unassigned fact(s) differ from all others in having a name or a value, or in being "
            "running text, so the score is no guide to them. Give both kinds the same columns."
        )
    usual_size, size = _facts_per_identity(given), _facts_per_identity(unassigned)
    if level == "entity" and 2 * size <= usual_size:
        yield (
            f"The score pools {usual_size:g} facts a person, and an unassigned identity has only {size:g}. "
            "Expect worse predictions than it says."
        )


def _facts_per_identity(facts: Sequence[Fact]) -> float:
    return median(Counter(fact.identity for fact in facts).values())
