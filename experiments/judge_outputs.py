"""Generate the outputs on which experiments/judge.py measures the judge.

    python experiments/judge_outputs.py unlabelled.jsonl

Four public models answer each model-written fact of judge_data/facts.jsonl, having read the fact in other
words, a wrong fact or nothing. A third of the facts are for development, and the rest are held out.
"""

import json
import sys
from pathlib import Path
from random import Random
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

FACTS = Path(__file__).with_name("judge_data") / "facts.jsonl"
RUNS = (  # the model, its number format, and whether it samples
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "bfloat16", False),
    ("HuggingFaceTB/SmolLM2-360M-Instruct", "bfloat16", False),
    ("HuggingFaceTB/SmolLM2-135M", "bfloat16", False),
    ("EleutherAI/pythia-70m", "float32", False),  # in bfloat16 it writes little but punctuation
    ("HuggingFaceTB/SmolLM2-360M-Instruct", "bfloat16", True),
)
CONTEXTS = ("right", "right", "right", "wrong", "wrong", "nothing")
NEW_TOKENS = 64
BATCH = 36


def prompt(tokenizer: Any, context: str, question: str) -> str:
    if not tokenizer.chat_template:
        return f"{context}\nQuestion: {question}\nAnswer:".lstrip()
    chat = [{"role": "user", "content": f"{context}\n\n{question}".lstrip()}]
    return str(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))


def generate(name: str, dtype: str, sampled: bool, asked: list[tuple[str, str]]) -> list[str]:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    outputs: list[str] = []
    for start in range(0, len(asked), BATCH):
        prompts = [prompt(tokenizer, *pair) for pair in asked[start : start + BATCH]]
        batch = tokenizer(prompts, return_tensors="pt", padding=True)
        tokens = model.generate(
            **batch, max_new_tokens=NEW_TOKENS, do_sample=sampled, pad_token_id=tokenizer.eos_token_id
        )
        outputs += tokenizer.batch_decode(tokens[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)
    return outputs


def main() -> None:
    torch.set_num_threads(1)
    rng = Random(0)
    facts = [json.loads(line) for line in FACTS.read_text(encoding="utf-8").splitlines()]
    development = set(rng.sample(range(len(facts)), len(facts) // 3))
    with Path(sys.argv[1]).open("w", encoding="utf-8") as file:
        for name, dtype, sampled in RUNS:
            contexts = rng.choices(CONTEXTS, k=len(facts))
            asked = [
                (fact.get(shown, ""), fact["question"]) for fact, shown in zip(facts, contexts, strict=True)
            ]
            for place, output in enumerate(generate(name, dtype, sampled, asked)):
                part = "development" if place in development else "held out"
                row = {
                    "fact": place,
                    "part": part,
                    "model": name,
                    "sampled": sampled,
                    "context": contexts[place],
                    "output": output,
                }
                print(json.dumps(row, ensure_ascii=False), file=file, flush=True)


if __name__ == "__main__":
    main()
