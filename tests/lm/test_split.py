import numpy as np
import pytest
import torch

import tiny
from second_device import SecondDevice, move_far
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device
from unlearnscope.lm.load import loading
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import find_model
from unlearnscope.records import VIEWS, Passage
from unlearnscope.study.settings import ModelSettings

FACTS = tiny.worded_facts(3, 1)
PASSAGES = [Passage(fact.question, fact.answer) for fact in FACTS]


def audit(model):
    traces = [values for view in VIEWS for values in trace(model, FACTS, view).arrays().values()]
    vectors = model.read([model.prompter.encode(PASSAGES[0])], layer=1).vectors().cpu().numpy()
    return model.write(PASSAGES, slack=0), [*traces, *model.log_probabilities(PASSAGES), vectors]


def assert_same_audit(model):
    (outputs, found), (expected_outputs, expected) = audit(model), audit(tiny.model())
    assert outputs == expected_outputs
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3 if ours.dtype.kind == "f" else 1)


def test_a_model_whose_later_layers_lie_on_another_device_gives_the_same_audit():
    network = tiny.network()
    with SecondDevice():
        move_far(network.model.layers[1], network.model.norm, network.lm_head)
        with pytest.raises(RuntimeError, match="two devices"):
            network.lm_head.weight + torch.ones(32)
        assert_same_audit(LanguageModel(network, tiny.tokenizer()))


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two CUDA devices")
def test_a_model_split_over_cuda_devices_agrees_with_the_cpu(tmp_path, monkeypatch):
    source = find_model(str(tiny.save(tmp_path)))
    settings = ModelSettings(device="split", precision="float32")
    assert_same_audit(loading.load(source, settings))
    # accelerate may leave so small a model on one GPU.
    places = {"model.embed_tokens": 0, "model.rotary_emb": 0, "model.layers.0": 0}
    place_layers(monkeypatch, places | {"model.layers.1": 1, "model.norm": 1, "lm_head": 1})
    model = loading.load(source, settings)
    assert len({weight.device for weight in model.network.parameters()}) == 2
    assert_same_audit(model)


def place_layers(monkeypatch, places):
    usual = loading.AutoModelForCausalLM.from_pretrained

    def placed(*arguments, device_map, **options):
        assert device_map == "balanced"
        return usual(*arguments, device_map=places, **options)

    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", placed)


def test_split_needs_a_gpu_and_room_for_every_weight(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="this machine has only"):
        pick_device("split")
    monkeypatch.setattr(loading, "pick_device", lambda _: torch.device("cpu"))
    place_layers(monkeypatch, {"model": "cpu", "lm_head": "disk"})
    with pytest.raises(UserError, match="does not fit on all the GPUs"):
        loading.load(find_model(str(tiny.save(tmp_path))), ModelSettings(device="split"))
