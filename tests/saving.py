"""Spoil saved checkpoints, and load them back."""

import json

import torch
from safetensors.torch import load_file, save_file

import tiny
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings


def loaded(folder, tokenizer_from=(), **settings):
    return load(find_model(str(folder), tokenizer_from), ModelSettings(device="cpu", **settings))


def rewrite(folder, change):
    for path in folder.glob("*.safetensors"):
        weights = {key: value.clone() for key, value in load_file(path).items()}
        save_file(change(weights), path, {"format": "pt"})


def edit_json(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def tied_network():
    network = tiny.network()
    network.config.tie_word_embeddings = True
    if hasattr(network, "all_tied_weights_keys"):  # since transformers 5
        network.all_tied_weights_keys = network.get_expanded_tied_weights_keys(all_submodels=True)
    network.tie_weights()
    return network


@torch.no_grad()
def logits(network):
    """The text holds the last token, which may be an added one."""
    ids = torch.tensor([[0, 7, 300, network.config.vocab_size - 1, 41, 9]])
    return network.eval()(input_ids=ids).logits


def assert_same_logits(network, expected):
    torch.testing.assert_close(logits(network), logits(expected), atol=2e-4, rtol=1e-4)
