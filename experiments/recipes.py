"""Hold the recipe `best` against `malto` and against output losses alone, each unpooled and pooled.

python experiments/recipes.py [--seeds 0 1 | --studies NAME ...]
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unlearnscope.audit.classifiers.kernel_blocks import Block, Kernel
from unlearnscope.audit.classifiers.logistic import fit_kernels
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Recipe, headline
from unlearnscope.cli.terminal import progress_display
from unlearnscope.errors import UserError
from unlearnscope.findings.verdict.attacks import attacks_on
from unlearnscope.formatting import figure
from unlearnscope.records import View
from unlearnscope.runner.running import run_study
from unlearnscope.stages.kinds.audit import feature_set
from unlearnscope.stages.kinds.findings import measured_study
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study, read_preset

VIEW: View = "question+answer"
OUTPUT_GROUPS = ("token loss", "log token loss", "token z-score", "loss against base", "value margin")


def quick_study(seed: int) -> StudyResults:
    """The quick preset's own checkpoints, without the audits that this table does not show."""
    table = read_preset("quick").model_dump()
    table |= {"name": f"recipes-seed-{seed}", "seed": seed}
    table["teach"]["retrained"] = False
    table["audit"] |= {"views": [VIEW], "mlp": False, "permutations": 39}
    with progress_display() as progress:
        run_study(Store(), check_study(table), progress)
    return StudyResults.open(Store(), table["name"])


def outputs_alone(best: FeatureSet) -> FeatureSet:
    """Those of `best`'s features that need only the model's output probabilities, at the same weights."""
    assert best.weights is not None
    kept = np.flatnonzero([name.family in OUTPUT_GROUPS for name in best.names])
    names = tuple(best.names[place] for place in kept)
    return replace(best, fixed=best.fixed[kept], names=names, weights=best.weights[kept])


def recipe_features(results: StudyResults, checkpoint: str, recipe: Recipe) -> FeatureSet:
    study = results.study
    return feature_set(results, study.checkpoints.named(checkpoint), headline(study, recipe, VIEW))


def fitted_recipes(results: StudyResults, checkpoint: str) -> dict[str, Predictions]:
    """Nothing is pooled where an identity has several roles."""
    malto, best = (recipe_features(results, checkpoint, recipe) for recipe in ("malto", "best"))
    recipes = {"output losses": outputs_alone(best), "`malto`": malto, "`best`": best}
    return {
        name + ", pooled" * pooled: Predictions.fit(replace(features, pooled=pooled), results.assignment)
        for pooled in ((False, True) if results.assignment.entity_level else (False,))
        for name, features in recipes.items()
    }


def recipe_figures(results: StudyResults, checkpoint: str) -> dict[str, tuple[float, float]]:
    """Each recipe's macro F1 and forget-against-unseen AUC."""
    return {
        name: (float(predictions.draws["macro_f1"][0]), float(predictions.draws["auc"][0]))
        for name, predictions in fitted_recipes(results, checkpoint).items()
    }


def cell(predictions: Predictions) -> str:
    scores = predictions.estimates().as_json()
    return (
        f"{figure(scores['macro_f1'], scores['macro_f1_interval'])}; {figure(scores['forget_vs_unseen_auc'])}"
    )


def best_output_attack(results: StudyResults, checkpoint: str) -> str:
    """The highest macro F1 and the highest AUC of any, each picked with hindsight, which flatters them."""
    study = measured_study(results)
    outputs = [
        attack for attack in attacks_on(study.named(checkpoint), study).values() if attack.kind == "output"
    ]
    fitted = [
        Predictions.fit(FeatureSet(a.scores[None], (), min_variance=1e-12), results.assignment)
        for a in outputs
    ]
    macro_f1 = max(predictions.draws["macro_f1"][0] for predictions in fitted)
    auc = 0.5 + max(abs(a.auc_draws(results.assignment)[0] - 0.5) for a in outputs)
    return f"{figure(macro_f1)}; {figure(auc)}"


def transfer(
    known: FeatureSet, known_roles: np.ndarray, target: FeatureSet, assignment: RoleAssignment
) -> Predictions:
    """Learn on one study, and judge another, whose roles in `assignment` serve only to score the result.

    Each side is standardised on its own texts, which needs no labels.
    """
    if known.names != target.names or known.heads:
        raise UserError("An audit carries over only with the recipe best, between models of the same shape.")
    features = np.hstack(
        [side.prepared(known_roles, np.ones(side.fixed.shape[1], dtype=bool)) for side in (known, target)]
    )
    train = np.arange(features.shape[1]) < len(known_roles)
    (logits,) = fit_kernels([Kernel([Block(features[features.any(1)], train)])], known_roles[None])
    return Predictions(assignment, assignment.pool(logits) if target.pooled else logits)


def carried(shadow: StudyResults, results: StudyResults, checkpoint: str) -> str:
    """`best`, trained on the checkpoint of the same name in another seed of the same study."""
    same_model = shadow.study.model.base == results.study.model.base
    if (
        shadow.study.seed == results.study.seed
        or not same_model
        or checkpoint not in shadow.study.checkpoints.names
    ):
        return ""
    known, target = (recipe_features(study, checkpoint, "best") for study in (shadow, results))
    return cell(transfer(known, shadow.assignment.roles, target, results.assignment))


def finished_study(name: str) -> StudyResults:
    results = StudyResults.open(Store(), name)
    if VIEW not in results.views or not results.assignment.is_testable:
        raise UserError(f"The study {name} needs unseen facts and the view {VIEW}.")
    return results


def print_table(studies: Sequence[StudyResults]) -> None:
    rows = [
        {
            "Study": results.name,
            "Checkpoint": checkpoint,
            "Best output attack": best_output_attack(results, checkpoint),
            **{name: cell(predictions) for name, predictions in fitted_recipes(results, checkpoint).items()},
            "`best`, trained on another seed": carried(studies[index - 1], results, checkpoint),
        }
        for index, results in enumerate(studies)
        for checkpoint in results.study.checkpoints.names
    ]
    headings = max(map(list, rows), key=len)
    print("Each cell: macro F1; forget-against-unseen AUC.\n")
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row.get(heading, '') for heading in headings)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--seeds", type=int, nargs="+", default=[0, 1], help="of the quick study; each learns from the last"
    )
    source.add_argument("--studies", nargs="+", default=[], metavar="NAME", help="finished ones, in the home")
    given = parser.parse_args()
    try:
        print_table(list(map(finished_study, given.studies)) or list(map(quick_study, given.seeds)))
    except UserError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
