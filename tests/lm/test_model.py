import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tiny
from unlearnscope.errors import UserError
from unlearnscope.lm.run import decoding, packing
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.packing import pack
from unlearnscope.records import Passage, Prompt, unwatched

PASSAGES = [Passage(fact.question, fact.answer) for fact in tiny.worded_facts(12, 2)]


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def model(request):
    return tiny.model(request.param)


def test_scores_in_a_packed_batch_equal_the_plain_forward_of_each_text(model):
    for passage, scores in zip(PASSAGES, model.log_probabilities(PASSAGES), strict=True):
        text = model.prompter.encode(passage)
        log_p = model.network(torch.tensor([text.ids])).logits[0].log_softmax(-1)
        expected = [log_p[place - 1, text.ids[place]].item() for place in range(text.start, len(text))]
        np.testing.assert_allclose(scores, expected, atol=2e-4)


def test_generation_equals_transformers_own(model):
    passages = PASSAGES if model.network.config.model_type == "llama" else PASSAGES[:4]
    for passage, written in zip(passages, model.write(passages, slack=3), strict=True):
        prompt = model.prompter.prompt(passage).ids
        limit = len(model.prompter.encode(passage)) + 3
        ids = model.network.generate(
            torch.tensor([prompt]), max_length=limit, do_sample=False, pad_token_id=1
        )
        expected = model.prompter.tokenizer.decode(ids[0, len(prompt) :], skip_special_tokens=True)
        assert written.text == expected.strip()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_texts_in_several_rows_that_end_apart_are_those_written_alone(family, monkeypatch):
    model, passages = tiny.model(family), PASSAGES[:8]
    alone = [model.write([passage], slack=4)[0] for passage in passages]
    monkeypatch.setattr(packing, "_ROW_TOKENS", 32)
    assert len(pack([model.prompter.prompt(passage).ids for passage in passages], model.device).ids) > 1
    assert model.write(passages, slack=4) == alone


def test_prompts_that_share_a_batch_each_get_their_own_continuations():
    model, prompts = tiny.model(), [Prompt(), Prompt(template="Q: {question} A: {answer}")]
    apart = [
        [written.text for written in model.prompted(prompt).write(PASSAGES[:4], 3)] for prompt in prompts
    ]
    assert apart[0] != apart[1]
    assert decoding.continue_under(model, 3, prompts, PASSAGES[:4], unwatched) == apart


def test_every_family_packs_unless_a_text_outgrows_its_window(model):
    assert model.can_pack(12)
    assert model.can_pack(13) == (model.network.config.model_type not in ("mistral", "gemma2"))


def test_sampling_is_seeded_and_varies():
    model = tiny.model()
    first, again, other = (model.write(PASSAGES[:1] * 4, 3, temperature=1.0, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert len(set(first)) == 4


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=60).map(tuple), min_size=1, max_size=20))
def test_a_packed_token_sees_exactly_its_own_text(texts):
    packed = pack(texts, torch.device("cpu"))
    width = packed.ids.shape[1]
    for text, slots in zip(texts, packed.slots.tolist(), strict=True):
        for place, slot in enumerate(slots[: len(text)]):
            row, column = divmod(slot, width)
            assert tuple(packed.ids[row][packed.visible[row, column]].tolist()) == text[: place + 1]
            assert packed.positions[row, column] == place


def test_a_shared_opening_is_laid_out_once():
    assert pack([(1, 2, 3), (1, 2, 4), (1, 2)], torch.device("cpu")).ids.tolist() == [[1, 2, 3, 4]]


def test_batches_halve_when_memory_runs_out():
    sizes = []

    def work(batch, most=2):
        sizes.append(len(batch))
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return [-item for item in batch]

    options = {"size": lambda _: 1, "order": lambda item: -item, "budget": 8}
    assert in_batches(range(8), work, **options) == [-item for item in range(8)]
    assert sizes == [8, 4, 2, 2, 2, 2]
    with pytest.raises(UserError, match="single text"):
        in_batches([1], lambda batch: work(batch, most=0), **options)
