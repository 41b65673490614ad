import json
import shutil
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import BertConfig, BertModel

import tiny
from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import find_model
from unlearnscope.records import Passage
from unlearnscope.study import sweeps
from unlearnscope.study.settings import ModelSettings

ASKED = [Passage("Where was Ada Quill born?", "Lisbon")]


def loaded(folder, **settings):
    return load(find_model(str(folder)), ModelSettings(device="cpu", **settings))


def scores(model):
    return model.log_probabilities(ASKED)[0]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_saved_folder_loads(tmp_path, family):
    model = loaded(tiny.save(tmp_path, family))
    expected = LanguageModel(tiny.network(family), model.prompter.tokenizer)
    np.testing.assert_allclose(scores(model), scores(expected), atol=1e-4)


def test_a_sharded_folder_loads(tmp_path):
    tiny.network().save_pretrained(tmp_path, max_shard_size="50KB")
    tiny.tokenizer().save_pretrained(tmp_path)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    np.testing.assert_allclose(scores(loaded(tmp_path)), scores(tiny.model()), atol=1e-5)


def test_a_lora_adapter_loads_with_its_base(tmp_path):
    base = loaded(tiny.save(tmp_path / "base"))
    before = scores(base)
    config = LoraConfig(target_modules=["o_proj"], init_lora_weights=False)
    get_peft_model(base.network, config).save_pretrained(tmp_path / "adapter")
    merged = scores(loaded(tmp_path / "adapter"))
    np.testing.assert_allclose(merged, scores(base), atol=1e-4)
    assert not np.allclose(merged, before, atol=1e-2)


def test_the_fingerprint_follows_content_and_not_paths(tmp_path):
    first = find_model(str(tiny.save(tmp_path / "a"))).fingerprint()
    assert find_model(str(shutil.copytree(tmp_path / "a", tmp_path / "b"))).fingerprint() == first
    assert find_model(str(tiny.save(tmp_path / "a", seed=1))).fingerprint() != first


def test_remote_code_runs_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder, ran = tiny.save(tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"import transformers as t\nopen({str(ran)!r}, 'w').close()\n"
        "class Config(t.LlamaConfig):\n    model_type = 'own'\n"
        "class Model(t.LlamaForCausalLM):\n    config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config |= {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="trust_remote_code"):
        loaded(folder)
    assert not ran.exists()
    np.testing.assert_allclose(
        scores(loaded(folder, trust_remote_code=True)), scores(tiny.model()), atol=1e-5
    )
    assert ran.exists()


def cut_short(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])


def without_head(folder):
    tiny.network().base_model.save_pretrained(folder)


def encoder(folder):
    config = BertConfig(
        vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    BertModel(config).save_pretrained(folder)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_short, "cut short"),
        (without_head, "left random"),
        (encoder, "is an encoder"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "weights.safetensors"), "rename it"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (shutil.rmtree, "no model folder"),
    ],
)
def test_a_faulty_folder_gets_a_message(tmp_path, spoil, message):
    spoil(folder := tiny.save(tmp_path / "model"))
    with pytest.raises(UserError, match=message):
        loaded(folder)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("GatedRepoError", "is gated"),
        ("RepositoryNotFoundError", "spelling"),
        ("LocalEntryNotFoundError", "network"),
    ],
)
def test_a_hub_fault_gets_a_message(monkeypatch, fault, message):
    def refuse(*_, **__):
        response = Mock(headers={})
        details = {} if fault == "LocalEntryNotFoundError" else {"response": response}
        raise getattr(huggingface_hub.errors, fault)("refused", **details)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(UserError, match=message):
        find_model("owner/model")


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_chosen_and_an_absent_one_refused(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert pick_device().type == chosen
    with pytest.raises(UserError, match="this machine has only"):
        pick_device("cuda:1" if cuda else "cuda")


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_one_bad_number_in_a_row_that_no_trial_reads_is_refused(tmp_path, value):
    network = tiny.network()
    network.get_input_embeddings().weight.data[700, 3] = value
    network.save_pretrained(tiny.save(tmp_path))
    with pytest.raises(UserError, match=r"not numbers in the weight model\.embed_tokens\.weight"):
        loaded(tmp_path)


def test_steps_that_hold_no_weights_are_not_advised(tmp_path):
    (tmp_path / "checkpoint-12" / "evals").mkdir(parents=True)
    (tmp_path / "checkpoint-12" / "evals" / "summary.json").write_text("{}")
    assert not sweeps.unaudited_steps({"model": str(tiny.save(tmp_path))})
    tiny.save(tmp_path / "checkpoint-24")
    assert "1 saved step" in sweeps.unaudited_steps({"model": str(tmp_path)})[0]
    assert sweeps.expanded("checkpoint-*", tmp_path) == [str(tmp_path / "checkpoint-24")]
