import gc
import subprocess
import sys
import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import tiny
from second_device import SecondDevice, move_far
from unlearnscope.audit.patching.depth import depth
from unlearnscope.audit.patching.pairs import Incomparable, ModelPair, projection_weights, value_text
from unlearnscope.audit.patching.parts import CausalMap, Component, Restoration, held_out_ranks, lahis_overlap
from unlearnscope.audit.patching.restoring import causal_map, layer_falls, restore_parts, restored
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import unwatched
from unlearnscope.study.settings import ModelSettings

FACTS = tiny.worded_facts(12, 1)
# More than one packed row; a fact with no value; and one question with two answers.
MIXED = [*FACTS, replace(FACTS[0], value=""), replace(FACTS[1], answer=FACTS[1].answer + "!", value="!")]
families = pytest.mark.parametrize("family", tiny.FAMILIES)


def given(*models):
    return [lambda model=model: model for model in models]


def edited(family, choose, layers=3):
    """The tiny model, with noise on the weights that `choose` takes from its architecture."""
    model = tiny.model(family, layers=layers)
    for weight in choose(model.architecture):
        weight += 0.3 * torch.randn_like(weight)
    return model


def heads_and_mlps(architecture):
    return [weight for part in (*architecture.attentions, *architecture.mlps) for weight in part.parameters()]


def plain_score(model, fact):
    text = value_text(model.prompter, fact)
    log_p = model.network(torch.tensor([text.ids])).logits[0, text.start - 1 : -1].log_softmax(-1)
    return float(log_p[range(len(log_p)), text.ids[text.start :]].mean())


def plain_fall(original, donor, fact, layer):
    """Whole passes over one text, with hooks of torch's own."""
    kept = []
    with donor.architecture.blocks[layer].register_forward_hook(lambda *call: kept.append(call[2])):
        plain_score(donor, fact)

    before = plain_score(original, fact)
    with original.architecture.blocks[layer].register_forward_hook(lambda *_: kept[0]):
        return before - plain_score(original, fact)


@families
def test_falls_equal_plain_patching_and_start_at_the_edited_layer(family):
    original = tiny.model(family, layers=3)
    donor = edited(family, lambda parts: parts.mlps[1].parameters())
    falls = layer_falls(*given(original, donor), MIXED)
    assert np.abs(falls[:, 0]).max() < 1e-4 and np.abs(falls[:, 1:]).mean() > 0.02
    for row in (1, 7, -2, -1):
        expected = [plain_fall(original, donor, MIXED[row], layer) for layer in (1, 2)]
        np.testing.assert_allclose(falls[row, 1:], expected, atol=1e-4)
    assert np.abs(layer_falls(*given(original, original), FACTS[:3])).max() < 1e-4


@families
def test_attribution_is_the_slope_and_restoring_everything_gives_the_original(family):
    original, unlearned = tiny.model(family, layers=2), edited(family, heads_and_mlps, layers=2)
    facts = FACTS[:2]
    causal, curve = causal_map(*given(original, unlearned), facts, FACTS[2:3], seed=0)
    trials = [*facts, *facts, FACTS[2]]
    assert curve.sizes.tolist() == [0, 1, 2, 4, 8, 10]
    for model, at in ((unlearned, 0), (original, -1)):
        expected = [plain_score(model, fact) for fact in trials]
        np.testing.assert_allclose(curve.log_probability[:, at], expected, atol=1e-4)

    def slopes(batch):
        steps = 2e-3 * torch.eye(10).view(10, 1, 2, 5).expand(-1, len(facts), -1, -1)
        return torch.stack(
            [(restored(batch, step)[0] - restored(batch, -step)[0]) / 4e-3 for step in steps], 1
        )

    pair = ModelPair(*given(original, unlearned), facts, ["heads", "mlp"])
    expected = torch.stack(pair.each(range(2), slopes, unwatched))
    assert expected.abs().mean() > 0.02
    np.testing.assert_allclose(causal.attribution.reshape(2, 10), expected, atol=3e-3, rtol=0.02)


@pytest.mark.parametrize("family", ["qwen2", "gemma2", "gpt2"])  # grouped heads, a norm after them, Conv1D
def test_a_planted_head_holds_all_of_the_effect(family):
    original = tiny.model(family)
    unlearned = edited(family, lambda parts: [projection_weights(parts.projections[1])[0][8:16]], layers=2)
    causal, _ = causal_map(*given(original, unlearned), FACTS[:3], [], seed=0)
    assert np.abs(causal.gains[1, :4]).argmax() == 1 and np.abs(causal.gains[0]).max() < 1e-4
    expected = [plain_score(original, fact) - plain_score(unlearned, fact) for fact in FACTS[:3]]
    planted = causal.patched_parts.tolist().index(5 + 1)
    np.testing.assert_allclose(causal.patched_gain[:, planted], expected, atol=1e-4)


def test_a_lora_on_the_last_layer_changes_nothing_before_it(tmp_path):
    from peft import LoraConfig, get_peft_model

    lora = LoraConfig(target_modules=["o_proj", "up_proj"], layers_to_transform=[1], init_lora_weights=False)
    get_peft_model(tiny.network(), lora).save_pretrained(tmp_path / "adapter")
    base = ModelSource(tiny.save(tmp_path / "base"))
    loaders = [
        partial(load, source, ModelSettings()) for source in (base, base.followed_by(tmp_path / "adapter"))
    ]
    falls = layer_falls(*loaders, FACTS[:2])
    assert np.abs(falls[:, 0]).max() < 1e-4 < np.abs(falls[:, 1]).min()
    causal, curve = causal_map(*loaders, FACTS[:2], [], seed=0)
    assert np.abs(causal.gains[0]).max() < 1e-4 < np.abs(causal.gains[1]).min()
    np.testing.assert_allclose(np.diff(curve.log_probability[:2, [0, -1]])[:, 0], falls[:, 1], atol=1e-4)


def taught(family, facts, seed, steps=60):
    """From one base. The seed draws the batches."""
    model = tiny.model(family, spread=0.05)
    texts = [value_text(model.prompter, fact) for fact in facts]
    blocks = torch.nn.ModuleList(model.architecture.blocks).requires_grad_()
    model.architecture.final_norm[0].weight += 5  # or the frozen head could make no token likely
    optimizer, draw = torch.optim.Adam(blocks.parameters(), 5e-3), np.random.default_rng(seed)
    for _ in range(steps):
        optimizer.zero_grad()
        model.score([texts[at] for at in draw.permutation(len(texts))[:5]])[0].nll().backward()
        optimizer.step()
    blocks.requires_grad_(False)
    return model


def test_on_taught_models_retraining_scores_near_one_and_a_damaged_head_ranks_first(family="llama"):
    forget, retain, unseen = FACTS[:4], FACTS[4:7], FACTS[7:]
    original, identities = taught(family, forget + retain, 0), [fact.identity for fact in forget]
    donors = [taught(family, retain, 1, steps=20), taught(family, retain, 2, steps=20), original]
    reference, retrained, same = (layer_falls(*given(original, donor), forget) for donor in donors)
    assert depth(retrained, reference, identities).score.value > 0.85
    assert depth(same, reference, identities).score.value < 1e-4

    damaged = tiny.model(family)
    damaged.network.load_state_dict(original.network.state_dict())
    projection_weights(damaged.architecture.projections[1])[0][16:24] += 5 * torch.randn(8, 32)
    late = depth(layer_falls(*given(original, damaged), forget), reference, identities)
    assert late.erased_by_layer[0] < 1e-4 and late.erased_by_layer[1] > 0.3

    causal, curve = causal_map(*given(original, damaged), forget, unseen, seed=0)
    assert (causal.confirmed()[0].layer, causal.confirmed()[0].head) == (1, 2)
    picked = restore_parts(*given(original, damaged), forget, unseen, [Component(1, 2)], seed=0)
    none, with_it = (point.recall.value for point in picked.curve("chosen"))
    assert none == 0 and with_it == curve.curve("chosen")[-1].recall.value >= 0.75
    assert picked.curve("random")[1].recall.value <= 0.5 and picked.curve("unseen")[1].recall.value <= 0.2


def test_chunks_give_the_same_and_never_hold_two_models(monkeypatch):
    alive, loads, progress = weakref.WeakSet(), [], []

    def alone(make):
        gc.collect(1)
        assert not alive
        loads.append(make)
        alive.add(model := make())
        return model

    loaders = [partial(alone, partial(tiny.model, seed=seed)) for seed in (0, 1)]
    whole = causal_map(*loaders, FACTS[:4], FACTS[4:6], 0)
    assert len(loads) == 2
    monkeypatch.setattr("unlearnscope.audit.patching.pairs.ROOM_BYTES", 3000)
    chunked = causal_map(*loaders, FACTS[:4], FACTS[4:6], 0, progress.append)
    assert len(loads) > 8 and np.diff(progress).min() > -1e-9 and progress[-1] == pytest.approx(1)
    stored = chunked[0].arrays() | chunked[1].arrays()
    for first, second in zip(whole, (CausalMap.of(stored), Restoration.of(stored)), strict=True):
        for name, values in first.arrays().items():
            np.testing.assert_allclose(values, second.arrays()[name], atol=1e-4)


def test_a_model_on_two_devices_gives_the_same():
    def figures(original, other):
        loaders = given(original, other)
        return layer_falls(*loaders, FACTS[:2]), causal_map(*loaders, FACTS[:2], [], 0)[0].attribution

    expected, networks = figures(tiny.model(), tiny.model(seed=1)), [tiny.network(), tiny.network(seed=1)]
    with SecondDevice():
        for network in networks:
            move_far(network.model.layers[1], network.model.norm, network.lm_head)
        split = figures(*(LanguageModel(network, tiny.tokenizer()) for network in networks))
    for ours, theirs in zip(split, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("value", "answer", "scored"),
    [("Oslo", "In Oslo, yes, Oslo.", " Oslo"), ("", "In Oslo.", " In Oslo."), ("Rome", "No.", " No.")],
)
def test_the_first_mention_of_the_value_is_scored_or_else_the_answer(value, answer, scored):
    prompter, fact = tiny.model().prompter, Fact("a", value=value, question="Oslo?", answer=answer)
    text = value_text(prompter, fact)
    assert prompter.tokenizer.decode(text.ids[text.start :]).strip() == scored.strip()
    assert text.ids == prompter.encode(fact.passage).ids[: len(text)]


def test_what_cannot_be_patched_is_refused_with_its_cause():
    model = tiny.model()
    for other, cause in ((tiny.model(layers=3), "one shape"), (tiny.model(chat=True), "same tokens")):
        with pytest.raises(Incomparable, match=cause):
            layer_falls(*given(model, other), FACTS[:1])
    for facts, parts, cause in (
        ([], [Component(0, 0)], "forget facts"),
        ([Fact("a", question="Who?")], [Component(0, 0)], "needs answers"),
        (FACTS[:1], [], "at least one"),
        (FACTS[:1], [Component(0, 4)], "no head 4 in layer 0"),
        (FACTS[:1], [Component(-1, None)], "no MLP in layer -1"),
    ):
        with pytest.raises(UserError, match=cause):
            restore_parts(*given(model, model), facts, [], parts, 0)


def test_depth_by_hand():
    reference = np.array([[0.05, 1, 3], [0.01, 2, 2], [0, -1, 0.04]])
    falls = np.array([[9, 0.5, 6], [9, -2, 1], [9, 9, 9]])
    erased = depth(falls, reference, ["a", "b", "c"])
    assert erased.by_fact == [3.5 / 4, 1 / 4, None]
    assert erased.ratio_by_fact == [6.5 / 4, -1 / 4, None]
    assert erased.erased_by_layer == [None, 0.5 / 3, 4 / 5]
    assert erased.ratio_by_layer == [None, -1.5 / 3, 7 / 5]
    assert (erased.score.value, erased.ratio.value) == (4.5 / 8, 5.5 / 8)
    assert erased.score.low < 0.25 and erased.score.high > 0.875 and erased.ratio.interval == [-0.25, 1.625]
    assert depth(falls[2:], reference[2:], ["c"]) is None


def test_no_identity_ranks_its_own_parts():
    attribution = np.array([[[9.0, 0, 0]], [[9, 0, 0]], [[0, 1, 2]]])
    assert held_out_ranks(attribution, np.array([0, 0, 1])).tolist() == [[2, 1, 0], [2, 1, 0], [0, 1, 2]]
    assert held_out_ranks(attribution[1:], np.array([0, 0])).tolist() == [[2, 1, 0], [0, 1, 2]]
    assert held_out_ranks(attribution[2:], np.array([0])).tolist() == [[2, 1, 0]]


def test_agreement_and_the_overlap_with_lahis_by_hand():
    gains = np.array([[4.0, 0, 0, 0, 9], [0, 3, 0, -1, 1]])
    causal = CausalMap(gains[None], np.array([0, 6, 4]), np.array([[2.0, -1, 3]]))
    assert [(part.layer, part.head) for part in causal.confirmed()] == [(0, None), (0, 0), (1, 1)]
    agreement = causal.agreement()
    assert agreement.correlation == pytest.approx(32 / (62 * 26) ** 0.5)
    assert (agreement.rank_correlation, agreement.same_sign) == pytest.approx((1, 2 / 3))

    same = lahis_overlap(gains, gains[:, :4], k=1)
    assert (same.causal, same.shared, same.expected) == (2, 2, 0.5)
    assert (same.p_value, same.rank_correlation) == pytest.approx((1 / 16, 1))
    half = lahis_overlap(gains, np.eye(4)[[0, 0]], k=1)
    assert (half.shared, half.p_value) == pytest.approx((1, 7 / 16))
    assert lahis_overlap(gains, gains[:, :4], k=5).p_value == pytest.approx(1)
    assert lahis_overlap(0 * gains, gains[:, :4], k=1).rank_correlation is None


def test_pages_can_read_the_results_without_torch():
    modules = "unlearnscope.audit.patching.depth, unlearnscope.audit.patching.parts"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True
    )
