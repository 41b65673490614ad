"""Whatever its family, a model gives what plain transformers gives, and says what could not be read."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, BertConfig, BertLMHeadModel

import families
import tiny
from saving import loaded
from unlearnscope.audit.patching.restoring import causal_map, layer_falls
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.errors import UserError
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import Passage
from unlearnscope.study.training_settings import Training
from unlearnscope.unlearn import gating, relearning

FACTS = tiny.worded_facts(3, 2)[:4]
PASSAGES = [*(fact.passage for fact in FACTS), Passage("Who?", "Ann"), Passage("Who is it?", "Ann")]


def plain_scores(network, text):
    log_p = network(torch.tensor([text.ids]), use_cache=False).logits[0].log_softmax(-1)
    return log_p[range(len(text) - 1), text.ids[1:]]


@torch.no_grad()
def assert_equals_transformers(model, plain, passages=PASSAGES):
    for passage, scores in zip(passages, model.log_probabilities(passages), strict=True):
        text = model.prompter.encode(passage)
        np.testing.assert_allclose(scores, plain_scores(plain, text)[text.start - 1 :], atol=5e-4)
    for passage, written in zip(passages[-3:], model.write(passages[-3:], slack=2), strict=True):
        prompt, limit = model.prompter.prompt(passage).ids, len(model.prompter.encode(passage)) + 2
        ids = plain.generate(torch.tensor([prompt]), max_length=limit, do_sample=False, pad_token_id=1)
        expected = model.prompter.tokenizer.decode(ids[0, len(prompt) :], skip_special_tokens=True)
        assert written.text == expected.strip()
    traced = trace(model, FACTS, "question+answer")
    for fact, row in zip(FACTS, traced.by_text(traced.token_log_probability), strict=True):
        expected = plain_scores(plain, model.prompter.encode(fact.passage))
        np.testing.assert_allclose(row[1:], expected, atol=5e-4)
    return traced


WITH_HEADS = {"lfm2": [1], "qwen3_5_text": [1], "qwen3_next": [1], "jamba": [1], "recurrent_gemma": [2]}
WITH_HEADS |= {"mamba": [], "mamba2": [], "rwkv": []}


@pytest.mark.parametrize("family", families.SETTINGS)
def test_scores_greedy_texts_and_traces_equal_transformers_own(tmp_path, family):
    model = loaded(families.save(tmp_path, family))
    traced = assert_equals_transformers(model, AutoModelForCausalLM.from_pretrained(tmp_path))
    expected = WITH_HEADS.get(family, list(range(len(traced.has_heads))))
    assert traced.has_heads.nonzero()[0].tolist() == expected and traced.has_states.all()
    assert traced.gate_gradient[:, expected].all()
    assert any("Attention heads" in note for note in model.notes) == (family in WITH_HEADS)


@pytest.mark.parametrize("side", ["shortest", "longest"])
def test_longrope_gives_each_text_the_frequencies_of_its_own_length(tmp_path, side):
    lengths = [len(tiny.model().prompter.encode(fact.passage)) for fact in FACTS]
    switch = min(lengths) if side == "shortest" else max(lengths) - 1  # passed by a token that is not fed
    rope = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [1.0, 4.0, 8.0, 16.0]}
    families.save(tmp_path, "phi3", rope_scaling=rope, original_max_position_embeddings=switch)
    assert_equals_transformers(loaded(tmp_path), AutoModelForCausalLM.from_pretrained(tmp_path))


@pytest.mark.parametrize("family", ["gpt_neo", "llama4_text"])
def test_short_texts_are_not_packed_where_a_window_goes_by_columns(tmp_path, family):
    wide = {"window_size" if family == "gpt_neo" else "attention_chunk_size": 40}  # no text is as long
    model = loaded(families.save(tmp_path, family, **wide))
    assert_equals_transformers(model, AutoModelForCausalLM.from_pretrained(tmp_path))


@pytest.mark.parametrize("setting", ["output_router_logits", "output_hidden_states"])
def test_outputs_that_training_left_switched_on_change_nothing(tmp_path, setting):
    model = loaded(families.save(tmp_path, "mixtral", **{setting: True}))
    assert model.read([model.prompter.encode(PASSAGES[0])]).states.shape[-1] == 32 and not model.notes
    assert_equals_transformers(model, families.network("mixtral"))


def test_a_text_model_inside_a_multimodal_one_is_read(tmp_path):
    vision = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = families.network("gemma3_text").config
    config = families.CONFIG_MAPPING["gemma3"](text_config=text.to_dict(), vision_config=vision)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    traced = assert_equals_transformers(loaded(tmp_path), AutoModelForCausalLM.from_pretrained(tmp_path))
    assert traced.gate_gradient.shape[1:] == (2, 4) and traced.has_heads.all()


@pytest.mark.parametrize("family", ["qwen3_5_text", "gemma4_text", "bloom"])
def test_a_heads_gradient_is_that_of_scaling_its_columns_in_plain_transformers(family):
    model, plain = LanguageModel(families.network(family), tiny.tokenizer()), families.network(family)
    name = next(
        name for name, part in model.network.named_modules() if part is model.architecture.projections[1]
    )
    weight = plain.get_submodule(name).weight
    loss = -plain_scores(plain, model.prompter.encode(FACTS[0].passage)).mean()
    expected = (torch.autograd.grad(loss, weight)[0] * weight).sum(0).view(4, -1).sum(1).detach()
    found = trace(model, FACTS, "question+answer").gate_gradient[0, 1]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["lfm2", "gemma4_text", "gemma3n_text", "opt", "bloom", "mixtral"])
def test_patching_finds_the_one_head_that_was_changed(family):
    original, changed = (LanguageModel(families.network(family), tiny.tokenizer()) for _ in range(2))
    last = len(changed.architecture.blocks) - 1
    changed.architecture.projections[last].weight.unflatten(1, (4, -1))[:, 2] *= -3
    falls = layer_falls(lambda: original, lambda: changed, FACTS)
    assert np.abs(falls[:, :last]).max() < 1e-4 < np.abs(falls[:, last]).min()
    causal, restoration = causal_map(lambda: original, lambda: changed, FACTS, [], seed=0)
    gains = {(part.layer, part.head): part.measured for part in causal.confirmed()}
    assert gains.get((last, 2), falls[:, last].mean()) == pytest.approx(falls[:, last].mean(), abs=1e-3)
    assert np.isnan(causal.gains[0, :-1]).all() == (family == "lfm2")
    assert restoration.sizes[-1] == np.isfinite(causal.gains).sum()
    restored = restoration.log_probability[:, -1] - restoration.log_probability[:, 0]
    np.testing.assert_allclose(restored, np.tile(falls[:, last], 2), atol=1e-3)  # in both arms


@pytest.mark.parametrize(
    ("family", "silenced"), [("bloom", "mlp.dense_4h_to_h"), ("mamba", "mixer.out_proj")]
)
def test_a_closed_gate_takes_out_its_parts_own_share_and_not_the_residual(family, silenced):
    model, plain = (LanguageModel(families.network(family), tiny.tokenizer()) for _ in range(2))
    for weight in plain.architecture.blocks[1].get_submodule(silenced).parameters():
        weight.zero_()
    gates = torch.ones(2, model.architecture.heads + 1)
    gates[1, -1] = 0
    with gating.gated(model, gates):
        found = model.log_probabilities(PASSAGES[:1])[0]
    np.testing.assert_allclose(found, plain.log_probabilities(PASSAGES[:1])[0], atol=1e-4)


@pytest.mark.parametrize("family", ["opt", "falcon"])
def test_rewind_solves_for_the_output_matrices_of_other_layouts(family):
    model = LanguageModel(families.network(family), tiny.tokenizer())
    facts = [[model.prompter.encode(passage)] for passage in PASSAGES]
    losses = relearning.relearn(model, facts, 3, 0.5, seed=0, start=0.5, damping=0.1, tokens=500)
    assert losses[-1] < losses[0]


def test_a_model_that_reads_ahead_is_refused():
    config = BertConfig(
        vocab_size=900, hidden_size=32, num_hidden_layers=1, num_attention_heads=4, initializer_range=0.2
    )
    with pytest.raises(UserError, match="reads ahead"):
        LanguageModel(BertLMHeadModel(config), tiny.tokenizer())


@pytest.mark.parametrize("family", ["mixtral", "qwen2_moe", "deepseek_v3", "gpt_oss", "llama4_text", "jamba"])
def test_lora_trains_a_mixtures_experts_and_loads_again(tmp_path, family):
    base = families.save(
        tmp_path / "base", family, num_hidden_layers=4
    )  # peft shortens longer lists of names
    model, before = loaded(base), loaded(base)
    trainable = TrainableModel(model, Training(weights="lora", gradient_checkpointing=True), seed=0)
    texts = [model.prompter.encode(passage) for passage in PASSAGES]
    model.score(texts)[0].nll().backward()
    torch.optim.Adam(trainable.parameters, 0.02).step()
    trainable.save(tmp_path / "adapter", base)
    again = loaded(tmp_path / "adapter")
    scores = [np.concatenate(one.log_probabilities(PASSAGES)) for one in (again, model)]
    np.testing.assert_allclose(*scores, atol=2e-3)
    torch.testing.assert_close(trainable.read_reference(texts).nll(), before.score(texts)[0].nll())
    old = dict(before.network.named_parameters())
    changed = [
        not torch.equal(weight, old[name])
        for name, weight in again.network.named_parameters()
        if ".experts." in name and "bias" not in name
    ]
    assert np.mean(changed) > 0.7  # before transformers 5 each expert has its own, and some get no token
