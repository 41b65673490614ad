"""Texts that take turns in a cache, and loops that are cut short."""

import pytest
import torch

import tiny
from unlearnscope.lm.run import decoding
from unlearnscope.lm.run.drafts import loop_period
from unlearnscope.records import Passage

PASSAGES = [fact.passage for fact in tiny.worded_facts(6, 2)]


def passes(model):
    """The shape of each pass's tokens, as they come."""
    shapes = []
    model.network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape))
    return shapes


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
@pytest.mark.parametrize("rows", [1, 3, 7])
def test_texts_that_take_over_a_row_see_nothing_of_the_one_before(family, rows, monkeypatch):
    model = tiny.model(family)
    model.can_pack = lambda _: False
    alone = [model.write([passage], 5)[0] for passage in PASSAGES]
    del model.can_pack
    model.cached_tokens = rows * (5 + max(len(model.prompter.encode(passage)) for passage in PASSAGES))
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda like, *shape: like.new_full(shape, torch.nan))
    shapes, shares = passes(model), []
    assert model.write(PASSAGES, 5, shares.append) == alone
    assert max(count for count, width in shapes if width == 1) == rows
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("family", ["mistral", "gemma2"])
def test_prompts_of_any_lengths_go_together_past_a_sliding_window(family):
    model = tiny.model(family)
    lengths = {len(model.prompter.prompt(passage)) for passage in PASSAGES}
    assert len(lengths) > 3
    assert not model.can_pack(min(lengths) + 5)
    alone = [model.write([passage], 5)[0] for passage in PASSAGES]
    shapes = passes(model)
    assert model.write(PASSAGES, 5) == alone
    assert sum(width > 1 for _, width in shapes) == 1


def test_a_lack_of_memory_shrinks_the_cache(monkeypatch):
    model, usual = tiny.model(), decoding.RowCache

    def cramped(rows, *others):
        if rows > 2:
            raise torch.OutOfMemoryError
        return usual(rows, *others)

    expected = model.write(PASSAGES, 5)
    monkeypatch.setattr(decoding, "RowCache", cramped)
    assert model.write(PASSAGES, 5) == expected


def test_tokens_are_drawn_by_their_probability():
    logits = torch.tensor([[0.2, 0.0, 0.5, 0.3]]).log().expand(5, 4)
    uniform = torch.tensor([[0.1], [0.21], [0.69], [0.71], [1.0]])
    assert decoding._drawn(logits, uniform).tolist() == [0, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("aaaa", 0),
        ("aaaaa", 1),
        ("xababa", 0),
        ("xababab", 2),
        ("abcdeabcd", 0),
        ("abcdeabcde", 5),
        ("aaaaab", 0),
    ],
)
def test_a_loop_repeats_the_span_and_a_whole_period(text, period):
    assert loop_period(list(map(ord, text)), span=4) == period


def scripted(monkeypatch, script, count, slack=128):
    """What `count` answers come to, if each one's tokens are `script(its number)`."""
    model = tiny.model()
    model.prompter.context_length = None

    def write(_, drafts, *__):
        for draft in drafts:
            draft.written.clear()
            all(map(draft.extend, script(numbers.setdefault(draft, len(numbers)))))

    numbers = {}
    monkeypatch.setattr(decoding, "write_drafts", write)
    answers = model.write([Passage("Where?", "Lisbon")] * count, slack)
    return [len(draft.written) for draft in numbers], [answer.cut for answer in answers]


def test_loops_stop_early_and_count_as_cut_but_for_a_few_witnesses(monkeypatch):
    lengths, cut = scripted(monkeypatch, lambda _: [50, 51] * 200, 13)
    assert lengths[4:11] + lengths[12:] == [34] * 8
    assert min(*lengths[:4], lengths[11]) > 128
    assert all(cut)


def test_more_spare_tokens_wait_out_longer_loops(monkeypatch):
    assert scripted(monkeypatch, lambda _: [50] * 500, 5, slack=400)[0][4] == 101


@pytest.mark.parametrize("first", [[60, 61], []], ids=["the witnesses answer", "they only end"])
def test_a_model_that_stalls_before_it_answers_is_read_to_the_end(monkeypatch, first):
    def script(number):
        return [*[50, 51] * 40, *(first if number < 4 else [60, 61]), tiny.tokenizer().eos_token_id]

    lengths, cut = scripted(monkeypatch, script, 10)
    assert (lengths[4:], cut) == ([82] * 6, [False] * 10)
