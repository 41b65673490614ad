"""The preview of a run agrees with the run, and reads no weights."""

import huggingface_hub

import tiny
from unlearnscope.lm import memory
from unlearnscope.runner.preview import preview
from unlearnscope.runner.running import prepare
from unlearnscope.stages import fingerprints
from unlearnscope.stages.kinds.trace import TraceStage
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study

AUDIT = {"views": ["question"], "k": 1, "folds": 3, "permutations": 39, "mlp": False, "spare_tokens": 2}


def study(model):
    facts = {"generate": {"identities": 9, "facts_per_identity": 1}}
    return check_study({"name": "mine", "model": model, "facts": facts, "audit": AUDIT})


def test_the_prompt_is_the_one_that_the_run_gives(tiny_base):
    model = {"audited": str(tiny_base), "prompt_template": "Q: {question} A: {answer}", "system": "Be brief."}
    made, run = preview(Store(), study(model)), prepare(Store(), study(model), lambda _: None)
    (checkpoint,) = run.study.checkpoints
    traced = TraceStage(run, checkpoint, "question").compute(lambda _: None)
    assert made.prompt == f"<s>Be brief.\n\nQ: {run.results.facts[0].question} A:" == f"<s>{traced.given}"
    assert not made.searched


def test_a_prompt_that_was_searched_for_is_shown_as_it_was_settled(tiny_base, monkeypatch):
    monkeypatch.setattr(fingerprints, "_SETTLED_SECONDS", 0)
    unnamed = study({"audited": str(tiny_base)})
    assert preview(Store(), unnamed).searched
    run = prepare(Store(), unnamed, lambda _: None)
    traced = TraceStage(run, run.study.checkpoints[0], "question").compute(lambda _: None)
    made = preview(Store(), unnamed)
    assert (made.prompt, made.searched) == (f"<s>{traced.given}", False)


def test_a_hub_model_is_previewed_from_its_small_files(tmp_path, monkeypatch):
    folder, asked = tiny.save(tmp_path / "model", chat=True), []
    (folder / "model.safetensors").unlink()

    def download(repository, revision, allow_patterns, ignore_patterns):
        asked.extend(allow_patterns)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    made = preview(Store(), study({"audited": "owner/model"}))
    assert made.searched
    assert made.prompt.startswith("<s>Today is 26 Jul 2024.\n<turn>user\n")
    assert made.prompt.endswith("</turn>\n<turn>assistant\n")
    assert made.memory_bytes > 4 * tiny.network().num_parameters()
    assert "*.json" in asked
    assert not [pattern for pattern in asked if pattern.endswith(("safetensors", "bin"))]


def test_what_cannot_fit_is_said(tiny_base, monkeypatch):
    monkeypatch.setattr(memory, "device_bytes", lambda _: 1)
    made = preview(Store(), study({"base": str(tiny_base)}))
    assert "Auditing the model" in made.refusal
    assert made.prompt
