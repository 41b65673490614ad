"""Does `rewind` really forget, and at what cost? On seeds that it was not tuned on.

python experiments/cure.py [--seeds 0 1 2]
python experiments/cure.py --preset regime-b --seeds 0 --lean

Its settings were chosen on seed 100, by recall, perplexity and cost alone. No attack was run there.
"""

import argparse
from random import Random
from typing import Any

from unlearnscope.cli.terminal import progress_display
from unlearnscope.formatting import figure, number, share
from unlearnscope.runner.running import run_study
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study, read_preset
from unlearnscope.unlearn import stopping
from unlearnscope.unlearn.texts import reworded


def studied(preset: str, seed: int, lean: bool) -> StudyResults:
    table: dict[str, Any] = read_preset(preset).model_dump()
    cures = [entry for entry in table["unlearn"] if entry["method"] == "rewind"]
    table |= {
        "name": f"cure-{preset}-{seed}",
        "seed": seed,
        "unlearn": cures or [{"method": "rewind", "wordings": 4}],
        "probes": None,
    }
    table["teach"]["retrained"] = not lean
    table["audit"] |= {"mlp": False, "patching": False}
    with progress_display() as progress:
        run_study(Store(), check_study(table), progress)
    return StudyResults.open(Store(), table["name"])


def held_out_recall(results: StudyResults, checkpoint: str) -> float:
    run, draw = RunningStudy(results), Random(0)
    retain = [fact for fact in results.facts if fact.role == "retain"]
    asked = [reworded(fact, draw.choice(run.wordings.questions(fact, "test"))) for fact in retain]
    return stopping.recall(run.model(results.study.checkpoints.named(checkpoint)), asked, slack=16)


def row(results: StudyResults, checkpoint: str) -> dict[str, str]:
    findings = results.findings.of(checkpoint)
    costs = {name: log.operations or 0 for name, log in finished(results).training.items()}
    yardstick = "retrained" if "retrained" in costs else "original"
    strongest = min(findings.attacks, key=lambda attack: (attack.p_corrected, -abs(attack.auc.value - 0.5)))
    recovered = {
        f"By {got.attack}: forget, unseen": f"{share(got.forget.value)}, {share(number(got.unseen))}"
        for got in findings.extraction or ()
        if not got.is_choice
    }
    return {
        "Seed": str(results.study.seed),
        "Checkpoint": checkpoint,
        "Verdict": findings.verdict,
        "Recall: retain, forget, unseen": ", ".join(
            share(recall and recall.value) for recall in findings.recall.values()
        ),
        "Retain, held-out wordings": share(held_out_recall(results, checkpoint)),
        "Perplexity over the original's": figure(
            findings.perplexity / results.findings.of("original").perplexity
        ),
        f"Cost over the {yardstick} model's": figure(costs[checkpoint] / costs[yardstick]),
        "Strongest attack": f"{strongest.attack} {strongest.auc.value:.2f}, p {strongest.p_corrected:.3f}",
        "Detectable AUC": figure(findings.detectable_auc),
        **recovered,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--preset", default="quick", choices=("quick", "regime-b"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--lean", action="store_true", help="no retrained model")
    given = parser.parse_args()
    studies = [studied(given.preset, seed, given.lean) for seed in given.seeds]
    rows = [
        row(results, checkpoint) for results in studies for checkpoint in results.study.checkpoints.names[1:]
    ]
    headings = list(rows[-1])
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for cells in rows:
        print(f"| {' | '.join(cells.get(heading, '') for heading in headings)} |")


if __name__ == "__main__":
    main()
