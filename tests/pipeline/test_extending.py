"""The examples of docs/contributing.md: an attack, a stage and a method are each a function and a line."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tiny
from unlearnscope import api
from unlearnscope.findings.verdict import attacks
from unlearnscope.findings.verdict.attacks import Attack
from unlearnscope.stages import order as stages
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.stage import Kind
from unlearnscope.store import Store
from unlearnscope.unlearn import methods

PAGE = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()


def test_the_pages_three_examples_work_in_a_study(tiny_base, monkeypatch):
    added = {"np": np, "dataclass": dataclass, "Attack": Attack, "Kind": Kind, "Method": methods.Method}
    added["__name__"] = __name__
    for code in re.findall(r"## Add .*?```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, added)
    monkeypatch.setitem(attacks.ATTACKS, "surest token", added["surest_token"])
    monkeypatch.setattr("unlearnscope.runner.plan.KINDS", [*stages.KINDS, added["SIZE"]])
    monkeypatch.setattr(methods, "bounded_ascent", added["bounded_ascent"], raising=False)
    monkeypatch.setitem(methods.METHODS, "bounded", added["entry"])
    audit = {"views": ["question"], "folds": 2, "permutations": 39, "mlp": False, "spare_tokens": 1}
    summary = api.run(
        {
            "model": {"original": str(tiny_base), "prompt": "plain"},
            "facts": {"generate": {"identities": 6, "facts_per_identity": 1}},
            "unlearn": [{"method": "bounded", "epochs": 3, "wordings": 1, "early_stopping": False}],
            "audit": {**audit, "patching": False},
        }
    )

    results = StudyResults.open(Store(), "study")
    assert summary["checkpoints"][-1]["attacks"][-1]["attack"] == "surest token"
    assert results.read(added["SIZE"], "bounded").parameters == tiny.network(width=64).num_parameters()
    losses = results.table("bounded", "weights", "training_steps").loss.dropna()
    assert losses.iloc[-1] < losses.iloc[0] < 0
