"""What a repeated run remembers, and when it must not."""

import os

import pytest

import stubs
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import StageResult
from unlearnscope.stages import fingerprints
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Place, Store

SETTINGS = {"name": "s", "model": {"base": "b"}, "facts": {"generate": {}}}


def test_summaries_are_read_together_and_again_when_a_stage_is_rewritten(monkeypatch):
    store, reads = Store(), []
    for key in "ab":
        store.put(key, "weights", StageResult({"fingerprint": key}))
    stages = {("original", "weights"): "a", ("retrained", "weights"): "b"}
    results = StudyResults(store, stubs.record("s", SETTINGS, stages))
    reading = store.database.reading
    monkeypatch.setattr(store.database, "reading", lambda: reads.append(1) or reading())

    results.stage_summary("original", "weights").clear()
    assert [results.stage_summary(*place)["fingerprint"] for place in stages] == ["a", "b"]
    assert len(reads) == 1

    store.put("a", "weights", StageResult({"fingerprint": "trained again"}))
    results.enter(Place("original", "weights"), "a")
    assert results.stage_summary("original", "weights")["fingerprint"] == "trained again"


@pytest.mark.parametrize(("settled_seconds", "expected_reads"), [(-3600, 1), (3600, 2)])
def test_a_model_is_read_again_only_if_it_is_young_or_changed(
    tmp_path, monkeypatch, settled_seconds, expected_reads
):
    (folder := tmp_path / "model").mkdir()
    (weights := folder / "model.safetensors").write_bytes(b"old")
    source, read, reads = ModelSource(folder), ModelSource.fingerprint, []
    monkeypatch.setattr(ModelSource, "fingerprint", lambda self: reads.append(1) or read(self))
    monkeypatch.setattr(fingerprints, "_SETTLED_SECONDS", settled_seconds)

    (old,) = {fingerprints.remembered_fingerprint(source, tmp_path) for _ in range(2)}
    assert (old, len(reads)) == (read(source), expected_reads)

    before = weights.stat()
    while weights.stat().st_ctime_ns == before.st_ctime_ns:  # as `cp -p` would leave it
        weights.write_bytes(b"new")
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fingerprints.remembered_fingerprint(source, tmp_path) == read(source) != old
