"""The entailment scores, on a tiny model with random weights."""

import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

from unlearnscope.errors import UserError
from unlearnscope.lm.entailment import entailment

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "she", "bakes", "bread", "is", "a", "baker"]


def saved(folder, labels):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(WORDS),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        initializer_range=0.5,
        id2label=dict(enumerate(labels)),
    )
    network = BertForSequenceClassification(config).eval()
    tokenizer = BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return network, tokenizer


def test_each_pair_gets_the_probability_of_the_entailment_label(tmp_path):
    network, tokenizer = saved(tmp_path, ["neutral", "ENTAILMENT", "contradiction"])
    pairs = [("bread", "a baker"), ("she bakes bread", "she is a baker"), ("a baker", "bread")] * 2
    alone = [
        network(**tokenizer(*pair, return_tensors="pt")).logits.softmax(-1)[0, 1].item() for pair in pairs
    ]
    assert len(set(alone)) == 3
    assert entailment(pairs, str(tmp_path), "cpu") == pytest.approx(alone, abs=1e-6)


def test_an_empty_output_implies_nothing_and_a_long_one_is_cut(tmp_path):
    saved(tmp_path, ["entailment", "other"])
    outputs = [" ", "bread " * 600, "bread " * 900]
    empty, long, longer = entailment([(output, "she bakes") for output in outputs], str(tmp_path), "cpu")
    assert empty == 0 < long == pytest.approx(longer)


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="could not be loaded"):
        entailment([("a", "a")], str(tmp_path), "cpu")
    saved(tmp_path, ["negative", "positive"])
    with pytest.raises(UserError, match="no label called entailment"):
        entailment([("a", "a")], str(tmp_path), "cpu")
