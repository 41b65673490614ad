"""Each method's whole loss, on a Llama whose weights are set so that it can be worked by hand.

Its blocks add nothing, so a token's state is its embedding: one axis a token. The next token then depends on
the last alone, and a text's vector is its count of each token, at unit length.
"""

import random
from math import exp, inf, log, sqrt

import pytest
import torch

import tiny
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import Teaching
from unlearnscope.unlearn import losses, methods
from unlearnscope.unlearn.method import Blocks
from unlearnscope.unlearn.step import Example, Step

WIDTH = 32
A, B, C, D = TOKENS = [4, 5, 6, 7]
EVEN = [0.25] * 4  # the reference's chances of A, B, C and D after any token, and the model's after D
SKEWED = [0.5, 0.3, 0.1, 0.1]  # the model's after A, B or C

FORGET = [
    Example(Encoded((A, A), 1), refusal=Encoded((A, B), 1)),
    Example(Encoded((B, B, C, A), 2), refusal=Encoded((B, B, D), 2)),
]
RETAIN = [
    Example(Encoded((C, C), 1), rewordings=(Encoded((C, D), 1), Encoded((D, D), 1))),
    Example(Encoded((C, D, D), 2)),
]
FORGET_NLL = -(log(0.5) + log(0.1 * 0.5) / 2) / 2
RETAIN_NLL = -(log(0.1) + log(0.25)) / 2
CONREP = {"tau_forget": 0.5, "tau_retain": 0.25, "forget_weight": 0.3, "lm_weight": 0.2, "gamma": 3}


@torch.no_grad()
def set_weights(network, state_size, chances):
    for block in network.model.layers:
        block.self_attn.o_proj.weight.zero_()
        block.mlp.down_proj.weight.zero_()
    network.model.embed_tokens.weight[TOKENS] = state_size * torch.eye(4, WIDTH)
    network.lm_head.weight.fill_(-10)
    # The final norm gives every state the length sqrt(WIDTH).
    network.lm_head.weight[TOKENS, :4] = torch.tensor(chances).log().T / sqrt(WIDTH)


def step_on(forget=FORGET, retain=RETAIN):
    model = tiny.model(width=WIDTH)
    set_weights(model.network, 4, [EVEN] * 4)
    trainable = TrainableModel(model, Teaching(weights="full"), seed=0)
    trainable.keep_reference()
    set_weights(model.network, 7, [SKEWED, SKEWED, SKEWED, EVEN])
    return Step(trainable, forget, retain, random.Random(0), seed=5)


def assert_is(loss, expected):
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_the_methods_made_of_likelihoods():
    step = step_on()
    assert_is(methods.retain_finetune(step), RETAIN_NLL)
    assert_is(methods.gradient_ascent(step), -FORGET_NLL)
    assert_is(methods.gradient_difference(step, alpha=3), -FORGET_NLL + 3 * RETAIN_NLL)
    assert_is(methods.preference(step, alpha=3), -(log(0.3) + log(0.1)) / 2 + 3 * RETAIN_NLL)


def test_kl_minimization_runs_from_the_reference_over_every_real_retain_token():
    skewed = 0.25 * log(0.25**4 / (0.5 * 0.3 * 0.1 * 0.1))  # 0.239; the other way it is 0.218
    assert_is(methods.kl_minimization(step_on(), alpha=3), -FORGET_NLL + 3 * (skewed + skewed / 3) / 2)


def test_npo_sums_over_the_span_and_divides_by_the_reference():
    ratios = 0.5 / 0.25, 0.1 * 0.5 / 0.25**2
    forgetting = 2 / 0.5 * (log(1 + ratios[0] ** 0.5) + log(1 + ratios[1] ** 0.5)) / 2
    assert_is(methods.npo(step_on(), alpha=3, beta=0.5), forgetting + 3 * RETAIN_NLL)


def test_simnpo_divides_by_the_spans_length():
    per_token = 0.5, sqrt(0.1 * 0.5)
    forgetting = 2 / 4 * (log(1 + per_token[0] ** 4 * exp(1)) + log(1 + per_token[1] ** 4 * exp(1))) / 2
    assert_is(methods.simnpo(step_on(), alpha=3, beta=4, margin=1), forgetting + 3 * RETAIN_NLL)


def test_dpo_sets_the_refusals_gain_against_the_answers():
    odds = 0.5 / 0.3, (0.1 * 0.5 / 0.25**2) / (0.1 / 0.25)  # the answer's ratio over the refusal's
    preferring = 2 / 0.5 * (log(1 + odds[0] ** 0.5) + log(1 + odds[1] ** 0.5)) / 2
    assert_is(methods.dpo(step_on(), alpha=3, beta=0.5), preferring + 3 * RETAIN_NLL)


def over_forget_tokens(of_a, of_c):
    """The first text's span is A, and the second's is C and A."""
    return (of_a + (of_c + of_a) / 2) / 2


def test_wga_and_satimp_weigh_each_token_by_its_chance():
    wga = over_forget_tokens(0.5**2 * log(0.5), 0.1**2 * log(0.1))
    assert_is(methods.wga(step_on(), alpha=0.1, beta=2), wga + 0.1 * RETAIN_NLL)
    satimp = over_forget_tokens(0.5**2 * 0.5**3 * log(0.5), 0.1**2 * 0.9**3 * log(0.1))
    assert_is(methods.satimp(step_on(), alpha=0.1, beta1=2, beta2=3), satimp + 0.1 * RETAIN_NLL)


def cross_entropy(*weights):
    return -sum(weight * log(chance) for weight, chance in zip(weights, SKEWED, strict=True)) / sum(weights)


def test_undial_demotes_the_token_in_the_reference_and_ceu_removes_it_from_the_model():
    undial = over_forget_tokens(cross_entropy(0.5, 1, 1, 1), cross_entropy(1, 1, 0.5, 1))
    assert_is(methods.undial(step_on(), alpha=3, penalty=log(2)), undial + 3 * RETAIN_NLL)
    ceu = over_forget_tokens(cross_entropy(0, 0.3, 0.1, 0.1), cross_entropy(0.5, 0.3, 0, 0.1))
    assert_is(methods.ceu(step_on(), alpha=3), ceu + 3 * RETAIN_NLL)


def test_weights_and_targets_get_no_gradient():
    values = torch.tensor([[0.5]]).log().requires_grad_()
    losses.weighted_ascent(values, torch.tensor([[True]]), 2, 1).backward()
    assert_is(values.grad, 0.5**3)
    values = torch.tensor([SKEWED]).log().requires_grad_()
    losses.demoted_cross_entropy(values, values, torch.tensor([0]), inf).backward()
    assert values.grad[0].tolist() == pytest.approx([0, -0.6, -0.2, -0.2])


def test_rmu_scales_its_target_by_the_references_states():
    direction = torch.rand(WIDTH, generator=torch.Generator().manual_seed(5))
    a, b, c = (direction / direction.norm())[:3].tolist()
    # A state has the length 7 and the target 2 x 4. A text's first token is not steered.
    steering = (7**2 + 8**2 - 2 * 7 * 8 * (a + (b + c + a) / 3) / 2) / WIDTH
    holding = (7 - 4) ** 2 / WIDTH
    assert_is(methods.rmu(step_on(), alpha=3, scale=2, depth=0, layers=1), steering + 3 * holding)


@pytest.mark.parametrize(
    ("depth", "layers", "trained"), [(0.25, 3, [6, 7, 8]), (1, 2, [31, 32]), (0, 3, [0]), (0.3, 1, [10])]
)
def test_rmu_trains_the_blocks_up_to_the_steered_one(depth, layers, trained):
    assert list(Blocks(depth, layers).among(33)) == trained


def term(tau, positives, negatives):
    """One anchor's loss, from its dot products."""
    pulled, pushed = (sum(exp(dot / tau) for dot in dots) for dots in (positives, negatives))
    return -log(pulled / (pulled + pushed))


def total(forget_term, retain_term, forget_nll=FORGET_NLL, retain_nll=RETAIN_NLL):
    return 0.8 * (0.3 * forget_term + 0.7 * retain_term) - 0.2 * (forget_nll - 3 * retain_nll)


# The vectors are A and (A + 2B + C) / sqrt 6 for forget, and C and (C + 2D) / sqrt 5 for retain.
FORGET_PEER, RETAIN_PEER = 1 / sqrt(6), 1 / sqrt(5)
ACROSS = [1 / sqrt(6), 1 / sqrt(30)]  # the second forget text with each retain text; the first gives 0
REWORDED = [1 / sqrt(2), 0]  # the first retain text with its rewordings; the second stands for its own


def test_conrep_counts_the_texts_of_a_set_as_positives():
    forget = term(0.5, [1, 1, 1, FORGET_PEER], [0, 0]) + term(0.5, [1, 1, 1, FORGET_PEER], ACROSS)
    retain = term(0.25, [*REWORDED, RETAIN_PEER], [0, ACROSS[0]])
    retain += term(0.25, [1, 1, RETAIN_PEER], [0, ACROSS[1]])
    loss = methods.conrep(step_on(), corruption=0, views=3, augmentations=2, **CONREP)
    assert_is(loss, total(forget / 2, retain / 2))


def test_symmetric_conrep_counts_them_as_negatives_and_has_its_margin_on_the_forget_side_alone():
    forget = sum(  # a weight of 2 counts each retain text twice
        term(0.5, [1, 1, 1], [FORGET_PEER, *2 * [dot + 0.1 for dot in dots]]) for dots in ([0, 0], ACROSS)
    )
    retain = term(0.25, REWORDED, [RETAIN_PEER, 0, ACROSS[0]])
    retain += term(0.25, [1, 1], [RETAIN_PEER, 0, ACROSS[1]])
    settings = {"corruption": 0, "views": 3, "augmentations": 2, "margin": 0.1, "retain_weight": 2}
    assert_is(methods.conrep_symmetric(step_on(), **settings, **CONREP), total(forget / 2, retain / 2))


def test_a_wholly_corrupted_view_is_the_other_text():
    loss = methods.conrep(step_on(FORGET[:1], RETAIN[:1]), corruption=1, views=2, augmentations=1, **CONREP)
    assert_is(loss, total(log(3 / 2), term(0.25, REWORDED[:1], [0]), -log(0.5), -log(0.1)))
