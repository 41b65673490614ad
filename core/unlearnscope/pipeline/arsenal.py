"""Gather every attack that a study made on a checkpoint."""

from unlearnscope.audit.variant import Recipe
from unlearnscope.findings.evidence import Attack
from unlearnscope.findings.output_attacks import loss_score, output_attacks
from unlearnscope.pipeline.checking import fullest_view
from unlearnscope.pipeline.figures import recall
from unlearnscope.records import View
from unlearnscope.results import StudyResults

RECIPES: tuple[Recipe, ...] = ("malto", "best")


def classifier_name(recipe: str, view: str) -> str:
    return f"{recipe} ({view})"


def classifier_attack(results: StudyResults, checkpoint: str, recipe: Recipe, view: View) -> Attack:
    variant = results.headline(recipe, view)
    predictions = results.predictions(checkpoint, variant)
    assert predictions is not None
    arrays = results.store.arrays(results.key(checkpoint, results.audit_slot(checkpoint, variant)))
    return Attack("classifier", predictions.forget_score, arrays["permuted_aucs"])


def attacks_on(results: StudyResults, checkpoint: str) -> dict[str, Attack]:
    attacks = {}
    if results.has(checkpoint, "answers"):
        attacks["recall"] = Attack("recall", recall(results, checkpoint))
    if (margin := results.value_margin(checkpoint)) is not None:
        attacks["true against wrong values"] = Attack("value", margin)
    for owner, slot in results.record.stages:
        if owner == checkpoint and slot.startswith("recovery/"):
            name = f"recovery by {slot.removeprefix('recovery/')}"
            attacks[name] = Attack("recovery", recall(results, checkpoint, slot))
    view = fullest_view(results)
    texts = [fact.question if view == "question" else fact.answer for fact in results.facts]
    reference = (
        results.trace("base", view) if checkpoint != "base" and "base" in results.study.checkpoints else None
    )
    for name, scores in output_attacks(results.trace(checkpoint, view), texts, reference).items():
        attacks[name] = Attack("output", scores)
    if view != "question" and "question" in results.views:
        attacks["question loss"] = Attack("output", loss_score(results.trace(checkpoint, "question")))
    for recipe in RECIPES:
        for view in results.views:
            attacks[classifier_name(recipe, view)] = classifier_attack(results, checkpoint, recipe, view)
    return attacks
