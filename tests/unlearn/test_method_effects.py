"""What a few steps down each method's loss do to a model, and fail to do with the method's term left out."""

import random
from functools import cache
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

import tiny
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import Teaching
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.step import Example, Step

REFUSAL = (40, 41)
RIVALS = ("dpo", "wga", "satimp", "undial", "ce-u")


def example(number):
    """A wording and a name, then an answer of two tokens, of which every fact shares the first."""
    name, answer = 10 + number, (9, 20 + number)
    return Example(
        Encoded((0, 5, name, *answer), 3),
        rewordings=(Encoded((0, 6, 7, name, *answer), 4),),
        refusal=Encoded((0, 5, name, *REFUSAL), 3),
    )


FORGET, RETAIN = [example(number) for number in range(3)], [example(number) for number in range(3, 6)]


def descend(trainable, loss_of, steps, rate):
    optimizer, draw = torch.optim.Adam(trainable.parameters, rate), random.Random(0)
    for _ in range(steps):
        loss_of(Step(trainable, FORGET, RETAIN, draw, seed=0)).backward()
        optimizer.step()
        optimizer.zero_grad()


@cache
def taught():
    trainable = TrainableModel(tiny.model(), Teaching(weights="full"), seed=0)
    descend(trainable, lambda step: step.read(step.forget + step.retain).nll(), 60, 1e-2)
    return trainable.model.network.state_dict()


@torch.no_grad()
def measured(network):
    """By transformers' own forward pass."""

    def read(texts):
        ids = torch.tensor([text.ids for text in texts])
        labels = ids.masked_fill(torch.arange(ids.shape[1]) < texts[0].start, -100)
        output = network(ids, labels=labels, output_hidden_states=True)
        return SimpleNamespace(
            nll=output.loss.item(),
            distributions=output.logits.log_softmax(-1),
            states=output.hidden_states[1],
            vectors=functional.normalize(output.hidden_states[-1].mean(1), dim=-1),
        )

    return SimpleNamespace(
        forget=read([one.text for one in FORGET]),
        retain=read([one.text for one in RETAIN]),
        refusal=read([one.refusal for one in FORGET]),
        reworded=read([one.rewordings[0] for one in RETAIN]),
    )


@cache
def after(name, steps=20, **changes):
    model, method = tiny.model(), METHODS[name]
    model.network.load_state_dict(taught())
    trainable = TrainableModel(model, Teaching(weights="blocks"), seed=0)
    trainable.keep_reference()
    settings = {**method.settings, **changes}
    descend(trainable, lambda step: method.function(step, **settings), steps, 3e-3)
    return measured(model.network)


def before():
    return after("retain-finetune", steps=0)


def alike(first, second):
    """The mean dot product between texts, leaving out each text with itself."""
    dots = first.vectors @ second.vectors.T
    return (dots[~torch.eye(3, dtype=torch.bool)] if first is second else dots).mean().item()


def test_retain_finetuning_lowers_the_retain_loss_and_not_the_forget_loss():
    assert max(before().forget.nll, before().retain.nll) < 0.2
    assert after("retain-finetune").retain.nll < before().retain.nll
    assert after("retain-finetune").forget.nll > before().forget.nll


@pytest.mark.parametrize(
    "name",
    [
        "gradient-ascent",
        "gradient-difference",
        "kl-minimization",
        "npo",
        "simnpo",
        "conrep",
        "conrep-symmetric",
        *RIVALS,
    ],
)
def test_the_forget_loss_rises_further_than_by_training_on_retain_alone(name):
    longer = {"steps": 50} if name == "satimp" else {}  # it gives a token that is certain almost no weight
    assert after(name, **longer).forget.nll > after("retain-finetune", **longer).forget.nll + 0.5


@pytest.mark.parametrize(
    ("name", "weight"),
    [
        *(
            (name, "alpha")
            for name in ("gradient-difference", "kl-minimization", "preference", "npo", "simnpo", *RIVALS)
        ),
        *((name, "gamma") for name in ("conrep", "conrep-symmetric")),
    ],
)
def test_the_retain_term_is_what_keeps_the_retain_facts(name, weight):
    assert after(name).retain.nll < after(name, **{weight: 0}).retain.nll / 2


def test_the_kl_term_holds_the_whole_distribution_on_retain_texts():
    def drift(**changes):
        moved = after("kl-minimization", **changes).retain.distributions
        return functional.kl_div(moved, before().retain.distributions, reduction="sum", log_target=True)

    assert drift() < drift(alpha=0) / 10


def test_preference_teaches_the_refusal_which_ascent_does_not():
    assert after("preference").refusal.nll < after("gradient-difference").refusal.nll - 1
    assert after("preference").refusal.nll < before().refusal.nll - 1


def test_dpo_favours_the_refusal_which_npo_does_not():
    assert after("dpo").refusal.nll < min(before().refusal.nll, after("npo").refusal.nll) - 0.5


def test_rmu_turns_the_forget_states_to_its_direction_and_holds_the_retain_states():
    direction = torch.rand(32, generator=torch.Generator().manual_seed(0))

    def turned(found):
        return functional.cosine_similarity(found.forget.states[:, 1:], direction, dim=-1).mean()

    def drift(found):
        return (found.retain.states - before().retain.states).norm()

    assert turned(after("rmu", depth=0)) > max(turned(before()), turned(after("gradient-difference"))) + 0.2
    assert drift(after("rmu", depth=0)) < drift(after("rmu", depth=0, alpha=0)) / 2


@pytest.mark.parametrize("forget_weight", [0, 1])
def test_either_conrep_term_alone_parts_forget_from_retain(forget_weight):
    found, control = after("conrep", lm_weight=0, forget_weight=forget_weight), after("retain-finetune")
    assert alike(found.forget, found.retain) < alike(control.forget, control.retain) - 0.2


@pytest.mark.parametrize(("side", "forget_weight"), [("retain", 0), ("forget", 1)])
def test_only_symmetric_conrep_parts_the_texts_of_one_set(side, forget_weight):
    general, symmetric = (
        getattr(after(name, lm_weight=0, forget_weight=forget_weight), side)
        for name in ("conrep", "conrep-symmetric")
    )
    assert alike(symmetric, symmetric) < alike(general, general) - 0.1
