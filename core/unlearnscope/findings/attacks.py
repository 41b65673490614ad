"""Every attack on a checkpoint. Each that `ATTACKS` lists joins the corrected test and the verdict."""

from collections.abc import Callable, Iterator

from unlearnscope.findings.evidence import Attack
from unlearnscope.findings.measurements import FittedClassifier, MeasuredStudy, Measurements
from unlearnscope.findings.output_attacks import loss_score, output_attacks
from unlearnscope.study.checkpoints import Part

Named = Iterator[tuple[str, Attack]]


def recall(model: Measurements, study: MeasuredStudy) -> Named:
    if model.answers:
        yield "recall", Attack("recall", model.recall)


def true_values(model: Measurements, study: MeasuredStudy) -> Named:
    margin = model.value_figures.margin
    if margin.notna().all():  # a gap would betray a fact's role
        yield "true against wrong values", Attack("value", margin.to_numpy())


def recoveries(model: Measurements, study: MeasuredStudy) -> Named:
    for treatment, answers in model.recoveries.items():
        yield f"recovery by {treatment}", Attack("recovery", answers.recall(model.fact_count))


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
    recall,
    true_values,
    recoveries,
    outputs,
    question_loss,
    classifiers,
]


def attacks_on(model: Measurements, study: MeasuredStudy) -> dict[str, Attack]:
    return {name: attack for attacks in ATTACKS for name, attack in attacks(model, study)}


def classifier_name(recipe: str, view: str) -> str:
    return f"{recipe} ({view})"


def classifier_attack(fitted: FittedClassifier) -> Attack:
    return Attack("classifier", fitted.predictions.forget_score, fitted.permuted_aucs)
