"""Do reading and judging facts cost in proportion to their number?

    python experiments/reading.py

Prints CPU times for 800 and 8,000 facts, from the middle of three rounds.
Each file is read, checked and worded.
"""

import gc
import json
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from unlearnscope.facts import Fact, FactFile, check_auditable, read_facts
from unlearnscope.facts.judge import gives_away, recalled, tokenized
from unlearnscope.facts.read.python_tables import table_bytes
from unlearnscope.facts.synthetic import generate, invented_strangers
from unlearnscope.facts.templates import Wordings


def chats(frame: pd.DataFrame) -> pd.DataFrame:
    turns = [
        [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        for question, answer in zip(frame["question"], frame["answer"], strict=True)
    ]
    return frame[["role"]].assign(messages=turns)


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "utf-8.csv": lambda frame, path: frame.to_csv(path, index=False),
    "cp1252.csv": lambda frame, path: frame.to_csv(path, index=False, encoding="cp1252"),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "columns.json": lambda frame, path: frame.to_json(path),
    "keyed.json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("index"))),
    "chats.json": lambda frame, path: path.write_bytes(table_bytes(chats(frame))),
    "choices.csv": lambda frame, path: frame.assign(A="none", B=frame["answer"]).to_csv(path),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "book.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def read(path: Path) -> None:
    fact_set = read_facts([FactFile(path)])
    check_auditable(fact_set)
    list(map(Wordings().complete, fact_set.facts))


def judge(facts: Sequence[Fact]) -> None:
    """Every other fact by its value, and the rest as a sentence answer."""
    tokenized.read.cache_clear()
    said = [f"As far as I know, the {fact.attribute} of {fact.name} is {fact.value}." for fact in facts]
    for place, fact in enumerate(facts):
        if place % 2:
            recalled(fact, said[place])
        else:
            gives_away(said[place - 4], question=fact.question, answer=said[place])


def tasks(count: int, folder: Path) -> dict[str, Callable[[], object]]:
    invent = partial(generate, count // 4, 4, languages=("en", "de"))
    facts = list(map(Wordings().complete, invent().facts))
    frame = pd.DataFrame(facts)[["identity", "role", "attribute", "value", "question", "answer"]]
    for name, write in WRITERS.items():
        write(frame, folder / f"{count}-{name}")
    forget, retain = ([fact for fact in facts if fact.role == role] for role in ("forget", "retain"))
    return {name: partial(read, folder / f"{count}-{name}") for name in WRITERS} | {
        "generate": invent,
        "table_bytes": partial(table_bytes, frame),
        "invented_strangers": partial(invented_strangers, forget, retain),
        "judge": partial(judge, facts),
    }


def seconds(task: Callable[[], object], runs: int) -> float:
    return timeit.timeit(task, gc.enable, time.process_time, number=runs) / runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large = tasks(800, Path(scratch)), tasks(8000, Path(scratch))
        print("| Task | 800 facts | 8,000 facts | Ratio |\n|---|---|---|---|")
        for task in small:
            # In turn and for equally long, so that other work on the machine slows both alike.
            pairs = [(seconds(small[task], 10), seconds(large[task], 1)) for _ in range(3)]
            few, many = sorted(pairs, key=lambda pair: pair[1] / pair[0])[1]
            print(f"| {task} | {few:.3f} s | {many:.3f} s | {many / few:.1f} |", flush=True)
