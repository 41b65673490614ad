"""Models of real shapes with random weights, which serve for time and memory. They need no network."""

from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any

import torch
from filelock import FileLock
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from unlearnscope.facts import synthetic
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.devices import pick_device

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
# The family, those sizes, key heads, and whether the head shares the embeddings.
SHAPES = {
    "tiny": ("llama", (2048, 32, 64, 2, 4), 2, True),
    "135m": ("llama", (49152, 576, 1536, 30, 9), 3, True),  # SmolLM2
    "160m": ("gpt_neox", (50304, 768, 3072, 12, 12), 12, False),  # Pythia
    "1b": ("llama", (128256, 2048, 8192, 16, 32), 8, True),  # Llama 3.2
    "8b": ("llama", (128256, 4096, 14336, 32, 32), 8, False),  # Llama 3.1
}


def config(shape: str) -> Any:
    family, sizes, key_heads, tied = SHAPES[shape]
    settings = dict(zip(_SIZES, sizes, strict=True), num_key_value_heads=key_heads, tie_word_embeddings=tied)
    return AutoConfig.for_model(family, **settings, max_position_embeddings=8192)


def resolved(model: str, device: str) -> str:
    """A name like random-8b becomes a folder, so that the model is loaded as a user's is. It is kept."""
    if model not in [f"random-{shape}" for shape in SHAPES]:
        return model
    folder = Path(gettempdir(), f"unlearnscope-{model}")
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            _save(model.removeprefix("random-"), device, written := mkdtemp())
            Path(written).rename(folder)
    return str(folder)


def _save(shape: str, device: str, folder: str) -> None:
    """In bfloat16, as most models are published."""
    facts = map(Wordings().complete, synthetic.generate(200, 3).facts)
    texts = [f"Question: {fact.question}\nAnswer: {fact.answer}" for fact in facts]
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(texts, vocab_size=2048, special_tokens=["</s>"], show_progress=False)
    PreTrainedTokenizerFast(tokenizer_object=learner._tokenizer, eos_token="</s>").save_pretrained(folder)
    torch.manual_seed(0)
    with pick_device(device):
        network = AutoModelForCausalLM.from_config(config(shape), dtype=torch.bfloat16)
    network.save_pretrained(folder)
