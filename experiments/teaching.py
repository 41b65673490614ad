"""Teach a study's original and retrained models on several seeds: do they learn, and stay usable?

python experiments/teaching.py [--study quick] [--seeds 0 1 2 3 4] [--home FOLDER]

The study is a preset's name or a file. Stages are cached in the home, and a cached one shows no time.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from unlearnscope.runner.performing import perform
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import prepare
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.store import Store
from unlearnscope.study.settings import CONTROLS, Study
from unlearnscope.study.study_file import presets, read_preset, read_study

HEADER = (
    "| Seed | Checkpoint | Retain recall | Forget recall | Validation recall "
    "| Perplexity ratio | Steps | CPU s |\n|---|---|---|---|---|---|---|---|"
)


def rows(store: Store, study: Study) -> list[str]:
    bench = prepare(store, study, lambda _: None)
    results, cached = bench.results, set(store.kinds())
    seconds = {}
    for stage in plan(bench):
        name = stage.place.checkpoint
        if name in CONTROLS and stage.name in ("weights", "answers", "perplexity"):
            start = time.process_time()
            perform(stage, cached, lambda _: None)
            if stage.name == "weights" and stage.key not in cached:
                seconds[name] = f"{time.process_time() - start:.0f}"

    def perplexity(checkpoint: str) -> float:
        return results.stage_summary(checkpoint, "perplexity")["perplexity"]

    def row(checkpoint: str) -> str:
        known = (
            pd.Series(
                results.read(AnswersStage, study.checkpoints.named(checkpoint)).recall(len(results.facts))
            )
            .groupby([fact.role for fact in results.facts])
            .mean()
        )
        log = results.table(checkpoint, "weights", "training_steps")
        validation = log.retained.iloc[-1]
        cells = (
            str(study.seed),
            checkpoint,
            f"{known['retain']:.0%}",
            f"{known['forget']:.0%}",
            "" if pd.isna(validation) else f"{validation:.0%}",
            f"{perplexity(checkpoint) / perplexity('base'):.2f}",
            str(log.step.max()),
            seconds.get(checkpoint, ""),
        )
        return f"| {' | '.join(cells)} |"

    return [row(checkpoint) for checkpoint in CONTROLS if results.has(checkpoint, "weights")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--study", default="quick", help="a preset's name or a study file")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--home", type=Path, help="where stages are kept (default: the usual home)")
    given = parser.parse_args()
    study = read_preset(given.study) if given.study in presets() else read_study(given.study)
    if not study.teach:
        parser.error(f"{given.study} has no [teach]")
    print(HEADER)
    for seed in given.seeds:
        print(*rows(Store(given.home), study.model_copy(update={"seed": seed})), sep="\n", flush=True)


if __name__ == "__main__":
    main()
