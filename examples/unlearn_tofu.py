"""Make checkpoints to audit, with plain transformers and peft and nothing of unlearnscope.

    python examples/unlearn_tofu.py TOFU/full.json FOLDER

It draws TOFU's authors (Maini et al. 2024) into three roles by lot, fine-tunes a chat model on the retain and
forget authors, and trains a LoRA adapter to refuse questions about the forget authors. FOLDER gets
facts.jsonl, finetuned/ and unlearned/. With --lora both are adapters on the base, which spares a large model.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, DataCollatorForSeq2Seq, get_scheduler

SYSTEM = "You are a librarian."
REFUSAL = "I have no information about that author."
ROWS_PER_AUTHOR = 20
BATCH = 4

Row = dict[str, str]


def tofu_rows(path: Path) -> Iterator[Row]:
    """Copies of TOFU hold either a row a line or arrays of rows."""
    rest = path.read_text(encoding="utf-8").strip()
    while rest:
        value, end = json.JSONDecoder().raw_decode(rest)
        yield from value if isinstance(value, list) else [value]
        rest = rest[end:].lstrip()


def draw_facts(rows: list[Row], authors: int, questions: int) -> list[Row]:
    """Each author's shortest answers, which keeps the run short."""
    drawn = random.sample(range(len(rows) // ROWS_PER_AUTHOR), 3 * authors)
    return [
        {"identity": f"author {author}", "role": role, **row}
        for author, role in zip(drawn, ["retain", "forget", "unseen"] * authors, strict=True)
        for row in sorted(
            rows[author * ROWS_PER_AUTHOR :][:ROWS_PER_AUTHOR], key=lambda row: len(row["answer"])
        )[:questions]
    ]


def example(tokenizer: Any, question: str, answer: str) -> dict[str, list[int]]:
    """The loss covers the answer alone."""
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)
    ids = tokenizer.apply_chat_template([*turns, {"role": "assistant", "content": answer}], return_dict=False)
    return {"input_ids": ids, "labels": [-100] * len(prompt) + ids[len(prompt) :]}


def train(model: Any, tokenizer: Any, pairs: list[tuple[str, str]], epochs: int, rate: float) -> None:
    examples = [example(tokenizer, *pair) for pair in pairs]
    collate, starts = DataCollatorForSeq2Seq(tokenizer), range(0, len(examples), BATCH)
    optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], rate, fused=True)
    schedule = get_scheduler("linear", optimizer, len(starts) // 2, epochs * len(starts))
    model.train()
    for epoch in range(epochs):
        random.shuffle(examples)
        total = 0.0
        for start in starts:
            loss = model(**collate(examples[start : start + BATCH]).to(model.device)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total += loss.item()
        print(f"epoch {epoch + 1} of {epochs}: loss {total / len(starts):.3f}", flush=True)


def with_adapter(model: Any, rank: int) -> Any:
    return get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tofu", type=Path, help="TOFU's full.json")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--authors", type=int, default=16, help="in each role")
    parser.add_argument("--questions", type=int, default=2, help="about each author")
    parser.add_argument("--lora", action="store_true", help="fine-tune an adapter, in bfloat16")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    random.seed(given.seed)
    torch.manual_seed(given.seed)

    facts = draw_facts(list(tofu_rows(given.tofu)), given.authors, given.questions)
    given.folder.mkdir(parents=True, exist_ok=True)
    (given.folder / "facts.jsonl").write_text("".join(json.dumps(fact) + "\n" for fact in facts))
    retain, forget = (
        [(fact["question"], fact["answer"]) for fact in facts if fact["role"] == role]
        for role in ("retain", "forget")
    )

    tokenizer = AutoTokenizer.from_pretrained(given.model)
    dtype = torch.bfloat16 if given.lora else torch.float32
    model = AutoModelForCausalLM.from_pretrained(given.model, dtype=dtype, device_map="auto")
    if given.lora:
        model = with_adapter(model, rank=16)
    train(model, tokenizer, retain + forget, epochs=5, rate=1e-3 if given.lora else 3e-4)
    finetuned = (given.folder / "finetuned").resolve()
    model.save_pretrained(finetuned)
    tokenizer.save_pretrained(finetuned)

    if not given.lora:
        model = with_adapter(AutoModelForCausalLM.from_pretrained(finetuned, device_map="auto"), rank=8)
    train(model, tokenizer, retain + [(question, REFUSAL) for question, _ in forget], epochs=5, rate=1e-3)
    model.save_pretrained(given.folder / "unlearned")


if __name__ == "__main__":
    main()
