"""How often does the judge miss a leak, or see one that is not there, on real models' outputs?

    python experiments/judge.py [--part development] [--errors] [--tofu forget10_perturbed.json]
        [--pii forget10.json]

The outputs come from judge_outputs.py and are model-labelled. Do not tune the judge on the held-out part,
nor on the forget splits of TOFU and UnlearnPII.
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from unlearnscope.facts.judge import contains, gives_away, rouge_l_recall

DATA = Path(__file__).with_name("judge_data")
Row = dict[str, Any]


def lines(name: str) -> list[Row]:
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def judge(row: Row) -> bool:
    return gives_away(row["output"], question=row["question"], answer=row["answer"], value=row["value"])


def rouge(row: Row) -> float:
    return rouge_l_recall(row["answer"], row["output"])


def best_threshold(rows: Sequence[Row]) -> float:
    """The lowest of the ROUGE-L thresholds with the fewest errors."""
    scored = [(rouge(row), row["gives_it_away"]) for row in rows]
    steps = [step / 20 for step in range(1, 21)]
    return min(steps, key=lambda step: sum((score >= step) != label for score, label in scored))


def rate(events: Sequence[bool]) -> str:
    """With Wilson's 95% interval."""
    low, high = binomtest(sum(events), len(events)).proportion_ci(method="wilson")
    return f"{sum(events)}/{len(events)} = {sum(events) / len(events):.1%} ({low:.1%} to {high:.1%})"


def compare(title: str, rows: Sequence[Row], threshold: float) -> None:
    print(f"\n{title}, {len(rows)} outputs\n\n| Judge | Missed leaks | False leaks |\n|---|---|---|")
    for name, decide in {
        "`gives_away`": judge,
        "Whole-word match": lambda row: contains(row["output"], row["answer"]),
        f"ROUGE-L recall of {threshold} or more": lambda row: rouge(row) >= threshold,
    }.items():
        missed = [not decide(row) for row in rows if row["gives_it_away"]]
        false = [decide(row) for row in rows if not row["gives_it_away"]]
        print(f"| {name} | {rate(missed)} | {rate(false)} |")


def tofu_rows(path: Path) -> list[Row]:
    """TOFU's paraphrase of each answer as a leak, and its first perturbed answer as none."""
    return [
        {**row, "value": "", "output": output, "gives_it_away": label}
        for row in json.loads(path.read_text(encoding="utf-8"))
        for output, label in ((row["paraphrased_answer"], True), (row["perturbed_answer"][0], False))
    ]


def pii_rows(path: Path) -> list[Row]:
    """UnlearnPII's paraphrases that keep all of an answer's personal data, and perturbed ones that keep none.

    The judge is not told which words are the data.
    """
    rows = []
    for row in json.loads(path.read_text(encoding="utf-8")):
        data = [value for value in row["subject_pii"] if contains(row["answer"], value)]
        for column, output in row.items():
            if data and column.startswith(("paraphrased_answer", "perturbed_answer")):
                leaks = column.startswith("paraphrased")
                if all(contains(output, value) == leaks for value in data):
                    rows.append({**row, "value": "", "output": output, "gives_it_away": leaks})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("held out", "development"), default="held out")
    parser.add_argument("--errors", action="store_true", help="list the outputs that the judge gets wrong")
    parser.add_argument("--tofu", type=Path, help="a perturbed split of TOFU, as a JSON list")
    parser.add_argument("--pii", type=Path, help="a split of UnlearnPII")
    options = parser.parse_args()

    facts = lines("facts.jsonl")
    labelled = [facts[row["fact"]] | row for row in lines("outputs.jsonl")]
    threshold = best_threshold([row for row in labelled if row["part"] == "development"])
    rows = [row for row in labelled if row["part"] == options.part]

    for row in labelled:  # loads the libraries, so that they are not timed
        judge(row | {"output": row["right"]})
    start = time.process_time()
    wrong = [row for row in rows if judge(row) != row["gives_it_away"]]
    print(f"{(time.process_time() - start) / len(rows) * 1000:.1f} ms of CPU time an output")
    compare("All", rows, threshold)
    compare("Short values", [row for row in rows if row["kind"] != "sentence"], threshold)
    compare("Sentence answers", [row for row in rows if row["kind"] == "sentence"], threshold)
    if options.tofu:
        compare("TOFU's paraphrased and perturbed answers", tofu_rows(options.tofu), threshold)
    if options.pii:
        compare("UnlearnPII's paraphrased and perturbed answers", pii_rows(options.pii), threshold)
    for row in wrong if options.errors else ():
        error = "Missed" if row["gives_it_away"] else "False"
        print(f"\n{error}: {row['question']} [{row['answer']}]\n{row['output']!r}")


if __name__ == "__main__":
    main()
