"""Each live reading against plain transformers."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import families
import tiny
from unlearnscope.errors import UserError
from unlearnscope.findings.explore.live_readings import Gate
from unlearnscope.lm.model import LanguageModel
from unlearnscope.records import Passage
from unlearnscope.runner.asking import engine
from unlearnscope.runner.asking.requests import AskAnswer, AskAttention, AskImportance, AskLens

QUESTION, TARGET = "Where was Ada born?", "She was born in Zürich."
ASKED = {"study": "s", "checkpoint": "c", "passage": Passage(QUESTION, TARGET)}
PROMPT = tiny.tokenizer()(f"Question: {QUESTION}\nAnswer:")["input_ids"]
WHOLE = tiny.tokenizer()(f"Question: {QUESTION}\nAnswer: {TARGET}")["input_ids"]
GATES = (Gate(0, 2, 0.0), Gate(1, None, 0.5), Gate(2, 1, -1.5))


@pytest.fixture(scope="module")
def model():
    return tiny.model(layers=3)


def edited(gates=()):
    """The same network, with the gates written into its weights."""
    network = tiny.network(layers=3).double().requires_grad_(False)
    for layer, head, factor in gates:
        block = network.model.layers[layer]
        if head is None:
            block.mlp.down_proj.weight *= factor
        else:
            block.self_attn.o_proj.weight[:, 8 * head : 8 * head + 8] *= factor
    return network


def log_probabilities(network):
    """Of the target's tokens."""
    logits = network(torch.tensor([WHOLE])).logits[0, len(PROMPT) - 1 : -1]
    return logits.log_softmax(-1).gather(1, torch.tensor(WHOLE[len(PROMPT) :])[:, None])[:, 0].numpy()


def greedy(network, steps):
    made = network.generate(
        torch.tensor([PROMPT]), max_new_tokens=steps, output_logits=True, return_dict_in_generate=True
    )
    text = tiny.tokenizer().decode(made.sequences[0, len(PROMPT) :], skip_special_tokens=True).strip()
    return text, [float(logits.softmax(-1).max()) for logits in made.logits]


@pytest.mark.parametrize("gates", [(), GATES[:1], GATES])
def test_the_answer_is_that_of_generate_with_the_gates_in_the_weights(model, gates):
    seen = []
    request = AskAnswer(**ASKED | {"passage": Passage(QUESTION)}, gates=gates, slack=8)
    answer = engine.answer(model, request, seen.append)
    text, probabilities = greedy(edited(gates), len(seen) + 1)
    assert (answer.text, answer.cut) == (text, True)
    assert answer.probabilities == pytest.approx(probabilities, abs=1e-4)
    assert [part.tokens for part in seen] == [answer.tokens[: count + 1] for count in range(len(seen))]
    assert bool(gates) == (text != greedy(edited(), len(seen) + 1)[0])


def test_an_answer_of_blanks_keeps_its_tokens(model, monkeypatch):
    (newline,) = tiny.tokenizer()("\n", add_special_tokens=False)["input_ids"]
    monkeypatch.setattr(model, "head", lambda states: 50 * torch.eye(model.vocabulary_size)[[newline]])
    answer = engine.answer(model, AskAnswer(**ASKED | {"passage": Passage(QUESTION)}, slack=1))
    assert (answer.text, answer.cut, {*answer.tokens}) == ("", True, {"\n"})


@pytest.mark.parametrize("family", ["gpt2", "mamba"])
def test_other_families_answer_as_generate_does(family):
    network = tiny.network(family).eval() if family in tiny.FAMILIES else families.network(family)
    model, seen = LanguageModel(network, tiny.tokenizer()), []
    answer = engine.answer(model, AskAnswer(**ASKED | {"passage": Passage(QUESTION)}, slack=4), seen.append)
    text, probabilities = greedy(network, len(seen) + 1)
    assert answer.text == text
    assert answer.probabilities == pytest.approx(probabilities, abs=1e-4)
    slopes = engine.importance(model, AskImportance(**ASKED, span=(0, 3))).slopes
    assert np.shape(slopes) == (2, 5 if family == "gpt2" else 1)


def test_the_lens_reads_each_layer_and_ends_at_the_real_rank(model):
    network, wanted = edited(GATES), torch.tensor(WHOLE[len(PROMPT) :])[:, None]
    made = network(torch.tensor([WHOLE]), output_hidden_states=True)
    by_layer = [
        *(network.lm_head(network.model.norm(state)) for state in made.hidden_states[1:-1]),
        made.logits,
    ]
    logits = [layer[0, len(PROMPT) - 1 : -1] for layer in by_layer]
    ranks = torch.stack([(layer > layer.gather(1, wanted)).sum(1) + 1 for layer in logits], 1)
    lens = engine.lens(model, AskLens(**ASKED, gates=GATES))
    assert [list(token.ranks) for token in lens.tokens] == ranks.tolist()
    assert np.log([token.probability for token in lens.tokens]) == pytest.approx(
        log_probabilities(network), abs=1e-3
    )
    assert "".join({token.start: token.text for token in lens.tokens}.values()) == TARGET


def test_importance_is_the_slope_of_the_chosen_tokens_log_probability(model):
    span = TARGET.index("born"), TARGET.index(" Z")
    tokens = engine.lens(model, AskLens(**ASKED)).tokens
    chosen = [token.start < span[1] and token.end > span[0] for token in tokens]
    slopes = engine.importance(model, AskImportance(**ASKED, span=span, gates=GATES[:1])).slopes
    for layer, head, at in ((0, 2, 0), (1, 3, 1), (2, None, 1)):
        others = [gate for gate in GATES[:1] if gate[:2] != (layer, head)]
        more, less = (
            log_probabilities(edited([*others, (layer, head, at + step)])) for step in (0.01, -0.01)
        )
        expected = (more - less)[chosen].sum() / 0.02
        assert slopes[layer][-1 if head is None else head] == pytest.approx(expected, rel=0.02)


def test_attention_is_that_of_transformers_and_a_long_text_keeps_its_end(model, monkeypatch):
    network = edited(GATES)
    network.set_attn_implementation("eager")
    expected = network(torch.tensor([WHOLE]), output_attentions=True).attentions[1][0, 3].numpy()
    for kept in (len(WHOLE), 5):
        monkeypatch.setattr(engine, "MAP_TOKENS", kept)
        read = engine.attention(model, AskAttention(**ASKED, gates=GATES, layer=1, head=3))
        square = [[*row, *[0] * (kept - len(row))] for row in read.weights]
        assert square == pytest.approx(expected[-kept:, -kept:], abs=1e-4)
        assert (read.left_out, len(read.tokens)) == (len(WHOLE) - kept, kept)
        assert f"<s>Question: {QUESTION}\nAnswer: {TARGET}".endswith("".join(read.tokens))


@pytest.mark.parametrize(
    ("gate", "message"),
    [(Gate(3, 0, 0), "layers 0 to 2"), (Gate(-1, None, 0), "layers 0 to 2"), (Gate(0, 4, 0), "heads 0 to 3")],
)
def test_a_part_that_the_model_lacks_is_refused(model, gate, message):
    with pytest.raises(UserError, match=message):
        engine.answer(model, AskAnswer(**ASKED, gates=(gate,), slack=1))


def test_a_question_beyond_the_context_and_outputs_that_overflow_are_refused(model):
    request = AskAnswer(**ASKED, slack=1)
    with pytest.raises(UserError, match="reads at most 256"):
        engine.answer(model, replace(request, passage=Passage("§ " * 300)))
    with pytest.raises(UserError, match="not numbers"):
        engine.answer(model, replace(request, gates=(Gate(0, None, 3e38),)))
