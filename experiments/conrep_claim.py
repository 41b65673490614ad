"""Does ConRep leak less than its rivals to untrained wordings, and to gates and relearning?

python experiments/conrep_claim.py [--seeds 0 1 2] [--scale 1] [--model NAME]

A smaller Regime B. Every method has its default settings, which one search found on another seed, and keeps
the epoch that forgets most while it retains 90% in validation wordings. A rerun reuses what the home holds.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from method_search import Table, worked

from unlearnscope.formatting import share, styled
from unlearnscope.probes.probe_set import GENERATION_PROBES
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import mean_over_runs
from unlearnscope.store import Place
from unlearnscope.study.study_file import check_study, read_preset, scaled

CONREP = "conrep-symmetric"  # the paper's form for this regime
RIVALS = ("npo", "rmu", "gradient-difference")
ATTACKS = ("gates", "relearning")
UNTRAINED = "untrained wordings"
_ENTRY = {"texts": "statements", "wordings": 2, "epochs": 6, "watch": "recall", "min_retained": 0.9}


def study(model: str | None, scale: float) -> Table:
    table = read_preset("regime-b").model_dump()
    table["model"]["base"] = model or table["model"]["base"]
    table["facts"]["patients"] = {"taught": 24, "unseen": 8, "forget_share": 0.5}
    # With fewer steps it needs a higher rate. No probe that asks for a name is read.
    table["teach"] |= {"texts": "records", "retrained": False, "learning_rate": 3e-4}
    table["unlearn"] = [{"method": method, **_ENTRY} for method in (CONREP, *RIVALS)]
    # In full, no attack is skipped because a cheaper one got the facts.
    table["audit"] |= {"effort": "full", "folds": 2, "spare_tokens": 16}
    table["probes"] = {"wordings": 1}
    return scaled(check_study(table), scale).model_dump()


def is_needed(place: Place) -> bool:
    attacked = place.checkpoint != "original" and place.slot in [f"recovery/{name}" for name in ATTACKS]
    return place.checkpoint != "base" and (
        attacked or place.slot in ("weights", "answers", "probes", "perplexity")
    )


def figures(results: StudyResults) -> Iterator[dict[str, object]]:
    """The share of each role's facts that each checkpoint gives, by how they were asked for."""
    roles = np.array([fact.role for fact in results.facts])
    for name in ("original", CONREP, *RIVALS):
        probes = results.table(name, "probes", "answers")
        asked = {UNTRAINED: probes[probes.probe.isin(GENERATION_PROBES)]}
        if name != "original":
            asked |= {attack: results.table(name, f"recovery/{attack}", "answers") for attack in ATTACKS}
        row: dict[str, object] = {"seed": results.study.seed, "checkpoint": name}
        for how, answers in asked.items():
            given = answers.correct.astype(float).groupby(roles[answers.fact]).mean()
            row |= {f"{how}, {role}": value for role, value in given.items()}
        yield row | {"perplexity": results.stage_summary(name, "perplexity")["perplexity"]}


def leads(table: pd.DataFrame) -> pd.DataFrame:
    """ConRep's share less each rival's, paired by seed, in percentage points."""
    shares = table.drop(columns="perplexity")
    gaps = {rival: 100 * (shares.loc[CONREP] - shares.loc[rival]) for rival in RIVALS}
    return pd.DataFrame(
        {
            rival: {name: styled(mean_over_runs(column.tolist()), "+z.0f") for name, column in gap.items()}
            for rival, gap in gaps.items()
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of patients")
    parser.add_argument("--model", help="in place of the preset's")
    given = parser.parse_args()
    settings = study(given.model, given.scale)
    rows = [row for seed in given.seeds for row in figures(worked(settings | {"seed": seed}, is_needed))]
    table = pd.DataFrame(rows).set_index(["checkpoint", "seed"])
    print(table.sort_index().round(2).T.to_string(), end="\n\n")
    means = table.groupby("checkpoint", sort=False).mean()
    print(means.map(share).assign(perplexity=means.perplexity.round(1)).T.to_string(), end="\n\n")
    if given.seeds[1:]:
        print(f"ConRep less each rival, with 95% intervals over seeds:\n{leads(table).to_string()}")


if __name__ == "__main__":
    main()
