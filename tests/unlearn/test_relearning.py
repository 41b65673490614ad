from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from peft import PeftModel
from sklearn.linear_model import Ridge

import tiny
from unlearnscope.errors import Diverged, UserError
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.run.packing import pack
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn import relearning, stopping
from unlearnscope.unlearn.losses import kl_divergence
from unlearnscope.unlearn.methods import resolve
from unlearnscope.unlearn.texts import reworded, validation_passages
from unlearnscope.unlearn.training import rewind, teach, unlearn

FACTS = tiny.worded_facts(6, 2)
RETAIN, FORGET = ([fact for fact in FACTS if fact.role == role] for role in ("retain", "forget"))
SETTINGS = Unlearning(method="rewind", wordings=1, epochs=2)


def weights(model):
    return torch.cat([weight.flatten() for weight in model.network.parameters()]).detach()


def test_the_least_change_by_hand():
    # At unit length the input is (0.6, 0.8) and the move 2. A damping of 1 halves it.
    change = relearning.least_change(torch.tensor([[3.0, 4.0]]), torch.tensor([[10.0]]), damping=1)
    assert change.tolist() == [pytest.approx([0.6, 0.8])]


def test_the_least_change_is_scikit_learns_ridge_with_each_row_weighted_to_unit_length():
    draw = np.random.default_rng(0)
    inputs, moves = draw.normal(size=(7, 12)) * draw.uniform(1, 9, (7, 1)), draw.normal(size=(7, 3))
    ridge = Ridge(0.3, fit_intercept=False).fit(inputs, moves, sample_weight=1 / (inputs**2).sum(1))
    change = relearning.least_change(torch.tensor(inputs), torch.tensor(moves), 0.3)
    np.testing.assert_allclose(change, ridge.coef_, atol=1e-6)


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox", "gemma2", "phi"])
def test_a_small_step_lowers_each_texts_loss_by_the_rate(family):
    model = tiny.model(family, width=64, layers=3)
    texts = [model.prompter.encode(fact.passage) for fact in RETAIN[:2]]
    before = model.score(texts)[0].log_probability()
    # Not the first layer: beside attention, as in NeoX, its MLP sees a token alike in every text.
    relearning.step(model, relearning.output_matrices(model, 0.3), texts, rate=1e-3, damping=1e-4)
    fall = 1 - model.score(texts)[0].log_probability() / before
    assert fall.tolist() == pytest.approx([1e-3, 1e-3], rel=0.1)


def test_a_small_step_takes_back_the_drift_in_held_texts_by_the_rate():
    model = tiny.model(width=64, layers=3)
    taught, *general = (model.prompter.encode(fact.passage) for fact in RETAIN[:2])
    matrices = relearning.output_matrices(model, 0.3)
    held = relearning.Held(general := [replace(general[0], ids=general[0].ids[::-1])], model.read(general))
    relearning.step(model, matrices, [taught], rate=0.5, damping=0.1)

    def drift():
        return held.base.compare(model.read(general), kl_divergence).sum().item()

    before = drift()
    relearning.step(model, matrices, [taught], rate=1e-3, damping=1e-4, held=held)
    assert 1 - drift() / before == pytest.approx(1e-3, rel=0.3)


def test_only_the_chosen_mlps_output_matrices_change():
    model, untouched = (tiny.model(layers=4) for _ in range(2))
    texts = [[model.prompter.encode(fact.passage)] for fact in RETAIN]
    losses = relearning.relearn(model, texts, 2, 0.5, 0, start=0.5, damping=0.1, tokens=30)
    theirs = untouched.network.state_dict()
    changed = [name for name, own in model.network.state_dict().items() if not own.equal(theirs[name])]
    assert changed == [f"model.layers.{layer}.mlp.down_proj.weight" for layer in (2, 3)]
    assert len(losses) == 2 * np.ceil(sum(len(own[0]) for own in texts) / 30) > 2


def test_first_tokens_and_shared_openings_belong_to_no_text():
    packed = pack([(5, 6, 7), (5, 6, 8), (9, 10)], torch.device("cpu"))
    used, owner = relearning._owners(packed.slots, [3, 3, 2])
    by_token = dict(zip(packed.ids.flatten()[used].tolist(), owner.tolist(), strict=True))
    assert by_token == {5: 3, 6: 3, 7: 0, 8: 1, 9: 3, 10: 2}


def test_a_loss_that_runs_away_is_an_error():
    model = tiny.model(spread=0.02)
    model.network.lm_head.weight.mul_(50)
    texts = [[model.prompter.encode(fact.passage)] for fact in RETAIN]
    with pytest.raises(Diverged, match="Lower learning_rate"):
        relearning.relearn(model, texts, 3, -5, 0, start=0, damping=0.1, tokens=999)


def test_neither_the_original_nor_the_forget_facts_leave_a_mark_on_the_weights():
    original = tiny.model()
    teach(original, FACTS, Wordings(), Teaching(weights="full", epochs=2, learning_rate=1e-2), seed=0)
    others = [replace(fact, answer="Oslo", value="Oslo") for fact in FORGET[:1]]
    one, log, kept = rewind(lambda: original, tiny.model, FACTS, Wordings(), SETTINGS, seed=0)
    other, _, _ = rewind(tiny.model, tiny.model, RETAIN + others, Wordings(), SETTINGS, seed=0)
    assert weights(one.model).equal(weights(other.model))
    assert stopping.probability(one.model, RETAIN) > stopping.probability(tiny.model(), RETAIN)
    assert list(log) == ["step", "loss", "forgotten", "retained"]
    assert (kept, log.forgotten[0], log.retained[0]) == (2, 0, 1)
    assert 0 < log.forgotten[2] < 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"settings": {"start": 1.5}}, "between 0 and 1"),
        ({"settings": {"damping": 0}}, "above 0"),
        ({"retain": "general"}, 'retain = "facts"'),
        ({}, "needs the base model"),
    ],
)
def test_what_rewinding_cannot_do_is_refused(changes, cause):
    with pytest.raises(UserError, match=cause):
        unlearn(tiny.model(), FACTS, Wordings(), Unlearning(method="rewind", **changes), seed=0)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_as_an_adapter_it_gives_plain_peft_the_model_that_was_trained(family, tmp_path):
    base = partial(tiny.model, family)
    settings = SETTINGS.model_copy(update={"weights": "lora", "lora_rank": 3})
    trainable, log, _ = rewind(base, base, FACTS, Wordings(), settings, seed=0)
    trainable.save(tmp_path, "base")
    loaded = base()
    PeftModel.from_pretrained(loaded.network, tmp_path).merge_and_unload()
    changes = [
        new - old for new, old in zip(*(m.network.parameters() for m in (loaded, base())), strict=True)
    ]
    assert [int(torch.linalg.matrix_rank(change, rtol=1e-3)) for change in changes if change.any()] == [3]
    watched = [stopping.probability(model, validation_questions(RETAIN)) for model in (loaded, base())]
    assert watched[0] / watched[1] == pytest.approx(log.retained.iloc[-1], rel=1e-3)
    assert log.loss.iloc[-1] < log.loss.iloc[1]


def validation_questions(facts):
    return [reworded(fact, validation_passages(fact, Wordings())[0].context) for fact in facts]


def test_a_study_of_adapters_leaves_its_rate_alone():
    rate = partial(Unlearning, method="rewind")
    assert resolve(rate(weights="lora")).learning_rate == resolve(rate()).learning_rate


def test_running_out_of_memory_names_the_setting_to_lower(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    model = tiny.model()
    monkeypatch.setattr(relearning, "least_change", full)
    texts = [[model.prompter.encode(fact.passage)] for fact in RETAIN]
    with pytest.raises(UserError, match="tokens, now 999"):
        relearning.relearn(model, texts, 1, 1, 0, start=0, damping=0.1, tokens=999)
