import os
import signal
import time

import pytest

import stubs
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.runner.jobs.worker import Cancelled
from unlearnscope.store import Store
from unlearnscope.study.study_file import check_study, read_study


def until(board, job, reached):
    for _ in range(6000):
        if reached(found := board.job(job.id)):
            return found
        assert found.state != "failed", found.error
        time.sleep(0.05)
    raise AssertionError(board.log_path(job.id).read_text())


def test_a_job_that_is_killed_and_then_cancelled_resumes_to_the_uninterrupted_result(
    tiny_study, studied_home
):
    board = JobBoard(Store())
    job = board.submit(StudyRequest(settings=read_study(tiny_study)))
    running = until(board, job, lambda found: found.label == "Teaching retrained")
    assert running.pid != os.getpid()
    assert 0 < running.done < 1
    assert running.seconds_left > 0
    with pytest.raises(UserError, match="is running"):
        api.delete(unused=True)
    os.kill(running.pid, signal.SIGKILL)
    until(board, job, lambda found: found.state == "interrupted")
    kept = board.store.kinds()
    assert "weights" in kept.values()

    def cancel_in_the_audit(progress):
        if progress.label.startswith("Auditing original"):
            api.cancel(job.id)

    with pytest.raises(Cancelled, match=f"jobs resume {job.id}"):
        api.resume(job.id, progress=cancel_in_the_audit)
    assert board.job(job.id).state == "cancelled"
    assert api.results() == []

    assert api.resume(job.id) == api.results("tiny", home=studied_home)
    assert kept.items() <= board.store.kinds().items()
    assert board.store.unused() == []
    for refused in (api.resume, api.cancel):
        with pytest.raises(UserError, match="is done"):
            refused(job.id)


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
