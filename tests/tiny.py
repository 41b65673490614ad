"""Tiny random models of real architectures, with a tokenizer made on the spot. Nothing is downloaded."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from unlearnscope.facts import synthetic, templates
from unlearnscope.lm.model import LanguageModel

CHAT_TEMPLATE = (
    "{{ bos_token }}Today is {{ strftime_now('%d %b %Y') }}.\n"
    "{% for message in messages %}<turn>{{ message.role }}\n{{ message.content }}</turn>\n{% endfor %}"
)
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
FAMILIES = {
    "llama": _GROUPED,
    "mistral": {**_GROUPED, "sliding_window": 12},
    "qwen2": {"num_key_value_heads": 2},
    "qwen3": _GROUPED,
    "gemma": _GROUPED,
    "gemma2": {
        **_GROUPED,
        "sliding_window": 12,
        "final_logit_softcapping": 2.0,
        "attn_logit_softcapping": 1.0,
    },
    "gemma3_text": _GROUPED,
    "phi": {},
    "phi3": {"num_key_value_heads": 2},
    "gpt2": {},
    "gpt_neox": {},
}


def worded_facts(identities=15, facts_per_identity=2, **settings):
    wordings = templates.Wordings()
    return [
        wordings.complete(fact)
        for fact in synthetic.generate(identities, facts_per_identity, **settings).facts
    ]


@cache
def _vocabulary():
    texts = [f"Question: {fact.question}\nAnswer: {fact.answer}" for fact in worded_facts(120, 3, seed=99)]
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    learner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<s>", "</s>", "<turn>", "</turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    learner.train_from_iterator([*texts, *templates.refusals("en") * 9], trainer)
    learner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return learner.to_str()


def tokenizer(chat=False):
    """It adds a start token, and pads with its end token."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=CHAT_TEMPLATE if chat else None,
    )


def network(family="llama", width=32, spread=0.2, seed=0, layers=2):
    """Its weights have a wide `spread`, so that attention is far from uniform and mistakes show."""
    config = AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer()),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        max_position_embeddings=256,
        initializer_range=spread,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=None,
        **FAMILIES[family],
    )
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(
        config, attn_implementation="eager" if family == "gemma2" else None
    )


def model(family="llama", chat=False, **shape):
    return LanguageModel(network(family, **shape), tokenizer(chat))


def save(folder, family="llama", chat=False, **shape):
    network(family, **shape).save_pretrained(folder)
    tokenizer(chat).save_pretrained(folder)
    return folder


def study_text(base, extra=""):
    """A study that a tiny model learns in seconds."""
    return f"""
name = "tiny"
seed = 1
[model]
base = "{base}"
[facts.generate]
identities = 45
facts_per_identity = 2
[teach]
weights = "full"
wordings = 1
epochs = 40
extra_epochs = 0
batch_size = 30
learning_rate = 1e-2
[[unlearn]]
method = "gradient-difference"
wordings = 1
epochs = 8
learning_rate = 2e-3
settings = {{ alpha = 4 }}
early_stopping = false
[[unlearn]]
method = "preference"
wordings = 1
epochs = 15
learning_rate = 3e-3
settings = {{ alpha = 1 }}
early_stopping = false
[audit]
k = 2
permutations = 99
mlp = false
spare_tokens = 16  # a random model never stops by itself
{extra}
"""
