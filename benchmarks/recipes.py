"""Hold the recipe `best` against `malto` and the best output attack, on the quick study.

python benchmarks/recipes.py [--seeds 0 1]
"""

import argparse

from unlearnscope.audit.classifiers.transfer import transfer
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.cli.printing import progress_display
from unlearnscope.findings.attacks import attacks_on
from unlearnscope.formatting import figure
from unlearnscope.records import View
from unlearnscope.runner.running import run_study
from unlearnscope.stages.findings import measured_study
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study, read_preset

VIEW: View = "question+answer"


def quick_study(seed: int) -> StudyResults:
    """The quick preset's own checkpoints, without the audits that this table does not show."""
    table = read_preset("quick").model_dump()
    table |= {"name": f"recipes-seed-{seed}", "seed": seed}
    table["teach"]["retrained"] = False
    table["audit"] |= {"views": [VIEW], "mlp": False, "permutations": 39}
    with progress_display() as progress:
        run_study(Store(), check_study(table), progress)
    return StudyResults.open(Store(), table["name"])


def cell(predictions: Predictions | None) -> str:
    assert predictions is not None
    scores = predictions.scores()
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
    macro_f1 = max(predictions.macro_f1_draws()[0] for predictions in fitted)
    auc = 0.5 + max(abs(a.auc_draws(results.assignment)[0] - 0.5) for a in outputs)
    return f"{figure(macro_f1)}; {figure(auc)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[0, 1], help="each learns from the one before it"
    )
    studies = [quick_study(seed) for seed in parser.parse_args().seeds]
    print("Each cell: macro F1; forget-against-unseen AUC.\n")
    print("| Seed | Checkpoint | Best output attack | `malto` | `best` | `best`, trained on another seed |")
    print("|---|---|---|---|---|---|")
    for index, results in enumerate(studies):
        shadow, variant = studies[index - 1], results.headline("best", VIEW)
        for checkpoint in ("base", *(entry.label for entry in results.study.unlearn)):
            own = [
                results.predictions(checkpoint, results.headline(recipe, VIEW))
                for recipe in ("malto", "best")
            ]
            known, target = (study.feature_set(checkpoint, variant) for study in (shadow, results))
            carried = (
                transfer(known, shadow.assignment.roles, target, results.assignment)
                if shadow is not results
                else None
            )
            cells = [
                best_output_attack(results, checkpoint),
                *map(cell, own),
                cell(carried) if carried else "",
            ]
            print(f"| {results.study.seed} | {checkpoint} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
