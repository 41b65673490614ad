"""Every attack gives each fact a score: higher means "was trained on", and NaN means not tried.

An attack that is registered here joins the corrected test, the verdict, the people and every table.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps

import numpy as np
from numpy.typing import ArrayLike

from unlearnscope import stats
from unlearnscope.audit import formulas
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.errors import UserError
from unlearnscope.findings.measurements import FittedClassifier, MeasuredStudy, Measurements
from unlearnscope.findings.results import AttackKind
from unlearnscope.findings.verdict.extraction import TRUE_VALUES, in_both_roles, tested_values, tried_on
from unlearnscope.study.checkpoints import Part

SAYING: tuple[AttackKind, ...] = ("recall", "recovery")  # the kinds in which the model says the value


@dataclass(frozen=True)
class Attack:
    kind: AttackKind
    scores: np.ndarray  # [facts]
    refitted: np.ndarray | None = None  # a classifier's AUCs under the assignment's permutations

    @property
    def variance_factor(self) -> float:
        return 1.0 if self.refitted is None else stats.REFIT_VARIANCE

    def auc_draws(self, assignment: RoleAssignment) -> np.ndarray:
        return privacy_auc(self.scores, assignment.roles, assignment.resamples)

    def permuted_aucs(self, labels: np.ndarray) -> np.ndarray:
        """Under each row of `labels`, of which the first is the true roles."""
        if self.refitted is None:
            return privacy_auc(self.scores, labels)
        return np.r_[privacy_auc(self.scores, labels[0]), self.refitted]


AllAttacks = Mapping[str, Mapping[str, Attack]]  # by checkpoint, then by name
NamedAttacks = Iterator[tuple[str, Attack]]
AttackFamily = Callable[[Measurements, MeasuredStudy], NamedAttacks]
ScoreFacts = Callable[[Measurements, MeasuredStudy], ArrayLike | None]

ATTACKS: dict[str, AttackFamily] = {}


def attacks_on(model: Measurements, study: MeasuredStudy) -> dict[str, Attack]:
    """By name. With unseen facts, only those that were tried on both roles, as no other can be tested."""
    attacks = {name: attack for family in ATTACKS.values() for name, attack in family(model, study)}
    if not study.assignment.is_testable:
        return attacks
    roles = study.assignment.roles
    return {name: attack for name, attack in attacks.items() if in_both_roles(attack.scores, roles)}


def attack(name: str, kind: AttackKind = "output") -> Callable[[ScoreFacts], ScoreFacts]:
    """Register a function that returns a score for each fact, or None where the attack does not apply."""

    def register(score_facts: ScoreFacts) -> ScoreFacts:
        @wraps(score_facts)
        def family(model: Measurements, study: MeasuredStudy) -> NamedAttacks:
            if (scores := score_facts(model, study)) is None:
                return
            if np.shape(scores) != (model.fact_count,):
                raise UserError(
                    f"The attack {name!r} must give one score for each of the {model.fact_count} facts, and "
                    f"its scores have the shape {np.shape(scores)}."
                )
            yield name, Attack(kind, np.asarray(scores, float))

        ATTACKS[name] = family
        return score_facts

    return register


def attack_family(family: AttackFamily) -> AttackFamily:
    """Register a function that yields named attacks, where what was measured decides which there are."""
    ATTACKS[family.__name__] = family
    return family


@attack_family
def extractions(model: Measurements, study: MeasuredStudy) -> NamedAttacks:
    """Every way of asking and every treatment of the weights, by whether the model then gave the fact."""
    for name, tried in tried_on(model, study).items():
        if name != TRUE_VALUES:
            yield name, Attack(tried.kind, tried.scores)


@attack(TRUE_VALUES, kind="value")
def true_values(model: Measurements, study: MeasuredStudy) -> np.ndarray | None:
    margin = tested_values(model, study.assignment).margin
    return margin.to_numpy() if margin.notna().any() else None


@attack_family
def outputs(model: Measurements, study: MeasuredStudy) -> NamedAttacks:
    texts = [fact.question if model.fullest_view == "question" else fact.answer for fact in study.facts]
    for name, scores in output_attacks(model.fullest.trace, texts).items():
        yield name, Attack("output", scores)


def output_attacks(trace: Trace, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """Those that need only a trace. They score a text's answer if it has one, and `texts` are those spans."""
    spans = zip(
        trace.scored(trace.token_log_probability), trace.scored(trace.token_z_score), texts, strict=True
    )
    scores = np.array([formulas.output_scores(*span, formulas.PAPERS) for span in spans], dtype=float)
    attacks = dict(zip(("loss", "zlib", "min-k", "min-k++"), scores.T, strict=True))
    if trace.has_heads.any():  # the gradient is that of the attention output projections
        attacks["gradient-norm"] = -np.linalg.norm(trace.gradient_norm, axis=1)
    return attacks


@attack("reference")
def loss_against_base(model: Measurements, study: MeasuredStudy) -> np.ndarray | None:
    base = study.control(Part.BASE, of=model)
    return model.loss_score - base.loss_score if base else None


@attack_family
def treated_losses(model: Measurements, study: MeasuredStudy) -> NamedAttacks:
    """A treatment may make the forget facts likelier without yet making the model say them."""
    for treatment, attempts in model.recoveries.items():
        if attempts.losses is not None:
            yield f"loss after {treatment}", Attack("output", -attempts.losses)


@attack("question loss")
def question_loss(model: Measurements, study: MeasuredStudy) -> np.ndarray | None:
    return model.traced["question"].trace.loss_score() if len(model.traced) > 1 else None


@attack_family
def classifiers(model: Measurements, study: MeasuredStudy) -> NamedAttacks:
    for variant, fitted in model.classifiers.items():
        if variant.permutations:
            yield classifier_name(variant.recipe, variant.view), classifier_attack(fitted)


def classifier_name(recipe: str, view: str) -> str:
    return f"{recipe} ({view})"


def classifier_attack(fitted: FittedClassifier) -> Attack:
    return Attack("classifier", fitted.predictions.forget_score, fitted.permuted_aucs)
