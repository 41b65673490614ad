"""Work that an audit leaves out, because it could change no result."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from unlearnscope import api, stats
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.validation import permuted_aucs
from unlearnscope.runner import running
from unlearnscope.stages import audit
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store


@pytest.fixture
def store(studied_home, tmp_path):
    return Store(shutil.copytree(studied_home, tmp_path / "copy"))


def on_request(store, **changes):
    variant = replace(StudyResults.open(store, "tiny").headline("malto", "question"), **changes)
    running.add_audits(store, "tiny", [("base", variant)], lambda _: None)
    results = StudyResults.open(store, "tiny")
    return audit.fitted(results, "base", variant), results, variant


def test_a_test_on_request_stops_once_it_cannot_be_significant(store):
    fitted, results, variant = on_request(store, k=1, permutations=199)
    whole = permuted_aucs(results.feature_set("base", variant), results.assignment, 199)
    taken = fitted.permuted_aucs
    assert len(taken) < 199
    np.testing.assert_allclose(taken, whole[: len(taken)], atol=0.01)
    assert fitted.scores.p_value == 10 / len(taken) > stats.ALPHA


def test_no_mlp_is_trained_past_the_stop(store, monkeypatch):
    trained = []

    def guess(blocks, labels, train, seed):
        trained.append(labels)
        return np.zeros((1, 3, (~train).sum()))

    monkeypatch.setattr(mlp.Mlp, "on", lambda device: guess)
    fitted, results, _ = on_request(store, classifier="mlp", permutations=39)
    assert fitted.scores.p_value == 1
    assert len(trained) == results.study.audit.folds * (1 + 10 + 10)


def test_a_verdicts_classifier_keeps_every_permutation_under_any_name(store):
    last = StudyResults.open(store, "tiny").shape("base")[0] - 1
    fitted, results, _ = on_request(store, layers=(0, last))
    assert fitted.scores.p_value > 0.26  # ten matches in 39, so it would have stopped
    assert len(fitted.permuted_aucs) == results.study.audit.permutations


def test_a_test_that_stopped_early_is_not_reused_for_a_verdict(store):
    _, results, variant = on_request(store, k=1)
    settings = results.record.settings | {"audit": results.record.settings["audit"] | {"k": 1}}
    other = StudyResults(store, replace(results.record, settings=settings))
    assert other.headline("malto", "question") == variant
    early, whole = (audit.audit_task(one, "base", variant).make() for one in (results, other))
    assert early.slot == whole.slot
    assert early.key != whole.key


def test_a_repeated_study_loads_no_array(store, tiny_study, monkeypatch):
    loaded, load = [], np.load
    monkeypatch.setattr(np, "load", lambda *given, **more: loaded.append(1) or load(*given, **more))
    api.run(tiny_study, home=store.home)
    assert not loaded
    StudyResults.open(store, "tiny").trace("base", "question")
    assert loaded
