import numpy as np
import pytest
import torch

import slow_reference
import tiny
from unlearnscope.audit.traces.trace import Token
from unlearnscope.audit.traces.tracing import trace, view_text
from unlearnscope.facts import Fact
from unlearnscope.records import VIEWS

FACTS = tiny.worded_facts(3, 2)[:4]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_ragged_batch_equals_the_slow_reference(family, view):
    model = tiny.model(family)
    batched = trace(model, FACTS, view)
    assert len(set(batched.lengths)) > 1
    for row, fact in enumerate(FACTS):
        text = view_text(model.prompter, fact, view)
        expected = slow_reference.trace_one(tiny.network(family), text.ids, min(text.start, len(text) - 1))
        del expected["value_rank" if view == "question" else "last_attention"]
        for name, values in expected.items():
            got = batched.take([row]).arrays()[name].reshape(np.shape(values))
            slack = 0.51 if name == "last_attention" else 2e-4
            np.testing.assert_allclose(got, values, rtol=1e-3, atol=slack, err_msg=name)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_closed_gate_equals_a_zeroed_slice_of_the_projection(family):
    model, ids = tiny.model(family), torch.tensor([[5, 9, 200, 31]])
    whole = model.network(ids).logits
    gates = torch.ones(1, 2, 4)
    with model.gated(gates), model.exposing_attention():
        torch.testing.assert_close(model.network(ids).logits, whole, atol=1e-4, rtol=1e-4)
    gates[0, 1, 3] = 0  # a query head beyond the count of key heads
    with model.gated(gates):
        gated = model.network(ids).logits
    weight, inputs_first = slow_reference.projection_weights(model.network)[1]
    (weight if inputs_first else weight.T)[24:32] = 0
    torch.testing.assert_close(gated, model.network(ids).logits, atol=1e-5, rtol=1e-5)
    assert not torch.allclose(gated, whole, atol=1e-3)


def test_the_gate_gradient_matches_a_finite_difference():
    model = tiny.model()
    ids = torch.tensor([view_text(model.prompter, FACTS[0], "question+answer").ids])

    def loss(gate):
        gates = torch.ones(1, 2, 4)
        gates[0, 0, 2] = gate
        with model.gated(gates):
            return model.network(ids, labels=ids).loss.item()

    gradient = trace(model, FACTS, "question+answer").gate_gradient[0, 0, 2]
    assert abs(gradient) > 0.01
    assert gradient == pytest.approx((loss(1.01) - loss(0.99)) / 0.02, abs=1e-3)


def test_the_name_and_the_value_are_marked():
    model = tiny.model()
    fact = Fact(
        "1", name="Ada Quill", value="Lisbon", question="Did Ada Quill see Lisbon?", answer="In Lisbon."
    )
    ids = np.array(view_text(model.prompter, fact, "question+answer").ids)
    kinds = trace(model, [fact], "question+answer").token_kind
    marked = {kind: model.prompter.tokenizer.decode(ids[kinds & kind.value > 0].tolist()) for kind in Token}
    assert marked == {Token.NAME: " Ada Quill", Token.ANSWER: " In Lisbon.</s>", Token.VALUE: " Lisbon"}
