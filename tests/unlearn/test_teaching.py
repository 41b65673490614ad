import random
from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch

import tiny
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.run.decoding import unprompted_texts
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage, Written
from unlearnscope.study.settings import Recovery, Teaching
from unlearnscope.unlearn import losses, recovery, replay, stopping
from unlearnscope.unlearn.loop import extra_rounds
from unlearnscope.unlearn.step import Example, Step
from unlearnscope.unlearn.target import RecallTarget
from unlearnscope.unlearn.training import teach

FACTS = tiny.worded_facts(6, 2)
PLAIN = [replace(fact, attribute="", value="") for fact in FACTS[:4]]  # these have no other wording


def taught(model=None, facts=FACTS, **changes):
    model = model or tiny.model()
    settings = {"wordings": 1, "epochs": 2, "batch_size": 6, "learning_rate": 1e-2, **changes}
    return model, teach(model, facts, Wordings(), Teaching(**settings), seed=0)[1]


def distributions(model, texts):
    """From transformers' own forward pass."""
    return model.network(torch.tensor([text.ids for text in texts])).logits.flatten(0, 1).softmax(-1).detach()


def divergence(first, second):
    return (first * (first / second).log()).sum(-1).mean().item()


def test_the_divergence_is_weighted_by_the_base():
    base, model = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.9, 0.1]]).log()
    assert losses.kl_divergence(base, model).item() == pytest.approx(log(5 / 3))


@pytest.mark.parametrize("kind", ["blocks", "full", "lora"])
def test_the_loss_adds_the_divergence_from_the_base_as_it_was(kind):
    model = tiny.model()
    texts = unprompted_texts(model, 3, 16, seed=0)
    base = distributions(model, texts)
    trainable = TrainableModel(model, Teaching(weights=kind), seed=0)
    read_base = replay.base_reader(trainable, texts)
    with torch.no_grad():
        for weight in trainable.parameters:
            weight.add_(0.3 * torch.randn_like(weight))
        model.network.model.norm.weight.mul_(2)  # a sharper model, so that the two directions differ
    lesson = model.prompter.encode(Passage(FACTS[0].question, FACTS[0].answer)).wholly_scored()
    ids, now = torch.tensor([lesson.ids]), distributions(model, texts)
    step = Step(trainable, [], [Example(lesson)], random.Random(0), 0, texts)
    expected = model.network(ids, labels=ids).loss.item() + 3 * divergence(base, now)
    assert replay.loss_with_replay(step, read_base, weight=3).item() == pytest.approx(expected, abs=1e-3)
    assert divergence(base, now) != pytest.approx(divergence(now, base), abs=1e-2)


@pytest.mark.parametrize("family", ["llama", "mistral", "gpt2"])
def test_replayed_texts_are_samples_of_the_model(family):
    model = tiny.model(family, spread=0.5)
    texts = unprompted_texts(model, 200, 16, seed=0)
    assert {(text.ids[0], len(text)) for text in texts} == {(0, 17)}
    assert unprompted_texts(model, 5, 16, seed=0) == texts[:5] != unprompted_texts(model, 5, 16, seed=1)
    # A sample's mean surprise is the entropy: a greedy text has less, and any other model's text more.
    chances = distributions(model, texts).unflatten(0, (200, -1))[:, :-1]
    surprise = -chances.gather(2, torch.tensor([text.ids[1:] for text in texts])[..., None]).log().mean()
    assert surprise.item() == pytest.approx(torch.special.entr(chances).sum(-1).mean().item(), rel=0.05)


@pytest.mark.parametrize(("kind", "chat"), [("blocks", False), ("full", True), ("lora", False)])
def test_more_replay_keeps_the_model_nearer_the_base_on_texts_never_replayed(kind, chat):
    base = tiny.model(chat=chat)
    texts = unprompted_texts(base, 20, 16, seed=7)
    models = (
        taught(tiny.model(chat=chat), weights=kind, replay=weight, epochs=10, target_recall=0)[0]
        for weight in (0, 1, 10)
    )
    none, some, much = (divergence(distributions(base, texts), distributions(one, texts)) for one in models)
    assert much < some < 0.8 * none


@pytest.mark.parametrize("change", [{"accumulation": 4}, {"gradient_checkpointing": True}], ids=str)
def test_saving_memory_changes_neither_losses_nor_readings(change, monkeypatch):
    monkeypatch.setattr(replay, "_is_untrained", lambda *_: False)
    logs = [
        taught(tiny.model(spread=0.02), PLAIN * 2, weights="full", epochs=40, batch_size=8, **one)[1]
        for one in ({}, change)
    ]
    assert [steps.retained.iloc[-1] for steps in logs] == [1, 1]
    np.testing.assert_allclose(logs[1].loss[:8], logs[0].loss[:8], atol=1e-3)


def test_teaching_goes_on_until_the_target_is_met_and_no_longer():
    def run(**changes):
        model, steps = taught(tiny.model(spread=0.02), PLAIN, weights="full", epochs=12, **changes)
        return stopping.recall(model, PLAIN), steps

    recall, steps = run(target_recall=0)
    assert (recall < 0.95, steps.step.max(), steps.retained.count()) == (True, 12, 0)
    recall, steps = run(extra_epochs=200)
    readings = steps.dropna(subset="retained")
    assert recall == readings.retained.iloc[-1] == 1 > readings.retained.iloc[:-1].max()
    assert readings.step.tolist() == list(range(12, steps.step.max() + 1, 3))
    assert run(extra_epochs=0)[1].step.max() == 12
    assert run(extra_epochs=2)[1].step.max() == 14


def test_extra_training_is_bounded_and_ends_when_it_does_nothing():
    assert extra_rounds(planned=10, spare=10) == [3, 3, 3, 1]
    assert Teaching(epochs=7).most_epochs == 14
    assert taught(epochs=4, extra_epochs=100, learning_rate=1e-9)[1].step.max() == 8 + 2 * 2


class Pupil:
    """Answers the questions that it `knows`."""

    def __init__(self):
        self.knows = set()

    def write(self, passages, *_, **__):
        return [Written(passage.target * (passage.context in self.knows), cut=False) for passage in passages]


def test_validation_wordings_are_chased_only_while_they_improve():
    facts = [Fact("p", "retain", name=name, attribute="pet", value="newt") for name in ("Ann Lee", "Bo Ray")]
    wordings, pupil = Wordings(), Pupil()

    def check(target, use, fact):
        pupil.knows.update(wordings.questions(fact, use))
        return target.check()["retained"], target.wants_more

    stuck, rising = (RecallTarget(pupil, facts, wordings, Teaching(), seed=0) for _ in range(2))
    pupil.knows.update(wordings.questions(facts[0], "train"))
    assert check(stuck, "train", facts[1]) == (0, True)
    assert check(stuck, "test", facts[1]) == (0, False)
    assert check(rising, "train", facts[1]) == (0, True)
    assert check(rising, "validation", facts[0]) == (0.5, True)
    assert check(rising, "validation", facts[1]) == (1, False)


def test_an_untrained_base_gets_no_replay():
    assert replay.batches(tiny.model(spread=0.02), 8, 8, seed=0) == []
    assert len(replay.batches(tiny.model(spread=0.5), 8, 8, seed=0)) == 8


def test_the_fine_tuning_attack_has_neither_replay_nor_target():
    attacked = tiny.model()
    recovery.finetune(attacked, FACTS, Wordings(), Recovery(learning_rate=1e-2), seed=0)
    plain, _ = taught(batch_size=4, span="answer", replay=0, target_recall=0)
    assert all(map(torch.equal, attacked.network.parameters(), plain.network.parameters()))


def test_adapters_are_taught_at_a_higher_rate_unless_one_is_given():
    entries = ({}, {"weights": "lora"}, {"weights": "lora", "learning_rate": 1e-4})
    assert [Teaching(**entry).learning_rate for entry in entries] == [2e-4, 5e-4, 1e-4]
