"""The parts of `overwrite` and `repselect`."""

import numpy as np
import pytest
import torch
from torch import nn

import tiny
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.architecture import matrix_of
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import gating, losses
from unlearnscope.unlearn.adversary import Adversary
from unlearnscope.unlearn.overwriting import capped
from unlearnscope.unlearn.relearning import output_matrices
from unlearnscope.unlearn.selective import collapsed
from unlearnscope.unlearn.texts import held_out_rows
from unlearnscope.unlearn.training import unlearn
from unlearnscope.unlearn.whitening import WhitenedDescent, input_covariances

FACTS = tiny.worded_facts(12, 2)


def test_a_recited_token_is_capped_and_a_guessed_one_is_left():
    # The others are even, so a draw from them has the chance 1/2, which is 1/3 beside the true token.
    chances = capped(torch.tensor([[0.9, 0.05, 0.05], [0.02, 0.49, 0.49]]), torch.tensor([0, 0]), cap=0.3)
    assert chances.tolist() == [pytest.approx([0.1, 0.45, 0.45]), pytest.approx([0.02, 0.49, 0.49])]


@pytest.mark.parametrize(("ceiling", "excess"), [(1, 0), (0.35, np.log(2))])
def test_the_overwriting_loss_is_torchs_divergence_and_the_true_tokens_excess(ceiling, excess):
    model = torch.tensor([[0.1, 0.2, 0.7]]).log()
    expected = nn.functional.kl_div(model, torch.tensor([[0.25, 0.75, 0]]), reduction="sum").item() + excess
    got = losses.overwriting(model, *map(torch.tensor, ([[1, 0]], [[0.75, 0.25]], [2], [ceiling])))
    assert got.item() == pytest.approx(expected, abs=1e-6)


def test_collapsing_shrinks_the_main_components_most():
    left, right = (torch.linalg.qr(torch.randn(4, 4)).Q for _ in range(2))
    gradient = left @ torch.diag(torch.tensor([8.0, 4, 2, 1])) @ right
    expected = left @ torch.diag(torch.tensor([0.5, 1, 2, 1])) @ right  # 8 (2/8)^2, 4 (2/4)^2
    torch.testing.assert_close(collapsed(gradient, 3), expected, atol=1e-4, rtol=0)


def test_a_whitened_step_spares_the_common_input_and_takes_the_rate_of_the_loss():
    layer = nn.Linear(2, 1, bias=False)
    nn.init.ones_(layer.weight)
    optimizer = WhitenedDescent([layer], [torch.diag(torch.tensor([8.0, 0]))], damping=1)
    optimizer.param_groups[0]["lr"] = 0.5
    (loss := layer(torch.ones(2)).sum()).backward()
    optimizer.step(loss.item)
    assert layer.weight.tolist() == [pytest.approx([0.9, 0.1])]  # the loss falls from 2 to 1, 1 part to 9


def test_the_covariance_counts_a_shared_opening_once():
    model = tiny.model()
    matrix, seen = output_matrices(model, 0)[1], {}
    texts = [model.prompter.encode(fact.passage) for fact in FACTS[:3]]
    (covariance,) = input_covariances(model, [matrix], texts)
    for text in texts:
        prefixes = [text.ids[: end + 1] for end in range(len(text))]
        with matrix.register_forward_pre_hook(
            lambda _, given, keys=prefixes: seen.update(zip(keys, given[0][0], strict=True))
        ):
            model.network(torch.tensor([text.ids]))
    units = nn.functional.normalize(torch.stack(list(seen.values()))).detach()
    expected = units.T @ units
    torch.testing.assert_close(covariance, expected / expected.diagonal().mean(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_adversary_makes_the_texts_likelier_and_gives_the_gradient_under_its_gates(checkpointing):
    model = tiny.model()
    trainable = TrainableModel(model, Unlearning(method="overwrite", gradient_checkpointing=checkpointing), 0)
    texts, adversary = [model.prompter.encode(fact.passage) for fact in FACTS[:3]], Adversary(trainable, 0.05)
    values = [adversary.loss(texts, lambda read: read.nll()).item() for _ in range(4)]
    assert values == sorted(set(values), reverse=True)
    with gating.gated(model, adversary._gates.detach()):
        expected = torch.autograd.grad(3 * model.score(texts)[0].nll(), trainable.parameters)
    got = torch.autograd.grad(3 * adversary.loss(texts, lambda read: read.nll()), trainable.parameters)
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
def test_overwriting_changes_only_the_mlps_output_matrices(family):
    model, untouched = (tiny.model(family) for _ in range(2))
    unlearn(model, FACTS[:12], Wordings(), Unlearning(method="overwrite", epochs=1, early_stopping=False), 0)
    pairs = zip(model.network.parameters(), untouched.network.parameters(), strict=True)
    changed = {weight.data_ptr() for weight, before in pairs if not weight.equal(before)}
    assert changed == {matrix_of(matrix).data_ptr() for matrix in output_matrices(model, 0)}


def test_whole_retain_people_are_held_out_and_never_all():
    retain = np.array([fact.identity for fact in FACTS if fact.role == "retain"])
    for share, people in ((None, 0), (0.25, 1), (0.5, 2), (0.99, 3)):
        held = [FACTS[row] for row in held_out_rows(FACTS, share, seed=0)]
        assert (len(set(retain)), len({fact.identity for fact in held}), len(held)) == (4, people, 2 * people)
        assert all(fact.role == "retain" for fact in held)
