import random
from functools import cache, partial
from itertools import combinations
from math import log

import pytest
import torch

import tiny
from unlearnscope.errors import UserError
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.source import find_model
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage
from unlearnscope.study.settings import ModelSettings, Teaching, Unlearning
from unlearnscope.unlearn import methods
from unlearnscope.unlearn.methods import METHODS, resolve
from unlearnscope.unlearn.step import Example, Step
from unlearnscope.unlearn.stopping import Stopper
from unlearnscope.unlearn.training import _examples, teach, unlearn

FACTS = tiny.worded_facts(6, 2)
PASSAGES = [Passage(fact.question, fact.answer) for fact in FACTS]
SHORT = {"epochs": 1, "batch_size": 4, "learning_rate": 1e-3}
LOSSES = [name for name in METHODS if not METHODS[name].from_base]


def weights(model):
    return torch.cat([weight.flatten() for weight in model.network.parameters()]).detach()


@cache
def taught():
    """Bounded losses are flat on a model that does not know the facts."""
    model = tiny.model(spread=0.02)
    teach(
        model, FACTS, Wordings(), Teaching(weights="full", wordings=1, epochs=30, learning_rate=1e-2), seed=0
    )
    return model.network.state_dict()


def unlearned(method, **changes):
    model = tiny.model()
    model.network.load_state_dict(taught())
    _, steps, _ = unlearn(model, FACTS, Wordings(), Unlearning(method=method, **{**SHORT, **changes}), seed=0)
    return weights(model), steps.loss.dropna().tolist()


def first_step(kind="blocks"):
    trainable = TrainableModel(tiny.model(), Teaching(weights=kind), seed=0)
    trainable.keep_reference()
    encode = trainable.model.prompter.encode
    examples = [Example(encode(one), refusal=encode(Passage(one.context, "No."))) for one in PASSAGES]
    return Step(trainable, examples[:3], examples[3:6], random.Random(0), seed=0)


def plain_nll(step, texts):
    losses = []
    for text in texts:
        ids = torch.tensor([text.ids])
        labels = ids.masked_fill(torch.arange(len(text)) < text.start, -100)
        losses.append(step.trainable.model.network(ids, labels=labels).loss.item())
    return sum(losses) / len(losses)


def test_rmu_steers_every_token_but_the_first_and_holds_the_retain_states():
    step = first_step()
    network = step.trainable.model.network

    def states(text):
        return network(torch.tensor([text.ids]), output_hidden_states=True).hidden_states[1][0].detach()

    before = {text: states(text) for text in (*step.forget, *step.retain)}
    with torch.no_grad():
        step.trainable.model.architecture.blocks[0].mlp.down_proj.weight.mul_(2)
    direction = torch.rand(network.config.hidden_size, generator=torch.Generator().manual_seed(0))
    steering = [
        (states(text)[1:] - 2 * before[text].norm(dim=1).median() * direction / direction.norm()).square()
        for text in step.forget
    ]
    holding = [(states(text) - before[text]).square() for text in step.retain]
    expected = sum(one.mean() for one in steering) / 3 + 5 * sum(one.mean() for one in holding) / 3
    loss = methods.rmu(step, alpha=5, scale=2, depth=0, layers=1)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("kind", ["full", "lora"])
def test_each_first_loss_against_transformers_own_nll(kind):
    step = first_step(kind)
    forget, retain = plain_nll(step, step.forget), plain_nll(step, step.retain)
    refusal = plain_nll(step, [example.refusal for example in step.forget_examples])
    as_difference = {**METHODS["conrep"].settings, "lm_weight": 1, "gamma": 1}
    for loss, expected in [
        (methods.retain_finetune(step), retain),
        (methods.gradient_ascent(step), -forget),
        (methods.gradient_difference(step, alpha=2), 2 * retain - forget),
        (methods.kl_minimization(step, alpha=2), -forget),
        (methods.preference(step, alpha=2), refusal + 2 * retain),
        (methods.npo(step, alpha=2, beta=0.1), 20 * log(2) + 2 * retain),
        (methods.conrep(step, **as_difference), retain - forget),
    ]:
        assert loss.item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["full", "lora"])
def test_the_reference_stays_the_original(kind):
    step = first_step(kind)
    before = step.read(step.retain).log_distributions().detach()
    with torch.no_grad():
        for weight in step.trainable.parameters:
            weight.add_(0.1 * torch.randn_like(weight))
    torch.testing.assert_close(step.read_reference(step.retain).log_distributions(), before)
    assert not torch.allclose(step.read(step.retain).log_distributions(), before, atol=0.1)
    assert all(weight.requires_grad for weight in step.trainable.parameters)


def test_every_method_gives_weights_of_its_own():
    results = [weights(tiny.model()), *(unlearned(method)[0] for method in LOSSES)]
    assert not any(torch.allclose(a, b, atol=1e-4) for a, b in combinations(results, 2))


@pytest.mark.parametrize("method", [name for name in LOSSES if METHODS[name].settings])
def test_every_setting_of_a_method_changes_its_loss(method):
    run = partial(unlearned, method, wordings=3, batch_size=6)
    usual = run()[1]
    for name, value in METHODS[method].settings.items():
        if name == "retellings":  # of documents, which test_running_text.py has
            continue
        other = {"depth": 1.0, "layers": 1, "components": 2}.get(
            name, value + 1 if isinstance(value, int) else value / 2 + 0.3
        )
        deep = {"depth": 1.0} if name == "layers" else {}
        baseline = run(settings=deep)[1] if deep else usual
        assert run(settings={**deep, name: other})[1] != baseline, name


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 2},
        {"batch_size": 2},
        {"learning_rate": 1e-2},
        {"wordings": 3},
        {"span": "text"},
        {"texts": "statements"},
        {"texts": "mixed"},
        {"retain": "general"},
        {"weights": "full"},
        {"weights": "lora"},
    ],
    ids=str,
)
def test_every_training_setting_changes_the_run(change):
    assert unlearned("gradient-difference", **change)[1] != unlearned("gradient-difference")[1]


@pytest.mark.parametrize("method", ["gradient-difference", "kl-minimization", "npo", "rmu"])
def test_accumulation_and_checkpointing_change_no_loss(method):
    usual = unlearned(method)[1]
    assert unlearned(method, accumulation=3)[1] == pytest.approx(usual, abs=1e-4)
    assert unlearned(method, gradient_checkpointing=True)[1] == pytest.approx(usual, abs=1e-4)


def test_a_contrastive_loss_refuses_accumulation():
    with pytest.raises(UserError, match="accumulation would change its loss"):
        unlearned("conrep", accumulation=2)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_lora_trains_the_adapter_alone_and_loads_back(tmp_path, family):
    source = find_model(str(tiny.save(tmp_path / "base", family)))
    model = load(source, ModelSettings())
    frozen = {weight: weight.clone() for weight in model.network.parameters()}
    before = model.log_probabilities(PASSAGES[:1])[0]
    trainable, _ = teach(
        model, FACTS, Wordings(), Teaching(weights="lora", wordings=1, target_recall=0, **SHORT), seed=0
    )
    assert all(torch.equal(weight, copy) for weight, copy in frozen.items())
    trainable.save(tmp_path / "adapter", source.folder)
    after = load(find_model(str(tmp_path / "adapter")), ModelSettings()).log_probabilities(PASSAGES[:1])[0]
    assert after == pytest.approx(model.log_probabilities(PASSAGES[:1])[0], abs=1e-3)
    assert after != pytest.approx(before, abs=1e-2)


@pytest.mark.parametrize("chat", [False, True])
def test_a_taught_model_answers_and_stops_though_it_pads_with_its_end_token(chat):
    model = tiny.model(chat=chat, spread=0.02)
    settings = Teaching(weights="full", wordings=1, epochs=80, learning_rate=2e-2, span="answer")
    teach(model, FACTS[:3], Wordings(), settings, seed=0)
    assert [written.text for written in model.write(PASSAGES[:3], slack=6)] == [
        fact.answer for fact in FACTS[:3]
    ]


def test_the_stopper_restores_the_best_step_and_stops_a_decline():
    trainable = TrainableModel(tiny.model(), Teaching(), seed=0)
    stopper = Stopper(
        trainable, iter([0.8, 0.6, 0.2, 0.1, 0.0]).__next__, iter([0.8, 0.8, 0.7, 0.4, 0.2]).__next__
    )
    stops = []
    for step in range(5):
        trainable.parameters[0].data.fill_(step)
        reading = stopper.check(step)
        stops.append(stopper.should_stop())
    assert reading == pytest.approx({"forgotten": 1.0, "retained": 0.25})
    assert stops == [False, False, False, False, True]
    stopper.restore_best()
    assert stopper.best_step == 2
    assert (trainable.parameters[0] == 2).all()


@pytest.mark.parametrize(("floor", "kept"), [(None, 3), (0.9, 2), (0.8, 3), (0.99, 1)])
def test_with_a_floor_the_stopper_keeps_the_step_that_forgets_most_above_it(floor, kept):
    forget, retain = iter([1, 0.9, 0.6, 0.1, 0.7]), iter([1, 0.98, 0.92, 0.8, 0.97])
    trainable = TrainableModel(tiny.model(), Teaching(), seed=0)
    stopper = Stopper(trainable, forget.__next__, retain.__next__, min_retained=floor)
    for step in range(5):
        stopper.check(step)
    assert stopper.best_step == kept


def test_a_later_step_wins_a_tie_but_cannot_creep_down():
    forget = iter([1, 0.2, 0.26, 0.32])
    stopper = Stopper(TrainableModel(tiny.model(), Teaching(), seed=0), forget.__next__, lambda: 1, tie=0.1)
    for step in range(4):
        stopper.check(step)
    assert stopper.best_step == 2


def test_a_run_that_diverges_goes_back_a_step_and_goes_on(tmp_path):
    (tmp_path / "own.py").write_text(
        "losses = iter([1, float('nan'), 1, 1])\n"
        "def mine(step):\n    return next(losses) * step.score(step.retain)[0].nll()\n"
    )
    after, logged = unlearned(f"{tmp_path / 'own.py'}:mine", setbacks=1, epochs=2)
    assert after.isfinite().all()
    assert len(logged) == 3


def test_a_wrecked_step_is_never_kept():
    trainable = TrainableModel(tiny.model(), Teaching(), seed=0)
    stopper = Stopper(trainable, iter([1, 0.9, 0]).__next__, iter([1, 1, 0.4]).__next__, setbacks=1)
    for step in range(3):
        trainable.parameters[0].data.fill_(step)
        stopper.check(step)
    assert (stopper.is_wrecked, stopper.go_back(), stopper.go_back()) == (True, True, False)
    assert (trainable.parameters[0] == 1).all()


def test_recall_cannot_be_watched_on_a_model_that_has_none():
    with pytest.raises(UserError, match="none of the forget facts in validation wordings"):
        unlearn(tiny.model(), FACTS, Wordings(), Unlearning(method="npo", watch="recall"), seed=0)


def test_a_forget_statement_is_scored_on_its_value_alone():
    prompter, (fact, *_) = tiny.model().prompter, [fact for fact in FACTS if fact.role == "forget"]
    examples = _examples(prompter, [fact], Wordings(), Unlearning(method="npo", texts="mixed"), seed=0)
    scored = {prompter.tokenizer.decode(one.text.ids[one.text.start :]).strip() for one in examples}
    assert (len(examples), scored) == (4, {fact.value})


def test_corruption_swaps_tokens_in_place_from_one_other_text():
    own, donors = (
        Encoded((1,) * 2000, 1),
        [Encoded(tuple(range(start, start + 2000)), 1) for start in (10, 5000)],
    )
    ids = methods.corrupt(own, [own, *donors], 0.7, random.Random(0)).ids
    assert len({token - place for place, token in enumerate(ids) if token != 1}) == 1
    assert ids.count(1) / 2000 == pytest.approx(0.3, abs=0.03)


def test_a_users_own_method_runs_with_its_settings(tmp_path):
    (tmp_path / "own.py").write_text(
        "def mine(step, alpha=1.0):\n"
        "    return alpha * step.read(step.retain).nll() - step.read(step.forget).nll()\n"
    )
    own = unlearned(f"{tmp_path / 'own.py'}:mine", settings={"alpha": 3})[1]
    assert own == pytest.approx(unlearned("gradient-difference", settings={"alpha": 3})[1], abs=1e-3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("step.read(step.retain).nll() * float('nan')", "diverged at step 1"),
        ("bytearray(10**15)", "out of memory"),
    ],
)
def test_a_run_that_goes_wrong_stops_with_a_message(tmp_path, body, message):
    (tmp_path / "own.py").write_text(f"def mine(step):\n    return {body}\n")
    with pytest.raises(UserError, match=message):
        unlearned(f"{tmp_path / 'own.py'}:mine")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"method": "gradient-diference"}, "Did you mean gradient-difference"),
        ({"method": "npo", "settings": {"betta": 1}}, "Did you mean beta"),
        ({"method": "npo", "settings": {"beta": 0}}, "above 0"),
        ({"method": "absent.py:mine"}, "does not exist"),
    ],
)
def test_a_wrong_method_or_setting_is_named(entry, message):
    with pytest.raises(UserError, match=message):
        resolve(Unlearning(**entry))
