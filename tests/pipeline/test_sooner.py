"""Work that an audit leaves out, because it could change no result."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from unlearnscope import api, stats
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.validation import permuted_aucs
from unlearnscope.audit.variant import headline
from unlearnscope.runner import running
from unlearnscope.stages.kinds import audit, trace
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.store import Store
from unlearnscope.study.checkpoints import Checkpoint, Part

BASE = Checkpoint("base", Part.BASE, "")


@pytest.fixture
def store(studied_home, tmp_path):
    return Store(shutil.copytree(studied_home, tmp_path / "copy"))


def on_request(store, **changes):
    variant = replace(headline(store.study("tiny").asked, "malto", "question"), **changes)
    running.add_audits(store, "tiny", [("base", variant)], lambda _: None)
    results = StudyResults.open(store, "tiny")
    return audit.fitted(results, BASE, variant), results, variant


def test_a_test_on_request_stops_once_it_cannot_be_significant(store):
    fitted, results, variant = on_request(store, k=1, permutations=199)
    whole = permuted_aucs(audit.feature_set(results, BASE, variant), results.assignment, 199)
    taken = fitted.permuted_aucs
    assert len(taken) < 199
    np.testing.assert_allclose(taken, whole[: len(taken)], atol=0.01)
    assert fitted.scores.p_value == 10 / len(taken) > stats.ALPHA


def test_no_mlp_is_trained_past_the_stop(store, monkeypatch):
    trained = []

    def guess(feature_set, labels, train):
        trained.extend(labels)
        yield np.zeros((len(labels), 3, (~train).sum()))

    monkeypatch.setattr(mlp.Mlp, "on", lambda device, seed: guess)
    fitted, results, _ = on_request(store, classifier="mlp", permutations=39)
    assert fitted.scores.p_value == 1
    assert len(trained) == results.study.audit.folds * (1 + 10 + 10)


def test_a_verdicts_classifier_keeps_every_permutation_under_any_name(store):
    last = trace.shape(StudyResults.open(store, "tiny"), BASE)[0] - 1
    fitted, results, _ = on_request(store, layers=(0, last))
    assert fitted.scores.p_value > 0.26  # ten matches in 39, so it would have stopped
    assert len(fitted.permuted_aucs) == results.study.audit.permutations


def test_a_test_that_stopped_early_is_not_reused_for_a_verdict(store):
    _, results, variant = on_request(store, k=1)
    settings = results.record.settings | {"audit": results.record.settings["audit"] | {"k": 1}}
    other = StudyResults(store, replace(results.record, settings=settings))
    assert headline(other.study, "malto", "question") == variant
    early, whole = (audit.AuditStage(RunningStudy(study), BASE, variant) for study in (results, other))
    assert early.stored_place() == whole.stored_place()
    assert early.key != whole.key


def test_a_repeated_study_loads_no_array(store, tiny_study, monkeypatch):
    loaded, load = [], np.load
    monkeypatch.setattr(np, "load", lambda *given, **more: loaded.append(1) or load(*given, **more))
    api.run(tiny_study, home=store.home)
    assert not loaded
    StudyResults.open(store, "tiny").read(trace.TraceStage, BASE, "question")
    assert loaded
