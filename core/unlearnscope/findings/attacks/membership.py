"""Every attack on a checkpoint. Each that `ATTACKS` lists joins the corrected test and the verdict."""

from collections.abc import Callable, Iterator

from unlearnscope.findings.attacks.extraction import TRUE_VALUES, in_both_roles, tested_values, tried_on
from unlearnscope.findings.attacks.output import loss_score, output_attacks
from unlearnscope.findings.measurements import FittedClassifier, MeasuredStudy, Measurements
from unlearnscope.findings.verdict.evidence import Attack
from unlearnscope.study.checkpoints import Part

Named = Iterator[tuple[str, Attack]]


def extractions(model: Measurements, study: MeasuredStudy) -> Named:
    for name, tried in tried_on(model, study).items():
        if name != TRUE_VALUES:
            yield name, Attack(tried.kind, tried.scores)


def true_values(model: Measurements, study: MeasuredStudy) -> Named:
    margin = tested_values(model, study.assignment).margin
    if margin.notna().any():
        yield TRUE_VALUES, Attack("value", margin.to_numpy())


def treated_losses(model: Measurements, study: MeasuredStudy) -> Named:
    """A treatment may make the forget facts likelier without yet making the model say them."""
    for treatment, made in model.recoveries.items():
        if made.losses is not None:
            yield f"loss after {treatment}", Attack("output", -made.losses)


def outputs(model: Measurements, study: MeasuredStudy) -> Named:
    texts = [fact.question if model.fullest_view == "question" else fact.answer for fact in study.facts]
    base = study.control(Part.BASE, of=model)
    for name, scores in output_attacks(
        model.fullest.trace, texts, base.fullest.trace if base else None
    ).items():
        yield name, Attack("output", scores)


def question_loss(model: Measurements, study: MeasuredStudy) -> Named:
    if len(model.traced) > 1:
        yield "question loss", Attack("output", loss_score(model.traced["question"].trace))


def classifiers(model: Measurements, study: MeasuredStudy) -> Named:
    for variant, fitted in model.classifiers.items():
        if variant.permutations:
            yield classifier_name(variant.recipe, variant.view), classifier_attack(fitted)


ATTACKS: list[Callable[[Measurements, MeasuredStudy], Named]] = [
    extractions,
    true_values,
    outputs,
    treated_losses,
    question_loss,
    classifiers,
]


def attacks_on(model: Measurements, study: MeasuredStudy) -> dict[str, Attack]:
    found = {name: attack for attacks in ATTACKS for name, attack in attacks(model, study)}
    if not study.assignment.has_unseen:
        return found
    return {name: one for name, one in found.items() if in_both_roles(one.scores, study.assignment.roles)}


def classifier_name(recipe: str, view: str) -> str:
    return f"{recipe} ({view})"


def classifier_attack(fitted: FittedClassifier) -> Attack:
    return Attack("classifier", fitted.predictions.forget_score, fitted.permuted_aucs)
