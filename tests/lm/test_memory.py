"""What saves time or memory changes no result, and does save it."""

import random

import numpy as np
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from transformers import LlamaConfig

import tiny
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.benchmarks.text_scores import attack_scores
from unlearnscope.errors import UserError
from unlearnscope.lm import memory
from unlearnscope.lm.devices import pick_dtype
from unlearnscope.lm.run import batching
from unlearnscope.lm.run.batching import activation_bytes, batch_tokens, in_batches
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.lm.run.sharing import Openings
from unlearnscope.lm.source import ModelSource
from unlearnscope.lm.trainable import ReferenceStates, TrainableModel
from unlearnscope.records import Passage, unwatched
from unlearnscope.stages.memory_needs import method_needs, peak_bytes
from unlearnscope.study.settings import ModelSettings, Teaching, Unlearning
from unlearnscope.study.study_file import check_study
from unlearnscope.unlearn import methods
from unlearnscope.unlearn.step import Example, Step

CPU, MPS, CUDA = map(torch.device, ("cpu", "mps", "cuda"))
FACTS = tiny.worded_facts(4, 2)


def encoded(model):
    return [model.prompter.encode(Passage(fact.question, fact.answer)).wholly_scored() for fact in FACTS]


def watch(module):
    """The shapes of its inputs, as they come."""
    shapes = []
    module.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    return shapes


def kl_step(logit_rows, **settings):
    """The loss, the gradient, and the bytes of activations that wait for the backward pass."""
    model = tiny.model()
    model.logit_rows = logit_rows
    trainable, examples = (
        TrainableModel(model, Teaching(**settings), seed=0),
        list(map(Example, encoded(model))),
    )
    trainable.keep_reference()
    for weight in trainable.parameters:
        weight.data.add_(0.05 * torch.randn_like(weight))
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = methods.kl_minimization(Step(trainable, examples[:4], examples[4:], random.Random(0), 0), 1.0)
    loss.backward()
    for weight in model.network.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    return loss, torch.cat([weight.grad.flatten() for weight in trainable.parameters]), sum(kept.values())


@pytest.mark.parametrize("weights", ["full", "lora"])
def test_chunked_logits_and_checkpoints_give_the_same_gradient_and_keep_less(weights):
    whole, chunked = kl_step(10**6, weights=weights), kl_step(20, weights=weights)
    checkpointed = kl_step(20, weights=weights, gradient_checkpointing=True)
    for lean in (chunked, checkpointed):
        torch.testing.assert_close(lean[:2], whole[:2], atol=1e-4, rtol=1e-4)
    assert chunked[2] < 0.7 * whole[2]
    assert checkpointed[2] < 0.25 * chunked[2]


def test_a_trace_is_the_same_in_any_batches_and_chunks():
    model = tiny.model(chat=True)
    expected = trace(model, FACTS, "question+answer").arrays()
    model.batch_tokens, model.logit_rows = 2, 3  # each text alone, so that nothing is shared
    heads = watch(model.network.lm_head)
    for name, values in trace(model, FACTS, "question+answer").arrays().items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-3, atol=1e-4, err_msg=name)
    assert max(shape[-2] for shape in heads) == 3


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
def test_the_trace_of_a_long_text_keeps_no_attention_map(family):
    model, fact, kept = tiny.model(family), FACTS[0], []
    length = len(model.prompter.encode(fact.passage))

    def keep(tensor):
        kept[-1] += tensor.shape == (1, 4, length, length)
        return tensor

    traces = []
    for model.batch_tokens in (2 * length, 2 * length - 2):
        kept.append(0)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            traces.append(trace(model, [fact], "question+answer").arrays())
    assert kept[0] and not kept[1]
    np.testing.assert_equal(*traces)


def test_training_checkpoints_by_itself_where_memory_is_short(monkeypatch):
    roomy = kl_step(20, weights="lora")
    monkeypatch.setattr(batching, "device_bytes", lambda _: 10**6)
    cramped = kl_step(20, weights="lora")
    torch.testing.assert_close(cramped[:2], roomy[:2])
    assert cramped[2] < 0.25 * roomy[2]


def llama_8b():
    shape = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}
    return LlamaConfig(vocab_size=128256, num_hidden_layers=32, num_attention_heads=32, **shape)


def test_8b_is_audited_and_unlearned_with_lora_on_80_gb():
    footprint, parameters = memory.Footprint(llama_8b(), CUDA, 80 * 10**9), 8_030_261_248
    lora, full = (Unlearning(method="npo", weights=weights) for weights in ("lora", "full"))
    assert footprint.audit("bfloat16", 64).weights == 2 * parameters
    for tokens in (64, 4096):
        assert 4 * parameters < footprint.audit("float32", tokens).total < 80e9
    assert footprint.training("float32", 512, lora).total < 80e9
    assert footprint.training("float32", 64, lora).training == 12 * 16 * 32 * 81920
    assert footprint.training("bfloat16", 64, full).training == 16 * parameters
    assert footprint.training("bfloat16", 64, full, reference=False).training == 12 * parameters
    assert footprint.training("float32", 64, full, layers=3).training == 16 * 3 * 218_112_000


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
def test_the_estimate_follows_what_training_keeps(family):
    model = tiny.model(family, width=128, layers=8)
    settings, kept = Teaching(batch_size=4), {}
    TrainableModel(model, settings, 0)
    texts = [Encoded(tuple(range(first, first + 17)), 16) for first in range(8)]

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        _scores = model.score(texts)
    for weight in model.network.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    estimate = memory.Footprint(model.network.config, CPU, 10**10).training("float32", 16, settings)
    logits = 4 * 4 * 8 * 16 * model.vocabulary_size
    assert (estimate.working - logits) * 8 / 9 == pytest.approx(sum(kept.values()), rel=0.2)


def test_what_cannot_fit_is_refused_from_the_config_with_what_would(tmp_path, monkeypatch):
    llama_8b().save_pretrained(tmp_path)
    source, teaching = ModelSource(tmp_path), Teaching()

    def check(gb, training=None, source=source, **settings):
        monkeypatch.setattr(memory, "device_bytes", lambda _: gb * 10**9)
        return memory.check_memory(source, ModelSettings(device="cpu", **settings), 64, training)

    assert 32e9 < check(48).total < 48e9
    with pytest.raises(UserError, match=r'cpu has 24.0 GB. This would fit: precision = "bfloat16" \(\d'):
        check(24)
    with pytest.raises(UserError, match=r'Training .* would fit: weights = "lora"'):
        check(48, teaching)
    with pytest.raises(UserError, match="larger machine"):
        check(12, teaching)
    with pytest.raises(UserError, match=r"Merging .* 32.1 GB of main memory"):
        check(24, source=ModelSource(tmp_path, (tmp_path,)), precision="bfloat16")


def test_conrep_counts_its_views_and_is_not_told_to_accumulate(tmp_path, monkeypatch):
    llama_8b().save_pretrained(tmp_path)

    def check(gb, **settings):
        monkeypatch.setattr(memory, "device_bytes", lambda _: gb * 10**9)
        entry = Unlearning(weights="lora", gradient_checkpointing=True, **settings)
        model = ModelSettings(device="cpu")
        return memory.check_memory(ModelSource(tmp_path), model, 256, entry, **method_needs(entry))

    assert check(80, method="conrep", batch_size=8) == check(80, method="npo", batch_size=20)
    with pytest.raises(UserError, match=r"would fit: [^;]*batch_size = 2") as refusal:
        check(38, method="conrep")
    assert "accumulation" not in str(refusal.value)


def test_tokens_are_shared_only_if_their_whole_past_is():
    openings = Openings([(1, 2, 3), (1, 4, 3), (1, 2)], CPU)
    assert openings.firsts[openings.kinds].tolist() == [0, 1, 2, 0, 4, 5, 0, 1, 1]


@pytest.mark.parametrize(("room", "passes"), [(10**6, 3), (0, 4)])
def test_the_reference_reads_a_text_once_if_there_is_room(room, passes):
    model, states = tiny.model(), ReferenceStates(room)
    texts = encoded(model)
    asked = [(texts[:3], None), (texts[1:5] * 2, None), (texts[:5], None), (texts[:2], 0)]
    expected = [model.read(*one) for one in asked]
    embeddings = watch(model.network.get_input_embeddings())
    for one, plain in zip(asked, expected, strict=True):
        reading = states.read(model, *one)
        torch.testing.assert_close(reading.real_states(), plain.real_states(), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(reading.log_probability(), plain.log_probability(), atol=1e-3, rtol=1e-4)
    assert len(embeddings) == passes


def test_padding_counts_against_a_batchs_budget():
    batches, shares = [], []
    options = {"size": int, "order": lambda size: -size, "budget": 10, "advance": shares.append}
    in_batches([1, 5, 1, 1], lambda batch: batches.append(batch) or batch, padded=True, **options)
    assert (batches, shares) == ([[5, 1], [1, 1]], [0.75, 1.0])


def test_a_gpus_batch_follows_its_room_and_the_models_shape():
    with torch.device("meta"):
        blocks = tiny.network().model.layers
    # Queries and outputs 32 x 32, keys and values 16 x 32, three of 64 x 32; two layers of float32.
    assert sum(activation_bytes(blocks).values()) == (2 * 64 + 2 * 48 + 3 * 96) * 2 * 4
    gb, llama_8b = 10**9, 32 * 81920 * 2
    for device, batches in (
        (CUDA, [256, 1024, 8192, 32768]),
        (MPS, [256, 1024, 8192, 8192]),
        (CPU, [1024] * 4),
    ):
        assert [batch_tokens(device, [(room * gb, llama_8b)]) for room in (0, 8, 64, 999)] == batches
    assert batch_tokens(CUDA, [(64 * gb, llama_8b), (8 * gb, llama_8b)]) == 1024


@pytest.mark.parametrize(("gb", "batches"), [(40, 0.5), (64, 2), (128, 8)])
def test_a_macs_estimate_is_for_the_batch_that_it_runs(gb, batches):
    def estimate(device, gb):
        return memory.Footprint(llama_8b(), device, gb * 10**9).audit("float32", 64)

    assert estimate(MPS, gb).working == pytest.approx(batches * estimate(MPS, 48).working, rel=0.1)
    assert estimate(MPS, gb).total < gb * 1e9


def test_a_benchmarks_long_texts_and_gradients_count_in_the_estimate(tmp_path, monkeypatch):
    llama_8b().save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "device_bytes", lambda _: 80 * 10**9)

    def peak(name):
        settings = {"model": {"audited": "m", "device": "cpu"}, "benchmark": {"name": name}}
        study = check_study({"name": "large", **settings, "audit": {"effort": "quick"}})
        return peak_bytes(study, study.checkpoints, lambda _: ModelSource(tmp_path), 32)

    embeddings_and_head = 2 * 4 * 128256 * 4096
    assert peak("wmdp") + embeddings_and_head < peak("tofu") < peak("muse") < 48e9


@pytest.mark.parametrize("family", ["llama", "gpt2", "gpt_neox"])
def test_a_benchmark_attack_on_a_long_text_holds_no_layers_activations(family):
    model, scores, held = tiny.model(family, layers=8), [], []
    text, inputs = Encoded(tuple(range(5, 65)), 1), []
    for projection in model.architecture.projections:
        projection.register_forward_pre_hook(
            lambda _, given: inputs.append(StorageWeakRef(given[0].untyped_storage()))
        )
    model.network.get_output_embeddings().register_forward_hook(
        lambda *_: held.append(sum(not reference.expired() for reference in inputs))
    )
    for model.batch_tokens in (1024, 64):
        inputs.clear()
        scores.append(attack_scores(model, [text], unwatched))
    assert held == [8, 0]
    np.testing.assert_equal(*scores)


def test_auto_is_float32():
    assert (pick_dtype("auto"), pick_dtype("bfloat16")) == (torch.float32, torch.bfloat16)


@pytest.mark.parametrize("tokens", [64, 2048])
def test_every_attack_on_an_8b_model_fits_in_80_gb(tmp_path, monkeypatch, tokens):
    llama_8b().save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "device_bytes", lambda _: 80 * 10**9)

    def peak(effort):
        settings = {"model": {"audited": "m", "device": "cpu"}, "facts": {"generate": {}}}
        study = check_study({"name": "large", **settings, "audit": {"effort": effort}})
        return peak_bytes(study, study.checkpoints, lambda _: ModelSource(tmp_path), tokens)

    assert 32e9 < peak("quick") <= peak("full") < 80e9
