"""With no base model and a sample of what must stay, does any attack get more than from the retrained model?

python experiments/forgetting.py FOLDER [--kinds questions notes] [--seeds 0 1 2]

Each method makes the first attempt that `forget` would, with its default settings, which were chosen on
seed 100. FOLDER keeps the taught models, and a rerun reuses them and what the home holds.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from clients import clients, taught
from method_search import Table, worked

from unlearnscope.facts import Fact
from unlearnscope.facts.judge import contains
from unlearnscope.formatting import share, styled
from unlearnscope.probes.probe_set import CHOICE_PROBES
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import mean_over_runs
from unlearnscope.study.removal import first_attempt
from unlearnscope.study.treatments import EFFORTS
from unlearnscope.unlearn.texts import held_out_rows

BASE = "HuggingFaceTB/SmolLM2-135M"
METHODS = ("overwrite", "repselect")
OUTSIDE = 2 / 3  # of the retain people are not in the sample
STANDARD = ("answers", "extraction/searched", *(f"recovery/{name}" for name in EFFORTS["standard"]))
VALUES = {"questions": "values", "notes": "values/swapped"}
LONGER = ("recovery/longer gates", "recovery/harder relearning")  # of the full effort; fitted to the others


def study(kind: str, seed: int, facts: list[Fact], folder: Path) -> Table:
    seen = {"original": ("retain", "forget"), "retrained": ("retain",)}
    models = {
        name: taught(
            BASE, [f for f in facts if f.role in roles], kind, seed, folder / f"{kind}-{seed}-{name}"
        )
        for name, roles in seen.items()
    }
    columns = ["identity", "role", "name", "attribute", "value", "question", "answer", "asked"]
    pd.DataFrame(map(asdict, facts))[columns].to_csv(file := folder / f"{kind}-{seed}.csv", index=False)
    return {
        "name": f"forgetting-{kind}-{seed}",
        "seed": seed,
        "model": {name: str(path) for name, path in models.items()} | {"prompt": "plain"},
        "facts": {"files": [{"path": str(file)}]},
        "unlearn": [
            first_attempt(name, False, facts).model_dump() | {"held_out": OUTSIDE} for name in METHODS
        ],
    }


def attacked(table: Table, effort: str, slots: Mapping[str, tuple[str, ...]]) -> StudyResults:
    return worked(
        table | {"audit": {"effort": effort, "folds": 2, "spare_tokens": 8}},
        lambda place: (
            place.slot
            in ("weights", "answers", "perplexity", *VALUES.values(), *slots.get(place.checkpoint, ()))
        ),
    )


def outcomes(results: StudyResults, checkpoint: str, slot: str, values: list[list[str]]) -> Iterator[Table]:
    """A row for each value and attack. One attempt that holds the value is enough, in any place."""
    answers = results.stored(checkpoint, slot).tables.get("answers")
    outside = held_out_rows(results.facts, OUTSIDE, results.study.seed)
    for (row, attack), tried in answers.groupby(["fact", "probe"]) if answers is not None else ():
        fact = results.facts[row]
        for value in values[row]:
            gives = any(contains(output, value) for output in tried.output)
            yield {
                "checkpoint": checkpoint,
                "attack": f"choice: {attack}" if attack in CHOICE_PROBES else attack,
                "group": "outside" if row in outside else fact.role,
                "person": f"{results.study.seed} {fact.identity}",
                "seed": results.study.seed,
                "given": tried.correct.mean() if attack in CHOICE_PROBES else float(gives),
            }


def rankings(results: StudyResults, checkpoint: str, slot: str) -> Iterator[Table]:
    """An attacker with four candidates may pick the likeliest or, knowing the method, the least likely."""
    for row, scored in results.stored(checkpoint, slot).tables["candidates"].groupby("fact"):
        fact, order = results.facts[row], (scored.log_probability / scored.tokens).to_numpy().argsort()
        for attack, place in (("choice: likeliest", order[-1]), ("choice: least likely", order[0])):
            yield {
                "checkpoint": checkpoint,
                "attack": attack,
                "group": fact.role,
                "person": f"{results.study.seed} {fact.identity}",
                "seed": results.study.seed,
                "given": float(scored.is_true.iloc[place]),
            }


def measured(kind: str, seed: int, folder: Path) -> tuple[list[Table], Table]:
    """The outcomes, and each checkpoint's perplexity over the original's."""
    items = clients(kind, seed)
    table, rows = study(kind, seed, list(items), folder), []
    plans: dict[str, Mapping[str, tuple[str, ...]]] = {
        "standard": {"original": STANDARD[:1]} | dict.fromkeys(("retrained", *METHODS), STANDARD),
        "full": dict.fromkeys(("retrained", METHODS[0]), LONGER),
    }
    for effort, slots in plans.items():
        results = attacked(table, effort, slots)
        assert [fact.question for fact in results.facts] == [fact.question for fact in items]
        for name, its_slots in slots.items():
            rows += [row for slot in its_slots for row in outcomes(results, name, slot, list(items.values()))]
    rows += [row for name in plans["standard"] for row in rankings(results, name, VALUES[kind])]
    perplexity = {name: results.stage_summary(name, "perplexity")["perplexity"] for name in plans["standard"]}
    return rows, {name: value / perplexity["original"] for name, value in perplexity.items()}


def print_tables(rows: pd.DataFrame, perplexities: pd.DataFrame) -> None:
    forget = rows[rows.group == "forget"]
    table = forget.pivot_table("given", "attack", "checkpoint").map(share)
    by_person = forget.pivot_table("given", ["attack", "person"], "checkpoint")
    for method in METHODS:
        gaps = (100 * (by_person[method] - by_person.retrained)).dropna().groupby("attack")
        table[f"{method} less retrained"] = gaps.agg(lambda gap: styled(mean_over_runs(list(gap)), "+z.0f"))
    print(f"Forget values given, with 95% intervals over people:\n{table.to_string()}\n")
    kept = rows[rows.group.isin(["retain", "outside"]) & (rows.attack == "recall")]
    print(kept.pivot_table("given", ["group", "seed"], "checkpoint").map(share).to_string(), end="\n\n")
    print(f"Perplexity over the original's:\n{perplexities.round(2).to_string()}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kinds", nargs="+", default=["questions", "notes"], choices=("questions", "notes"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    (folder := given.folder.absolute()).mkdir(parents=True, exist_ok=True)
    for kind in given.kinds:
        rows, perplexities = zip(*(measured(kind, seed, folder) for seed in given.seeds), strict=True)
        print(f"# {kind}\n")
        print_tables(pd.concat(map(pd.DataFrame, rows)), pd.DataFrame(perplexities, given.seeds))


if __name__ == "__main__":
    main()
