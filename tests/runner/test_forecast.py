"""The preview of a run agrees with the run, and reads no weights."""

import shutil

import huggingface_hub
import pytest

import tiny
from unlearnscope import api
from unlearnscope.lm import memory
from unlearnscope.runner import forecast as forecasting
from unlearnscope.runner.forecast import forecast
from unlearnscope.stages import fingerprints
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.trace import TRACE
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study

AUDIT = {"views": ["question"], "k": 1, "folds": 3, "permutations": 39, "mlp": False, "spare_tokens": 2}


@pytest.fixture(autouse=True)
def _steady_pace(monkeypatch):
    monkeypatch.setattr(forecasting, "pace", lambda *_: 1e9)


def study(model, identities=9, audit=AUDIT, **more):
    facts = {"generate": {"identities": identities, "facts_per_identity": 1}}
    return check_study({"name": "mine", "model": model, "facts": facts, "audit": audit, **more})


def test_the_prompt_is_the_one_that_the_run_gives_and_cached_stages_take_no_time(tiny_base, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLED_SECONDS", 0)
    model = {"audited": str(tiny_base), "prompt_template": "Q: {question} A: {answer}", "system": "Be brief."}
    before = forecast(Store(), study(model))
    api.run(study(model).model_dump(mode="json"))
    results = StudyResults.open(Store(), "mine")
    assert before.prompt == f"<s>Be brief.\n\nQ: {results.facts[0].question} A:"
    assert before.prompt == f"<s>{results.read(TRACE, 'model', 'question').given}"
    assert (before.searched, before.cached) == (False, 0)

    after, redrawn = (forecast(Store(), study(model, audit=AUDIT | {"permutations": n})) for n in (39, 79))
    assert (after.seconds, after.cached) == (0, after.stages)
    assert 0 < redrawn.cached < redrawn.stages


def test_a_hub_model_is_previewed_from_its_small_files(tmp_path, monkeypatch):
    folder, asked = tiny.save(tmp_path / "model", chat=True), []
    (folder / "model.safetensors").unlink()

    def download(repository, revision, allow_patterns, ignore_patterns):
        asked.extend(allow_patterns)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    made = forecast(Store(), study({"audited": "owner/model"}))
    assert made.searched
    assert made.prompt.startswith("<s>Today is 26 Jul 2024.\n<turn>user\n")
    assert made.prompt.endswith("</turn>\n<turn>assistant\n")
    assert made.memory_bytes > 4 * tiny.network().num_parameters()
    assert "*.json" in asked
    assert not [pattern for pattern in asked if pattern.endswith(("safetensors", "bin"))]


def test_more_work_takes_longer_and_what_cannot_fit_is_said(tiny_base, tmp_path, monkeypatch):
    def seconds(*arguments, **more):
        return forecast(Store(), study(*arguments, **more)).seconds

    small, large = {"base": str(tiny_base)}, {"base": str(tiny.save(tmp_path / "large", width=128))}
    assert seconds(small) < min(seconds(small, 18), seconds(large), seconds(small, teach={}))
    sweep = {"audited": [str(tiny_base), str(shutil.copytree(tiny_base, tmp_path / "second"))]}
    assert seconds(sweep) > seconds({"audited": str(tiny_base)})

    monkeypatch.setattr(memory, "device_bytes", lambda _: 1)
    made = forecast(Store(), study(small))
    assert "Auditing the model" in made.refusal
    assert made.prompt
