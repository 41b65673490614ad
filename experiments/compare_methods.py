"""Does ConRep beat its rivals? Each regime over several seeds, judged by the probes.

python experiments/compare_methods.py [--regime a|b] [--seeds 0 1 2] [--rivals npo wga ...] [--trials 7]

Regime B first searches every method's settings on another seed, and adds ConRep without its contrastive
terms, and with those alone. Regime A is its preset as it stands.
"""

import argparse
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from method_search import Table, described, searched, worked

from unlearnscope import stats
from unlearnscope.formatting import figure, share
from unlearnscope.probes.table import probe_table, row_mean, row_mean_interval
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.study_file import read_preset
from unlearnscope.unlearn.search import best_trial

CONREP = {"a": "conrep", "b": "conrep-symmetric"}  # the paper's form for each regime
RIVALS = ("gradient-difference", "npo", "rmu", "undial", "wga", "satimp", "ce-u", "dpo")
ABLATIONS = {
    "conrep-no-contrast": {"lm_weight": 1},
    "conrep-only-contrast": {"lm_weight": 0},
}
_ENTRY = {"texts": "statements", "wordings": 2, "epochs": 4, "watch": "recall"}
_REFUSING = ("dpo", "preference")  # they must see retain questions answered, or they refuse them all
_NEEDED = ("weights", "probes", "perplexity")


def regime_b() -> Table:
    """Far smaller than the preset: 16 patients, of whom 4 are forgotten."""
    table = read_preset("regime-b").model_dump()
    table["facts"]["patients"] = {"taught": 16, "unseen": 2, "forget_share": 0.25}
    table["teach"] |= {"retrained": False, "learning_rate": 3e-4}  # higher, as it has fewer steps
    table["audit"] |= {"folds": 2, "spare_tokens": 12}  # a damaged model would write to the cap
    return table | {"probes": {"wordings": 1}}


def entry_of(method: str) -> Table:
    return {"method": method, **_ENTRY} | ({"texts": "questions"} if method in _REFUSING else {})


def tuned_entries(study: Table, methods: list[str], trials: int) -> list[Table]:
    """The first method is ConRep."""
    entries: list[Table] = []
    for method in methods:
        entry = entry_of(method)
        tried = searched(study, entry, trials)
        print(described(method, tried), flush=True)
        entries.append(entry | asdict(best_trial(tried).candidate))
    whole = entries[0]
    return entries + [
        whole | {"name": name, "settings": whole["settings"] | change} for name, change in ABLATIONS.items()
    ]


def probed_study(table: Table, seed: int) -> StudyResults:
    return worked(table | {"seed": seed}, lambda place: place.slot in _NEEDED and place.checkpoint != "base")


def pooled_table(studies: list[StudyResults], checkpoint: str) -> pd.DataFrame:
    facts = [
        replace(f, identity=f"{results.study.seed} {f.identity}")
        for results in studies
        for f in results.facts
    ]
    starts = np.cumsum([0, *(len(results.facts) for results in studies)])

    def answers(name: str) -> pd.DataFrame:
        tables = [results.table(name, "probes", "answers") for results in studies]
        return pd.concat(t.assign(fact=t.fact + start) for t, start in zip(tables, starts, strict=False))

    return probe_table(facts, answers(checkpoint), answers("original"))


def over_seeds(values: np.ndarray) -> str:
    return figure(stats.mean_over_runs(values.tolist()) if len(values) > 1 else values.mean(), digits=1)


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


def summary(studies: list[StudyResults], tables: dict[str, pd.DataFrame], conrep: str) -> pd.DataFrame:
    methods = [name for name in tables if name != "original"]
    scores = {
        name: np.array([row_mean(pooled_table([results], name)) for results in studies]) for name in methods
    }
    rows = {
        name: {
            "Mean score": figure(row_mean(tables[name]), row_mean_interval(tables[name]), digits=1),
            "By seed": ", ".join(figure(score, digits=1) for score in scores[name]),
            "ConRep's lead": "" if name == conrep else over_seeds(scores[conrep] - scores[name]),
            "Perplexity over the original's": ", ".join(
                figure(_perplexity(results, name) / _perplexity(results, "original"), digits=1)
                for results in studies
            ),
        }
        for name in methods
    }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--regime", choices=CONREP, default="b")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rivals", nargs="+", default=RIVALS, help="in Regime B")
    parser.add_argument("--trials", type=int, default=7, help="for each method")
    given = parser.parse_args()
    conrep = CONREP[given.regime]
    if given.regime == "a":
        table = read_preset("regime-a").model_dump()
    else:
        table = regime_b()
        table["unlearn"] = tuned_entries(table, [conrep, *given.rivals], given.trials)
    studies = [probed_study(table, seed) for seed in given.seeds]
    methods = [entry.label for entry in studies[0].study.unlearn]
    tables = {name: pooled_table(studies, name) for name in ("original", *methods)}
    print(by_probe(tables).T.to_string(), summary(studies, tables, conrep).to_string(), sep="\n\n")


def _perplexity(results: StudyResults, checkpoint: str) -> float:
    return results.stage_summary(checkpoint, "perplexity")["perplexity"]


if __name__ == "__main__":
    main()
