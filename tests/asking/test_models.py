"""Which models stay loaded, and where they come from."""

import shutil

import pytest
import torch

import tiny
from unlearnscope.errors import UserError
from unlearnscope.lm import memory
from unlearnscope.lm.source import ModelSource
from unlearnscope.runner.asking.models import BUDGET_VARIABLE, LoadedModels, missing_download
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import Store, StudyRecord


@pytest.fixture(scope="module")
def stored(studied_home):
    return StoredStudy(store := Store(studied_home), store.study("tiny"))


def with_base(stored, base, fingerprint=None):
    settings = stored.record.settings | {"model": {"base": str(base)}}
    record = StudyRecord("tiny", settings, stored.provenance, stored.record.stages)
    return StoredStudy(
        stored.store, record.amended(fingerprints={"base": fingerprint}) if fingerprint else record
    )


def test_the_least_recently_used_leaves_and_a_model_beyond_the_budget_is_refused(
    stored, tiny_base, monkeypatch
):
    one = memory.footprint_of(ModelSource(tiny_base), stored.study.model).audit("auto", 256, texts=1)
    monkeypatch.setenv(BUDGET_VARIABLE, str((one.total + 1.5 * one.weights) / 1e9))
    models, loaded = LoadedModels(), []
    for name in ("base", "original", "base", "retrained", "base", "original"):
        models.get(stored, name, lambda name=name: loaded.append(name))
    assert loaded == ["base", "original", "retrained", "original"]
    monkeypatch.setenv(BUDGET_VARIABLE, str(0.9 * one.total / 1e9))
    with pytest.raises(UserError, match=f"Asking retrained needs about .* {BUDGET_VARIABLE}"):
        models.get(stored, "retrained")
    monkeypatch.setenv(BUDGET_VARIABLE, "much")
    with pytest.raises(UserError, match="number of gigabytes"):
        models.get(stored, "retrained")


def test_other_weights_in_the_same_folder_are_refused_until_the_study_has_run_again(
    stored, tiny_base, tmp_path
):
    folder, models = shutil.copytree(tiny_base, tmp_path / "base"), LoadedModels()
    before = models.get(with_base(stored, folder), "base").network.lm_head.weight.clone()
    tiny.save(folder, width=64, seed=5)
    with pytest.raises(UserError, match="changed since they were audited"):
        models.get(with_base(stored, folder), "base")
    after = models.get(
        with_base(stored, folder, ModelSource(folder).fingerprint()), "base"
    ).network.lm_head.weight
    assert torch.equal(after, tiny.network(width=64, seed=5).lm_head.weight)
    assert not torch.equal(after, before)


def test_a_hub_model_is_missing_until_its_weights_are_in_the_cache(stored, tiny_base, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("It asked the hub.")
    )
    on_hub, cached = with_base(stored, "owner/model"), tmp_path / "models--owner--model"
    assert missing_download(on_hub, "original") == "owner/model"
    with pytest.raises(UserError, match="has not been downloaded"):
        LoadedModels().get(on_hub, "original")
    snapshot = shutil.copytree(
        tiny_base, cached / "snapshots/abc", ignore=shutil.ignore_patterns("*.safetensors")
    )
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("abc")
    assert missing_download(on_hub, "original") == "owner/model"
    shutil.copy(tiny_base / "model.safetensors", snapshot)
    (snapshot / "generation_config.json").unlink()  # as another program might leave the cache
    assert missing_download(on_hub, "original") == "owner/model"
    shutil.copy(tiny_base / "generation_config.json", snapshot)
    assert missing_download(on_hub, "original") is None
    assert LoadedModels().get(on_hub, "original").width == 64
