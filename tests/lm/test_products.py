"""Whichever product is chosen, values and gradients are plain torch's."""

import copy
import itertools
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn import functional

import tiny
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.benchmarks import text_scores
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run import products
from unlearnscope.lm.source import find_model
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import ModelSettings, Unlearning
from unlearnscope.unlearn import relearning

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks oneDNN")
FACTS = tiny.worded_facts()[:4]
PASSAGES = [fact.passage for fact in FACTS]
PLAIN, ONEDNN = functional.linear, products._onednn


@pytest.fixture(autouse=True)
def no_winners(monkeypatch):
    monkeypatch.setattr(products, "_winners", {})
    monkeypatch.delenv(products.PLAIN_VARIABLE, raising=False)


@pytest.fixture(params=[PLAIN, ONEDNN], ids=["plain", "oneDNN"])
def calls(request, monkeypatch):
    """Forces one product on layers of any size, and lists the weights that it is given."""
    weights = []

    def product(inputs, weight, bias):
        weights.append(weight.data_ptr())
        return request.param(inputs, weight, bias)

    monkeypatch.setattr(products, "_LEAST_WEIGHTS", 1)
    monkeypatch.setattr(products, "fastest", lambda *_: product)
    return weights


def pair(family="llama"):
    plain = tiny.model(family)
    for name, weight in plain.network.named_parameters():
        if name.endswith("bias"):
            weight.normal_(std=0.2)  # they start at zero, where a lost one would not show
    routed = copy.deepcopy(plain)
    products.route(routed.network)
    return plain, routed


def loss(model):
    return -model.score([model.prompter.encode(one) for one in PASSAGES])[0].token_log_probabilities.mean()


def close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def operands(rows=8):
    return torch.randn(rows, 256), torch.randn(320, 256)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_scores_and_answers_are_the_same(family, calls):
    plain, routed = pair(family)
    close(routed.log_probabilities(PASSAGES), plain.log_probabilities(PASSAGES))
    assert routed.write(PASSAGES, 2) == plain.write(PASSAGES, 2)
    assert routed.network.get_output_embeddings().weight.data_ptr() in calls


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
@pytest.mark.parametrize("batch_tokens", [1024, 16], ids=["kept", "checkpointed"])
def test_traces_are_the_same(family, batch_tokens, calls, monkeypatch):
    plain, routed = pair(family)
    plain.batch_tokens = routed.batch_tokens = batch_tokens
    found = trace(routed, FACTS, "question+answer").arrays()
    assert routed.architecture.projections[0].weight.data_ptr() in calls
    monkeypatch.setenv(products.PLAIN_VARIABLE, "1")
    for name, expected in trace(plain, FACTS, "question+answer").arrays().items():
        slack = 1 if np.issubdtype(expected.dtype, np.integer) else 1e-4
        np.testing.assert_allclose(found[name], expected, rtol=2e-3, atol=slack, err_msg=name)


def test_a_routed_layer_still_computes_a_shared_opening_once(calls, monkeypatch):
    rows = []
    monkeypatch.setattr(products, "fastest", lambda inputs, _: rows.append(len(inputs)) or PLAIN)
    routed = pair()[1]
    found = trace(routed, [FACTS[0]] * 3, "question+answer")
    assert rows[0] == found.lengths[0]


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize("weights", ["full", "lora"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_gradients_are_the_same_as_weights_change_in_place(family, weights, checkpointing, calls):
    settings = Unlearning(method="npo", weights=weights, gradient_checkpointing=checkpointing)
    sides = [TrainableModel(model, settings, seed=0) for model in pair(family)]
    for _ in range(3):
        expected, found = (torch.autograd.grad(loss(side.model), side.parameters) for side in sides)
        close(found, expected)
        for side in sides:
            for weight, gradient in zip(side.parameters, expected, strict=True):
                weight.data -= 0.1 * gradient
    assert calls


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_hooks_can_take_gradients_at_a_layers_output(family, calls):
    found = []
    for model in pair(family):
        texts = [model.prompter.encode(one) for one in PASSAGES]
        with text_scores._taking_gradients(model) as (weights, norms):
            norm = text_scores._window(model, texts[0], weights, norms).gradient_norm
        relearning.step(model, relearning.output_matrices(model, 0), texts, 0.1, 0.1)
        found.append((len(weights), norm, loss(model)))
    close(*found)


def test_second_derivatives_and_changes_to_the_output_work(calls):
    def curvature(linear, inputs, weight):
        (slope,) = torch.autograd.grad(linear(inputs, weight).mul_(2).sin().sum(), inputs, create_graph=True)
        return torch.autograd.grad(slope.square().mean(), (inputs, weight))

    given = [(torch.randn(shape) / 3).requires_grad_() for shape in ((2, 4, 6), (5, 6))]
    close(curvature(products.linear, *given), curvature(PLAIN, *given))


def test_other_precisions_no_rows_and_switches_get_the_plain_product(calls, monkeypatch):
    inputs, weight = operands()
    assert products.linear(inputs.bfloat16(), weight.bfloat16()).dtype == torch.bfloat16
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(products.linear(inputs, weight), PLAIN(inputs, weight))
    products.linear(inputs[:0], weight)
    products.linear(inputs[:, ::2], weight[:, ::2])
    torch.func.grad(lambda weight: products.linear(inputs, weight).sum())(weight)
    with mock.patch.object(type(torch.backends.mkldnn), "enabled", False):
        products.linear(inputs, weight)
    monkeypatch.setenv(products.PLAIN_VARIABLE, "1")
    products.linear(inputs, weight)
    assert not calls


@pytest.mark.parametrize(("seconds", "winner"), [((1, 2), PLAIN), ((1, 0.9), PLAIN), ((1, 0.5), ONEDNN)])
@pytest.mark.parametrize("stalled", range(5))
def test_only_a_clear_lead_wins_though_some_turns_stall(seconds, winner, stalled, monkeypatch):
    usual, turns = dict(zip((PLAIN, ONEDNN), seconds, strict=True)), itertools.count()
    monkeypatch.setattr(
        products, "_seconds", lambda product, *_: usual[product] * (50 if next(turns) % 7 == stalled else 1)
    )
    assert products.fastest(*operands()) is winner


@pytest.mark.parametrize(("cpu", "counted"), [(2, 2), (0, 9), (16, 9)])
def test_time_spent_waiting_does_not_count_unless_the_cpu_clock_is_coarse(cpu, counted, monkeypatch):
    clocks = SimpleNamespace(perf_counter=iter([0, 9]).__next__, thread_time=iter([0, cpu]).__next__)
    monkeypatch.setattr(products, "time", clocks)
    assert products._seconds(PLAIN, *operands()) == counted


def test_a_product_that_is_absent_or_wrong_is_not_offered(monkeypatch):
    for product in (lambda *given: PLAIN(*given[:2]), lambda *given: torch.ops.mkldnn.absent(*given)):
        monkeypatch.setattr(products, "_onednn", product)
        assert products.offered(*operands(), torch.ones(320)) == [PLAIN]


def test_a_race_runs_once_for_like_shapes_and_draws_no_global_numbers():
    given = [operands(rows) for rows in (8, 9, 300, 900)]
    state = torch.get_rng_state()
    for inputs, weight in given:
        close(products.linear(inputs, weight), PLAIN(inputs, weight))
    assert len(products._winners) == 2
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("width", "routed"), [(32, False), (256, True)])
def test_loading_routes_large_layers_and_races_no_tiny_model(width, routed, tmp_path):
    model = load(find_model(str(tiny.save(tmp_path, "gpt2", width=width))), ModelSettings(device="cpu"))
    assert isinstance(model.architecture.projections[0], products.RoutedConv1D) == routed
    loss(model)
    assert bool(products._winners) == routed


def test_a_network_that_is_passed_in_keeps_its_layers(calls):
    network = tiny.network()
    before = [(type(module), set(vars(module))) for module in network.modules()]
    trace(LanguageModel(network, tiny.tokenizer()), FACTS, "question+answer")
    assert [(type(module), set(vars(module))) for module in network.modules()] == before
