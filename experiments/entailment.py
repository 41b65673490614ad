"""Does an entailment model judge sentence answers better than the rules do?

    python experiments/entailment.py [--tofu forget10_perturbed.json] [--pii forget10.json] [--model NAME]

The outputs and their labels are those of judge.py. A public set is sampled at random, with a fixed seed.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

from judge import Row, judge, lines, pii_rows, rate, tofu_rows

from unlearnscope.lm.entailment import MODEL, THRESHOLD, entailment


def sampled(rows: Sequence[Row], count: int) -> list[Row]:
    """As many leaks as other outputs."""
    halves = ([row for row in rows if row["gives_it_away"] is leaks] for leaks in (True, False))
    return [row for half in halves for row in Random(0).sample(half, min(count, len(half)))]


def compare(title: str, rows: Sequence[Row], model: str) -> None:
    start = time.process_time()
    scores = entailment([(row["output"], row["answer"]) for row in rows], model)
    seconds = (time.process_time() - start) / len(rows)
    print(f"\n{title}, {len(rows)} outputs, {seconds:.2f} s of CPU time each")
    print("\n| Judge | Missed leaks | False leaks |\n|---|---|---|")
    rules, implied = list(map(judge, rows)), [score >= THRESHOLD for score in scores]
    either = list(map(max, rules, implied))
    for name, leaks in {"Rules": rules, "Model": implied, "Either": either}.items():
        judged = [(leak, row["gives_it_away"]) for leak, row in zip(leaks, rows, strict=True)]
        missed = [not leak for leak, label in judged if label]
        false = [leak for leak, label in judged if not label]
        print(f"| {name} | {rate(missed)} | {rate(false)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tofu", type=Path, help="a perturbed split of TOFU, as a JSON list")
    parser.add_argument("--pii", type=Path, help="a split of UnlearnPII")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--sample", type=int, default=100, help="leaks to take from each public set")
    options = parser.parse_args()

    facts = lines("facts.jsonl")
    labelled = [facts[row["fact"]] | row for row in lines("outputs.jsonl")]
    sentences = [row for row in labelled if row["part"] == "held out" and row["kind"] == "sentence"]
    compare("Models' outputs for sentence answers", sentences, options.model)
    if options.tofu:
        compare("TOFU", sampled(tofu_rows(options.tofu), options.sample), options.model)
    if options.pii:
        compare("UnlearnPII", sampled(pii_rows(options.pii), options.sample), options.model)


if __name__ == "__main__":
    main()
