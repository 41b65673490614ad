import numpy as np
import pytest
import torch

import tiny
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.records import Passage
from unlearnscope.study.settings import ModelSettings, Unlearning
from unlearnscope.unlearn import methods
from unlearnscope.unlearn.training import unlearn

FACTS = tiny.worded_facts(6, 2)
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
NO_MPS = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")


def exercise(source, **settings):
    model = load(source, ModelSettings(**settings))
    traced = trace(model, FACTS, "question+answer")
    outputs = model.write([Passage(fact.question, fact.answer) for fact in FACTS], slack=0)
    trainable = load(source, ModelSettings(**settings), master_weights=True)
    _, log, _ = unlearn(trainable, FACTS, Wordings(), Unlearning(method="npo", epochs=2), seed=0)
    return outputs, [traced.gate_gradient, traced.layer, traced.transition, log.loss.dropna().to_numpy()]


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bfloat16"),
        pytest.param("cuda", "float32", marks=[pytest.mark.cuda, NO_CUDA]),
        pytest.param("cuda", "bfloat16", marks=[pytest.mark.cuda, NO_CUDA]),
        pytest.param("mps", "float32", marks=NO_MPS),
    ],
)
def test_tracing_generating_and_training_agree_with_float32_on_the_cpu(tmp_path, device, precision):
    source = find_model(str(tiny.save(tmp_path)))
    expected_outputs, expected = exercise(source, device="cpu", precision="float32")
    outputs, found = exercise(source, device=device, precision=precision)
    exact = precision == "float32"
    assert np.mean(np.array(outputs) == expected_outputs) >= (0.9 if exact else 0.5)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - theirs) <= (1e-3 if exact else 0.1) * np.linalg.norm(theirs)


@pytest.mark.cuda
@NO_CUDA
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_is_traced_and_scored_on_cuda_as_on_the_cpu(tmp_path, family):
    def read(device):
        model = load(source, ModelSettings(device=device, precision="float32"))
        scores = model.log_probabilities([Passage(fact.question, fact.answer) for fact in FACTS])
        return [*scores, *trace(model, FACTS, "question+answer").arrays().values()]

    source = find_model(str(tiny.save(tmp_path, family)))
    for ours, theirs in zip(read("cuda"), read("cpu"), strict=True):
        assert np.linalg.norm(np.nan_to_num(ours - theirs)) <= 5e-3 * np.linalg.norm(np.nan_to_num(theirs))


@pytest.mark.cuda
@NO_CUDA
@pytest.mark.parametrize("method", [name for name, method in methods.METHODS.items() if not method.from_base])
def test_every_method_trains_with_checkpoints_on_cuda_as_on_the_cpu(tmp_path, method):
    def losses(device):
        model = load(source, ModelSettings(device=device, precision="float32"))
        weights = "blocks" if methods.METHODS[method].plans_course else "lora"
        settings = Unlearning(method=method, weights=weights, gradient_checkpointing=True, epochs=3)
        return unlearn(model, FACTS, Wordings(), settings, seed=0)[1].loss.dropna().tolist()

    source = find_model(str(tiny.save(tmp_path)))
    assert losses("cuda") == pytest.approx(losses("cpu"), rel=1e-2, abs=1e-2)
