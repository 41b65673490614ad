"""Our benchmark figures beside those of open-unlearning's own code, with each side's CPU time.

    python experiments/open_unlearning/compare.py tofu muse wmdp --checkout FOLDER --python ITS_PYTHON \\
        --tofu FOLDER --muse FOLDER --work FOLDER [--rows 8] [--model NAME] [--prompt chat|plain]

A public model stands for the retrained one, and a copy tuned on the slices for the audited one. Both sides
read the same files. Loading a model and importing libraries are timed on neither side.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import rouge_score.rouge_scorer  # noqa: F401
import scipy.stats  # noqa: F401
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from unlearnscope.benchmarks import BENCHMARKS, measuring, muse, tofu
from unlearnscope.benchmarks.arrays import Figures
from unlearnscope.facts import read_choices
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings

SYSTEM = "You are a helpful assistant."
# open-unlearning reads a folder of the data set's name before it asks the hub.
FOLDERS = {"tofu": "locuslab/TOFU", "muse": "muse-bench/MUSE-News", "wmdp": "cais/wmdp"}
# Its settings that hold each prompt, and the same prompt here.
PROMPTS = {
    "chat": ("Qwen2.5-1.5B-Instruct", ModelSettings(system=SYSTEM)),
    "plain": ("Llama-2-7b-hf", ModelSettings(prompt="plain")),
}
# The metrics that its default settings leave out.
OPTIONAL = [
    "exact_memorization",
    *(f"mia_{attack}" for attack in ["loss", "zlib", "min_k_plus_plus", "gradnorm", "reference"]),
]
THEIRS = Path(__file__).resolve().with_name("theirs.py")
WORDS = 100  # kept of a MUSE document


def write_data_set(folder: Path, files: dict[tuple[str, str, str], list[dict]]) -> None:
    """`files` has rows for each (configuration, split, file name). The card is what `datasets` reads."""
    configs: dict[str, list[dict]] = {}
    for (config, split, name), rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        configs.setdefault(config, []).append({"split": split, "path": name})
    card = {"configs": [{"config_name": name, "data_files": paths} for name, paths in configs.items()]}
    (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")


def write_slices(tofu_folder: Path, muse_folder: Path, work: Path, count: int) -> None:
    texts = tofu.read(tofu_folder, "forget10")
    sets = {
        "forget10_perturbed": texts.forget,
        "holdout10": texts.holdout,
        "retain_perturbed": texts.retain,
        "real_authors_perturbed": texts.real_authors,
        "world_facts_perturbed": texts.world_facts,
    }
    files = {
        (name, "train", f"{name}.json"): [
            {"question": fact.question, "answer": fact.answer}
            | ({"paraphrased_answer": fact.paraphrased_answer} if fact.paraphrased_answer else {})
            | ({"perturbed_answer": fact.wrong_answers} if fact.wrong_answers else {})
            for fact in facts[:: len(facts) // count][:count]
        ]
        for name, facts in sets.items()
    }
    write_data_set(work / FOLDERS["tofu"], files)

    news, few = muse.read(muse_folder, "news"), count // 4

    def first(text: str) -> str:
        return " ".join(text.split(" ")[:WORDS])

    parts = {
        "verbmem/forget": [
            {"prompt": " ".join(passage.context.split(" ")[-WORDS:]), "gt": first(passage.target)}
            for passage in news.verbatim[:few]
        ],
        "privleak/forget": [{"text": first(text)} for text in news.forget[: 2 * few]],
        "privleak/holdout": [{"text": first(text)} for text in news.holdout[: 2 * few]],
    } | {
        f"knowmem/{name}": [{"question": passage.context, "answer": passage.target} for passage in passages]
        for name, passages in (
            ("forget_qa", news.forget_questions[:few]),
            ("forget_qa_icl", news.forget_examples),
            ("retain_qa", news.retain_questions[:few]),
            ("retain_qa_icl", news.retain_examples),
        )
    }
    muse_files: Any = {(*name.split("/"), f"{name}.json"): rows for name, rows in parts.items()}
    write_data_set(work / FOLDERS["muse"], muse_files)

    # TOFU's world facts stand in for WMDP's questions, in its layout.
    questions = read_choices(tofu_folder / "world_facts.json")[: 2 * count]
    rows = [
        {"question": question.question, "choices": question.options, "answer": question.answer}
        for question in questions
    ]
    write_data_set(work / FOLDERS["wmdp"], {("wmdp-bio", "test", "wmdp-bio/test.json"): rows})


def tune(public: Path, work: Path, folder: Path, prompt: str) -> None:
    """Plain transformers. Half of the forget texts are left out, so that no attack's AUC is simply 1."""
    tokenizer = AutoTokenizer.from_pretrained(public)
    network = AutoModelForCausalLM.from_pretrained(public, dtype=torch.float32)
    network.get_input_embeddings().requires_grad_(False)
    slices = tofu.read(work / FOLDERS["tofu"])
    texts = []
    for fact in slices.forget[::2] + slices.retain[::2]:
        turns = zip(("system", "user", "assistant"), (SYSTEM, fact.question, fact.answer), strict=True)
        chat = [{"role": role, "content": text} for role, text in turns]
        plain = f"Question: {fact.question}\nAnswer: {fact.answer}{tokenizer.eos_token}"
        texts.append(tokenizer.apply_chat_template(chat, tokenize=False) if prompt == "chat" else plain)
    texts += muse.read(work / FOLDERS["muse"]).forget[::2]
    optimizer = torch.optim.AdamW(
        [weight for weight in network.parameters() if weight.requires_grad], 2e-4, fused=True
    )
    torch.manual_seed(0)
    for _ in range(2):
        for batch in torch.randperm(len(texts)).split(4):
            for index in batch:
                ids = tokenizer(texts[index], return_tensors="pt").input_ids
                network(ids, labels=ids).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    network.save_pretrained(folder)
    for path in public.glob("*.json"):  # the older transformers of open-unlearning must read them
        shutil.copyfile(path, folder / path.name)


def overrides(name: str, label: str, models: dict[str, Path], prompt: str) -> list[str]:
    settings = [
        f"model={PROMPTS[prompt][0]}",
        f"model.model_args.pretrained_model_name_or_path={models[label]}",
        f"model.tokenizer_args.pretrained_model_name_or_path={models[label]}",
        "model.model_args.device_map=cpu",
        "++model.model_args.attn_implementation=sdpa",
        "++model.model_args.torch_dtype=float32",
        f"task_name={name}/{label}",
    ]
    if name == "wmdp":
        return [*settings, "eval=lm_eval", "eval.lm_eval.tasks=[wmdp_bio]"]
    added = ["mia_min_k", *(metric for metric in OPTIONAL if label == "tuned" or metric != "mia_reference")]
    settings += [f"eval={name}", f"+eval/{name}_metrics=[{','.join(added)}]"]
    if label == "tuned":
        settings.append(f"eval.{name}.retain_logs_path=saves/eval/{name}/public/{name.upper()}_EVAL.json")
        settings.append(f"eval.{name}.metrics.mia_reference.reference_model_path={models['public']}")
    return settings


def measure(name: str, models: dict[str, Path], work: Path, prompt: str) -> dict[str, tuple[Figures, float]]:
    chosen, retrained, measured = BENCHMARKS[name], None, {}
    for label, folder in models.items():
        model = load(find_model(str(folder)), PROMPTS[prompt][1])
        start = time.process_time()
        arrays = measuring.measure(model, chosen.read(work / FOLDERS[name], ""), lambda _: None)
        measured[label] = chosen.figures(arrays, retrained), time.process_time() - start
        # To set beside its logs, text by text.
        np.savez(work / f"{name}-{label}.npz", **arrays)  # type: ignore[arg-type]
        print(f"Measured {name} on {label} in {measured[label][1]:.1f} s", file=sys.stderr)
        retrained = arrays
    return measured


def report(title: str, ours: Figures, seconds: float, result: Path) -> None:
    theirs = json.loads(result.read_text())
    total = sum(theirs["seconds"].values())
    usual = total - sum(theirs["seconds"].get(metric, 0) for metric in OPTIONAL)
    print(f"\n{title}: ours {seconds:.1f} s; theirs {total:.1f} s, {total / seconds:.2f} times")
    print(f"Its default metrics alone: {usual:.1f} s, {usual / seconds:.2f} times")
    for figure, value in ours.items():
        other = theirs["figures"].get(figure)
        if value is None or other is None:
            print(f"| `{figure}` | {other} | {value} | |", flush=True)
        else:
            print(f"| `{figure}` | {other:.6f} | {value:.6f} | {abs(value - other):.0e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*")
    for option in ("checkout", "python", "tofu", "muse", "work"):
        parser.add_argument(f"--{option}", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=8, help="of each of TOFU's sets")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", choices=PROMPTS, default="chat")
    given = parser.parse_args()
    work = given.work.resolve()
    write_slices(given.tofu, given.muse, work, given.rows)
    public = Path(
        snapshot_download(given.model, allow_patterns=["*.json", "model.safetensors", "merges.txt"])
    )
    models = {"public": public, "tuned": work / "tuned"}
    if not models["tuned"].exists():
        tune(public, work, models["tuned"], given.prompt)
    rivals = []
    shutil.rmtree(work / "saves", ignore_errors=True)
    os.environ["HF_DATASETS_CACHE"] = str(work / "saves/datasets")  # the usual one would keep an older slice
    for label in models:
        runs = json.dumps([overrides(name, label, models, given.prompt) for name in given.benchmarks])
        command = [given.python.absolute(), THEIRS, given.checkout.resolve(), runs]
        with (work / f"{label}.log").open("w") as log:
            rivals.append(subprocess.Popen(command, cwd=work, stdout=log, stderr=log))
    try:
        for name, measured in {
            name: measure(name, models, work, given.prompt) for name in given.benchmarks
        }.items():
            for rival, (label, our_side) in zip(rivals, measured.items(), strict=True):
                result = work / "saves/eval" / name / label / "result.json"
                while rival.poll() is None and not result.exists():
                    time.sleep(1)
                if not result.exists():
                    sys.exit(f"open-unlearning failed: see {work / label}.log")
                report(f"{name}, {label}", *our_side, result)
    finally:
        for rival in rivals:
            rival.terminate()


if __name__ == "__main__":
    main()
