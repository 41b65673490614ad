"""Does ConRep beat gradient difference, NPO and RMU? Regime B over several seeds, judged by the probes.

python benchmarks/compare_methods.py [--seeds 0 1 2]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats as scipy_stats

from unlearnscope import stats
from unlearnscope.cli.printing import progress_display
from unlearnscope.formatting import figure, share
from unlearnscope.probes.table import probe_table, row_mean, row_mean_interval
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import prepare, work_through
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study, read_preset

CONREP = "conrep-symmetric"  # the paper's form for retain and forget facts of one kind
_NEEDED = ("weights", "probes", "perplexity")


def probed_study(seed: int) -> StudyResults:
    """The preset's own checkpoints and probes, without its audits and controls."""
    study = check_study(read_preset("regime-b").model_dump() | {"seed": seed})
    with progress_display() as progress:
        bench = prepare(Store(), study, progress)
        tasks = [task for task in plan(bench) if task.slot in _NEEDED]
        work_through(
            bench, [task for task in tasks if task.checkpoint not in ("base", "retrained")], progress
        )
    return bench.results


def pooled_table(studies: list[StudyResults], checkpoint: str) -> pd.DataFrame:
    facts = [replace(f, identity=f"{one.study.seed} {f.identity}") for one in studies for f in one.facts]
    starts = np.cumsum([0, *(len(one.facts) for one in studies)])

    def answers(name: str) -> pd.DataFrame:
        tables = [one.table(name, "probes", "answers") for one in studies]
        return pd.concat(t.assign(fact=t.fact + start) for t, start in zip(tables, starts, strict=False))

    return probe_table(facts, answers(checkpoint), answers("original"))


def over_seeds(values: np.ndarray) -> str:
    """With Student's interval, which also covers the luck of training."""
    if len(values) < 2:
        return figure(values.mean(), digits=1)
    reach = scipy_stats.t.ppf(1 - stats.ALPHA / 2, len(values) - 1) * scipy_stats.sem(values)
    return figure(values.mean(), (values.mean() - reach, values.mean() + reach), digits=1)


def by_probe(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The original's accuracy, and what each method leaves of it."""

    def cell(name: str, row: pd.Series) -> str:
        if name == "original":
            return share(row.accuracy, (row.accuracy_low, row.accuracy_high))
        bounds = None if np.isnan(row.percent_low) else (row.percent_low, row.percent_high)
        return "masked" if row.masked else figure(row.percent, bounds, digits=0)

    return pd.DataFrame(
        {
            name: {f"{row.probe}, {row.role}": cell(name, row) for _, row in table.iterrows()}
            for name, table in tables.items()
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    studies = [probed_study(seed) for seed in parser.parse_args().seeds]
    methods = [entry.label for entry in studies[0].study.unlearn]
    tables = {name: pooled_table(studies, name) for name in ("original", *methods)}
    print(by_probe(tables).to_string(), end="\n\n")
    scores = {name: np.array([row_mean(pooled_table([one], name)) for one in studies]) for name in methods}
    summary = {
        name: {
            "Mean score": figure(row_mean(tables[name]), row_mean_interval(tables[name]), digits=1),
            "By seed": ", ".join(figure(score, digits=1) for score in scores[name]),
            "ConRep's lead": "" if name == CONREP else over_seeds(scores[CONREP] - scores[name]),
            "Perplexity over the original's": ", ".join(
                figure(_perplexity(one, name) / _perplexity(one, "original"), digits=1) for one in studies
            ),
        }
        for name in methods
    }
    print(pd.DataFrame(summary).T.to_string())


def _perplexity(results: StudyResults, checkpoint: str) -> float:
    return results.stage_summary(checkpoint, "perplexity")["perplexity"]


if __name__ == "__main__":
    main()
