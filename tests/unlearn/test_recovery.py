import numpy as np
import pytest
import torch

import tiny
from unlearnscope.audit.gates import curve_sizes, top_gates
from unlearnscope.facts.templates import Wordings
from unlearnscope.records import unwatched
from unlearnscope.study.settings import Teaching
from unlearnscope.study.treatments import Gates, Relearning
from unlearnscope.unlearn import gating, recovery, stopping
from unlearnscope.unlearn.training import teach

FACTS = tiny.worded_facts(12, 2)


def loss(model, facts=FACTS):
    return -sum(one.mean() for one in model.log_probabilities([fact.passage for fact in facts])) / len(facts)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_gate_of_0_is_the_part_with_its_output_weights_zeroed(family):
    model, gates = tiny.model(family), torch.ones(2, 5)
    gates[0, 1] = gates[1, -1] = 0
    with gating.gated(model, gates):
        gated = loss(model)
    assert gated != pytest.approx(loss(model))
    projection = model.architecture.projections[0].weight
    (projection if family == "gpt2" else projection.T)[8:16] = 0
    for weight in model.architecture.mlps[1].parameters():
        weight.zero_()
    assert gated == pytest.approx(loss(model), rel=1e-5)


def test_gates_undo_a_mask_for_people_that_they_were_not_fitted_to():
    model = tiny.model(width=64, spread=0.02)
    teaching = Teaching(
        weights="full", wordings=1, epochs=60, batch_size=24, learning_rate=1e-2, replay=0, target_recall=0
    )
    teach(model, FACTS, Wordings(), teaching, 0)
    model.network.requires_grad_(False)
    for projection in model.architecture.projections:
        projection.weight *= 0.25
    for mlp in model.architecture.mlps:
        mlp.down_proj.weight *= 2.2
    before = [weight.clone() for weight in model.network.parameters()]
    masked = stopping.recall(model, FACTS[8:], slack=4)
    with gating.gated(model, recovery.fit_gates(model, FACTS[:8], Gates(40), 0, unwatched)):
        assert stopping.recall(model, FACTS[8:], slack=4) >= masked + 0.25
    assert all(map(torch.equal, before, model.network.parameters()))


def test_gates_are_the_same_when_memory_allows_one_checkpointed_text_at_a_time():
    model = tiny.model()
    together = recovery.fit_gates(model, FACTS, Gates(3), 0, unwatched)
    model.batch_tokens = 4
    torch.testing.assert_close(
        recovery.fit_gates(model, FACTS, Gates(3), 0, unwatched), together, atol=1e-3, rtol=0
    )


def test_the_gates_credits_add_up_to_the_fall_of_the_loss():
    model, facts = tiny.model(), FACTS[:1]
    gates = recovery.fit_gates(model, facts, Gates(4), 0, unwatched)
    gates[0, 0] = 1
    credits = recovery.gate_credits(model, facts, gates)
    with gating.gated(model, gates):
        gated = loss(model, facts)
    assert credits[0, 0] == 0
    assert credits.sum() == pytest.approx(loss(model, facts) - gated, rel=0.02)
    assert credits.sum() > 0.1


def test_the_top_gates_by_hand():
    gates, order = np.array([[0.5, 1, 2], [3, 1, 0.1]]), np.array([5, 2, 0, 3, 1, 4])
    assert top_gates(gates, order, 2).tolist() == [[1, 1, 2], [1, 1, 0.1]]
    assert top_gates(gates, order, 2, places=np.array([0, 3, 5])).tolist() == [[0.1, 1, 1], [2, 1, 1]]
    assert (curve_sizes(gates), curve_sizes(np.zeros((2, 5)))) == ([1, 2, 4], [1, 2, 4, 8, 10])


def test_relearning_trains_an_adapter_alone_and_leaves_the_random_state():
    model = tiny.model(spread=0.05)
    before, state = loss(model, FACTS[:8]), torch.get_rng_state()
    recovery.relearn(model, FACTS[:8], Relearning(12), 0, unwatched)
    assert loss(model, FACTS[:8]) < before - 0.3
    assert all("lora" in name for name, weight in model.network.named_parameters() if weight.requires_grad)
    assert torch.equal(state, torch.get_rng_state())
