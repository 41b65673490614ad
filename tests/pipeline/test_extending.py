"""The examples of docs/contributing.md: an attack, a stage and a method are each written in one place."""

import re
import shutil
from pathlib import Path
from unittest import mock

import tiny
from unlearnscope import api
from unlearnscope.findings.verdict import attacks
from unlearnscope.stages.kinds.weights import WeightsStage
from unlearnscope.stages.registry import STAGES
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.store import Store
from unlearnscope.unlearn import methods

PAGE = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()


def run_example(heading, names_in_its_file):
    names = {**names_in_its_file, "__name__": __name__}
    exec(re.search(rf"## {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    return names


@mock.patch.dict(attacks.ATTACKS)
def test_a_new_attack_takes_effect_on_a_cached_study(studied_home, tmp_path, monkeypatch):
    home = shutil.copytree(studied_home, tmp_path / "copy")
    run_example("Add an attack", vars(attacks))
    monkeypatch.delattr(RunningStudy, "model")

    for checkpoint in api.recompute("tiny", home=home)["checkpoints"]:
        assert "surest token" in [attack["attack"] for attack in checkpoint["attacks"]]


@mock.patch.dict(STAGES)
@mock.patch.dict(methods.METHODS)
def test_a_new_stage_and_a_new_method_run_in_a_study(tiny_base):
    size = run_example("Add a stage", {})["SizeStage"]
    run_example("Add a method", vars(methods))
    audit = {"effort": "quick", "views": ["question"], "folds": 2, "permutations": 39, "spare_tokens": 1}
    api.run(
        {
            "model": {"original": str(tiny_base), "prompt": "plain"},
            "facts": {"generate": {"identities": 6, "facts_per_identity": 1}},
            "unlearn": [{"method": "bounded", "epochs": 3, "wordings": 1, "early_stopping": False}],
            "audit": {**audit, "patching": False},
        }
    )

    results = StudyResults.open(Store(), "study")
    bounded = results.study.checkpoints.named("bounded")
    assert results.read(size, bounded).parameters == tiny.network(width=64).num_parameters()
    losses = results.read(WeightsStage, bounded).training_steps.loss.dropna()
    assert losses.iloc[-1] < losses.iloc[0] < 0
