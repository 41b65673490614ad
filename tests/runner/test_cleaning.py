import json
import os

import pytest

import stubs
from unlearnscope import api
from unlearnscope.records import StageResult
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.runner.jobs.cleaning import delete_stale_uploads
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.store.uploads import find_upload, keep_upload
from unlearnscope.study.study_file import check_study


@pytest.fixture
def board():
    return JobBoard(Store())


def settings(board, name, *uploads, model="owner/model"):
    home = board.store.home
    files = [{"path": str(find_upload(home, keep_upload(home, upload, b"facts")))} for upload in uploads]
    facts = {"files": files} if files else {"generate": {}}
    return check_study({"name": name, "model": {"audited": str(model)}, "facts": facts})


def save(board, study, *weights):
    stages = [(key, "weights", StageResult()) for key in ("facts", *weights)]
    slots = {(key, "weights"): key for key, _, _ in stages}
    board.store.save_study(stubs.record(study.name, study.model_dump(mode="json"), slots), stages)
    board.update(board.create(StudyRequest(settings=study)), state="done")
    Pins(board.store.home).add(study.name, "verdict", {}, "", [])
    for key in weights:
        board.store.weights_folder(key).mkdir(parents=True)


def uploads(board):
    return {path.name for path in board.store.home.glob("uploads/*/*")}


def test_a_study_goes_with_its_pins_jobs_and_own_uploads(board):
    save(board, settings(board, "first", "own.csv", "shared.csv"))
    save(board, settings(board, "second", "shared.csv"))
    board.update(board.create(StudyRequest(settings=settings(board, "third", "waiting.csv"))), state="failed")
    keep_upload(board.store.home, "previewed.csv", b"facts")

    api.delete("first")
    assert [pin.study for pin in Pins(board.store.home).list()] == ["second"]
    assert {job["study"] for job in api.jobs()} == {"second", "third"}
    assert uploads(board) == {"shared.csv", "waiting.csv", "previewed.csv"}
    assert api.cache()["unused_uploads"] == 1

    api.delete(unused=True)
    assert uploads(board) == {"shared.csv", "waiting.csv"}


def test_an_upload_that_was_only_previewed_goes_after_a_week(board):
    save(board, settings(board, "first", "used.csv"))
    keep_upload(board.store.home, "old.csv", b"facts")
    for folder in board.store.home.glob("uploads/*"):
        os.utime(folder, (0, 0))
    keep_upload(board.store.home, "new.csv", b"facts")
    delete_stale_uploads(board)
    assert uploads(board) == {"used.csv", "new.csv"}


def test_weights_that_another_study_audits_stay_and_half_written_ones_go(board):
    parent, adapter, other = (letter * 32 for letter in "abc")
    folder = board.store.weights_folder
    save(board, settings(board, "trained"), parent, adapter, other)
    (folder(adapter) / "adapter_config.json").write_text(json.dumps({"base": str(folder(parent))}))
    save(board, settings(board, "audit", model=folder(adapter)))
    for name in (f"{'d' * 32}.partial", "e" * 32, "mine"):
        folder(name).mkdir()

    api.delete("trained", unused=True)
    assert {path.name for path in board.store.home.glob("weights/*")} == {parent, adapter, "mine"}
