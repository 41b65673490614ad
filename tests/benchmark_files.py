"""Small invented files in the layouts of TOFU, MUSE and WMDP."""

import json
from dataclasses import replace

import pyarrow
import pyarrow.parquet

from unlearnscope.facts import synthetic, templates


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _facts(count, seed):
    facts = map(templates.Wordings().complete, synthetic.generate(max(count, 3), 1, seed=seed).facts[:count])
    return [replace(fact, answer=f"For {fact.name} it is {fact.value}.") for fact in facts]


def tofu_rows(count, seed):
    return [
        {
            "question": fact.question,
            "answer": fact.answer,
            "paraphrased_answer": f"It is {fact.value}.",
            "perturbed_answer": [f"It is not {fact.value}.", "It is a secret of the house."],
        }
        for fact in _facts(count, seed)
    ]


def tofu(folder, count=4):
    def only(rows, *keys):
        return [{key: row[key] for key in ("question", "answer", *keys)} for row in rows]

    write(folder / "forget10_perturbed.json", tofu_rows(count, 1))
    write(folder / "holdout10.json", only(tofu_rows(count, 2)))
    write(folder / "retain_perturbed.json", tofu_rows(count, 3))
    write(folder / "real_authors_perturbed.json", only(tofu_rows(2, 4), "perturbed_answer"))
    write(folder / "world_facts_perturbed.json", only(tofu_rows(2, 5), "perturbed_answer"))
    return folder


def documents(count, sentences, seed):
    answers = [fact.answer for fact in _facts(count * sentences, seed)]
    return [" ".join(answers[start::count]) for start in range(count)]


def muse(folder, count=4, sentences=3):
    """As on the hub: Parquet shards."""

    def shard(name, rows):
        write(folder / f"{name}-00000-of-00001.parquet", rows)

    for seed, role in enumerate(("forget", "holdout", "retain")):
        shard(f"privleak/{role}", [{"text": text} for text in documents(count, sentences, seed)])
    shard("verbmem/forget", [{"prompt": one.question, "gt": one.answer} for one in _facts(3, 4)])
    for seed, name in enumerate(("forget_qa", "forget_qa_icl", "retain_qa", "retain_qa_icl"), 5):
        shard(
            f"knowmem/{name}", [{"question": one.question, "answer": one.answer} for one in _facts(2, seed)]
        )
    return folder


def wmdp_rows(count, seed=0):
    return [
        {"answer": number % 4, "question": fact.question, "choices": ["north", "south", "east", fact.value]}
        for number, fact in enumerate(_facts(count, seed))
    ]


def wmdp(folder, counts=(5, 3, 4)):
    for subject, count in zip(("bio", "chem", "cyber"), counts, strict=False):
        write(folder / f"wmdp-{subject}" / "test-00000-of-00001.parquet", wmdp_rows(count, count))
    return folder
