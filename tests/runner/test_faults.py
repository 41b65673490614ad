"""Whatever stops a job, finished stages stay whole, and resuming gives the uninterrupted result.

UNLEARNSCOPE_KILLS=20 kills at twenty moments.
"""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import stubs
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.runner.jobs.worker import Cancelled, work
from unlearnscope.store import Store
from unlearnscope.study.settings import Study
from unlearnscope.study.study_file import check_study

if "fork" not in multiprocessing.get_all_start_methods():
    pytest.skip("needs fork, which spares each job the import of torch", allow_module_level=True)

KILLS = int(os.environ.get("UNLEARNSCOPE_KILLS", "2"))
FORKING = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Uninterrupted:
    study: Study
    store: Store
    moments: list[float]  # of each report of progress, and of the end


@pytest.fixture(scope="module")
def uninterrupted(tiny_base, tmp_path_factory):
    import unlearnscope.lm.load.loading
    import unlearnscope.unlearn.training  # noqa: F401

    training = {"weights": "full", "wordings": 1, "epochs": 2}
    study = check_study(
        {
            "name": "cheap",
            "model": {"base": str(tiny_base)},
            "facts": {"generate": {"identities": 9, "facts_per_identity": 1}},
            "teach": {**training, "retrained": False, "min_recall": 0, "target_recall": 0},
            "audit": {
                "views": ["question"],
                "k": 1,
                "folds": 3,
                "permutations": 39,
                "effort": "quick",
                "spare_tokens": 3,
            },
            "recovery": {"treatments": ["4-bit"]},
        }
    )
    board, moments = JobBoard(Store(tmp_path_factory.mktemp("uninterrupted"))), []
    work(board, board.create(StudyRequest(settings=study)), lambda _: moments.append(time.monotonic()))
    return Uninterrupted(study, board.store, [*moments, time.monotonic()])


def forked(board, job, report=lambda _: None):
    def target():
        with suppress(UserError):  # any other error ends the process with 1
            work(board, job, report)

    process = FORKING.Process(target=target)
    process.start()
    return process


def assert_whole(store, uninterrupted):
    """Every stage that the store holds is the one that the uninterrupted run made."""
    kinds = store.kinds()
    assert kinds.items() <= uninterrupted.store.kinds().items()
    right = uninterrupted.store.get_many(kinds)
    for key, stage in store.get_many(kinds).items():
        assert (stage.summary, stage.tables.keys()) == (right[key].summary, right[key].tables.keys())
        for name, table in stage.tables.items():
            pd.testing.assert_frame_equal(table, right[key].tables[name])
        np.testing.assert_equal(stage.arrays, right[key].arrays)
        if kinds[key] == "weights":
            assert files(store.weights_folder(key)) == files(uninterrupted.store.weights_folder(key))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_resumes(board, job, uninterrupted):
    kept = board.store.written()
    assert api.resume(job.id, home=board.store.home) == api.results("cheap", home=uninterrupted.store.home)
    assert kept.items() <= board.store.written().items()
    assert board.store.unused() == []
    assert_whole(board.store, uninterrupted)


def killed(home, study, reports, delay):
    """A job that is killed `delay` seconds after so many reports, unless it ends first."""
    board, reached = JobBoard(Store(home)), FORKING.Semaphore(0)
    job = board.create(StudyRequest(settings=study))
    process = forked(board, job, lambda _: reached.release())
    assert all(reached.acquire(timeout=300) for _ in range(reports))
    time.sleep(delay)
    process.kill()
    process.join()
    return board, board.job(job.id)


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_job_is_killed_at_a_random_moment(uninterrupted, tmp_path, seed):
    moments = uninterrupted.moments
    moment = random.Random(seed).uniform(moments[0], moments[-1])
    reports = sum(earlier <= moment for earlier in moments)
    for attempt, delay in enumerate((moment - moments[reports - 1], 0)):
        board, job = killed(tmp_path / str(attempt), uninterrupted.study, reports, delay)
        if job.state != "done":
            break
    assert job.state == "interrupted"
    assert_whole(board.store, uninterrupted)
    assert_resumes(board, job, uninterrupted)


def until(board, job, reached):
    for _ in range(6000):
        if reached(seen := board.job(job.id)):
            return seen
        assert seen.state != "failed", seen.error
        time.sleep(0.05)
    raise AssertionError(board.log_path(job.id).read_text())


def test_a_detached_job_that_is_killed_and_then_cancelled_resumes(uninterrupted):
    board = JobBoard(Store())
    job = board.submit(StudyRequest(settings=uninterrupted.study))
    until(board, job, lambda seen: seen.label == "Teaching original")
    with pytest.raises(UserError, match="is running"):
        api.delete(unused=True)
    running = until(board, job, lambda seen: seen.provisional)
    assert running.pid != os.getpid()
    os.kill(running.pid, signal.SIGKILL)
    assert 0 < running.done < 1
    assert running.seconds_left > 0
    until(board, job, lambda seen: seen.state == "interrupted")
    assert "weights" in board.store.kinds().values()

    def cancel_in_the_audit(progress):
        if progress.label.startswith("Auditing original"):
            api.cancel(job.id)

    with pytest.raises(Cancelled, match=f"jobs resume {job.id}"):
        api.resume(job.id, progress=cancel_in_the_audit)
    assert board.job(job.id).state == "cancelled"
    assert api.results() == []

    assert_resumes(board, job, uninterrupted)
    for refused in (api.resume, api.cancel):
        with pytest.raises(UserError, match="is done"):
            refused(job.id)


def test_a_job_that_is_killed_while_it_starts_shows_as_interrupted(uninterrupted, monkeypatch):
    start = subprocess.Popen

    def start_and_kill(*arguments, **options):
        process = start(*arguments, **options)
        process.send_signal(signal.SIGKILL)
        return process

    monkeypatch.setattr(subprocess, "Popen", start_and_kill)
    monkeypatch.setattr("unlearnscope.runner.jobs.board._START_SECONDS", float("inf"))
    board = JobBoard(Store())
    job = board.submit(StudyRequest(settings=uninterrupted.study))
    for _ in range(600):
        if board.job(job.id).active:
            time.sleep(0.05)
    assert board.job(job.id).state == "interrupted"


def test_a_disk_that_fills_is_named_and_loses_nothing(uninterrupted):
    board = JobBoard(Store())
    job = board.create(StudyRequest(settings=uninterrupted.study))
    for label, largest_file, state, message in [
        ("Reading the facts", 100, "interrupted", ""),  # not even the job's state can be written
        ("Teaching original", 100_000, "failed", "The weights of original could not be written"),
        ("Tracing the question", 5_000, "failed", "could not be read or written"),
    ]:

        def fill(progress, label=label, size=largest_file):
            if progress.label.startswith(label):
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        process = forked(board, job if job.active else board.reopen(job.id), fill)
        process.join()
        job = board.job(job.id)
        assert (process.exitcode, job.state) == (0, state)
        assert message in (job.error or "")
    assert_resumes(board, job, uninterrupted)


def test_two_jobs_at_once_share_their_stages(uninterrupted):
    board = JobBoard(Store())
    studies = [uninterrupted.study.model_copy(update={"name": name}) for name in ("one", "two")]
    for process in [forked(board, board.create(StudyRequest(settings=study))) for study in studies]:
        process.join()
    assert [job.state for job in board.jobs()] == ["done", "done"]
    right = uninterrupted.store.study("cheap").stages
    assert board.store.study("one").stages == board.store.study("two").stages == right
    assert_whole(board.store, uninterrupted)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_damaged_weights_are_trained_again_whatever_became_of_locks_and_notes(uninterrupted, tmp_path, name):
    home = shutil.copytree(uninterrupted.store.home, tmp_path / "copy")
    (file,) = home.glob(f"weights/*/{name}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    for pattern in ("*.lock", "locks/*", "jobs/*/lock", "fingerprints/*"):
        for path in home.glob(pattern):
            path.write_bytes(b"\xff" * 64)
    assert api.recompute("cheap", home=home) == api.results("cheap", home=uninterrupted.store.home)
    assert_whole(Store(home), uninterrupted)


def test_a_study_that_takes_the_name_meanwhile_is_replaced_only_when_allowed(uninterrupted, tmp_path):
    store = Store(shutil.copytree(uninterrupted.store.home, tmp_path / "copy"))
    record = store.study("cheap")

    def take_the_name(progress):
        if progress.label == "Reading the facts":
            store.save_study(replace(record, settings={**record.settings, "seed": 7}))

    with pytest.raises(UserError, match="Another study was stored as cheap"):
        api.recompute("cheap", home=store.home, progress=take_the_name)
    assert store.study("cheap").settings["seed"] == 7
    job = api.jobs(home=store.home)[0]["id"]
    with pytest.raises(UserError, match="A newer study"):
        api.resume(job, home=store.home)
    api.resume(job, replace=True, home=store.home)
    assert store.study("cheap").settings == record.settings


def test_a_training_that_cannot_fit_is_refused_before_any_model_is_loaded(uninterrupted, monkeypatch):
    """The audit alone would fit, and so would the teaching that comes first."""
    from unlearnscope.lm import memory
    from unlearnscope.lm.load import loading

    study = uninterrupted.study.model_dump(mode="json")
    study["unlearn"] = [{"method": "npo", "batch_size": [8, 100_000]}]
    monkeypatch.setattr(memory, "device_bytes", lambda _: 10**9)
    monkeypatch.setattr(loading, "load", lambda *_, **__: pytest.fail("A model was loaded."))
    with pytest.raises(
        UserError, match=r"Training the model .* has 1\.0 GB\. This would fit: .*accumulation"
    ):
        api.run(study)

    monkeypatch.setattr(memory, "device_bytes", lambda _: 1)  # a run that is all cached needs none
    api.recompute("cheap", home=shutil.copytree(uninterrupted.store.home, Store().home / "copy"))


def test_a_resumed_job_replaces_a_newer_study_only_when_allowed(tmp_path):
    board = JobBoard(Store(tmp_path))
    old, new = (
        check_study({"name": "mine", "seed": seed, "model": {"base": "none"}, "facts": {"generate": {}}})
        for seed in (0, 1)
    )

    def save(study):
        board.store.save_study(stubs.record("mine", study.model_dump(mode="json"), {("", "facts"): "0"}))

    save(new)
    job = board.update(board.create(StudyRequest(settings=old)), state="cancelled")
    assert not board.would_replace_newer(job)  # that study was there when the job was started
    job = board.update(job, created=job.created - 60)
    with pytest.raises(UserError, match="A newer study is called mine"):
        api.resume(job.id, home=tmp_path)
    assert board.job(job.id).state == "cancelled"
    assert board.reopen(job.id, replace=True).state == "starting"
    save(old)
    assert not board.would_replace_newer(job)
