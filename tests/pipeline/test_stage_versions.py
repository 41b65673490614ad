"""A computation that changes must have its version raised. stage_record.py says how this is noticed."""

import json

import pytest

import stage_record
from unlearnscope.stages.registry import stage_versions

RECORDED = json.loads(stage_record.RECORD.read_text())


def test_every_stage_gives_its_recorded_result(tmp_path):
    now = stage_record.computed(tmp_path)
    if message := stage_record.unraised(RECORDED, now):
        pytest.fail(message, pytrace=False)
    if names := stage_record.outdated(RECORDED, now):
        message = f"These stages have a new version or new inputs: {'; '.join(names)}."
        pytest.fail(f"{message}\nRecord them by running: {stage_record.COMMAND}", pytrace=False)


def test_every_kind_of_stage_is_recorded_at_its_version():
    recorded = {one["kind"]: one["version"] for one in RECORDED.values()}
    assert recorded == stage_versions(), (
        f"Add any new kind to stage_record.py, and run: {stage_record.COMMAND}"
    )


def record(version, perplexity):
    result = {"perplexity": perplexity}
    return {"it": {"kind": "perplexity", "version": version, "key": f"key {version}", "result": result}}


def test_the_record_takes_a_changed_result_only_under_a_new_version(tmp_path):
    (path := tmp_path / "record.json").write_text(json.dumps(record(1, 20.0)))
    with pytest.raises(SystemExit, match=r'"perplexity" is still at version 1 .* was 20.0 and is 20.1'):
        stage_record.write(path, record(1, 20.1))
    stage_record.write(path, record(1, 20.001))
    assert json.loads(path.read_text()) == record(1, 20.0)
    stage_record.write(path, record(2, 20.1))
    assert json.loads(path.read_text()) == record(2, 20.1)
