"""The life of the model process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from unlearnscope import api
from unlearnscope.records import Passage
from unlearnscope.runner.asking.process import ENDED, STALLED, ModelProcess
from unlearnscope.runner.asking.requests import AskAnswer, Download

PATIENCE = 120


@pytest.fixture
def start(studied_home):
    started = []
    yield lambda **limits: started.append(ModelProcess(studied_home, **limits)) or started[-1]
    for process in started:
        process.stop()


def until(holds):
    deadline = time.monotonic() + PATIENCE
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def replies(process, *requests):
    tickets = process.submit("tab", requests)
    assert process.wait(tickets, PATIENCE)
    return [ticket.reply for ticket in tickets]


def question(text, checkpoint="original"):
    return AskAnswer(study="tiny", checkpoint=checkpoint, passage=Passage(text), slack=128)


LIGHT = Download(study="tiny", checkpoint="base")  # of a local folder, so it needs neither hub nor torch


def test_it_answers_as_the_api_does_with_no_socket_and_drops_what_nobody_waits_for(start, studied_home):
    process = start()
    assert process.pid is None
    (dropped,) = process.submit("tab", [question("Why?")])
    (kept,) = process.submit("other tab", [question("When?")])
    wrong, right = replies(process, question("Who?", "none"), question("Who?"))
    (expected,) = api.ask("tiny", "Who?", checkpoint="original", home=studied_home)
    assert (right.answer.text, list(right.answer.tokens)) == (expected["output"], expected["tokens"])
    assert "no checkpoint none" in wrong.refusal
    assert kept.reply.done and not dropped.reply.done
    descriptors = [
        path.readlink().name for path in Path(f"/proc/{process.pid}/fd").glob("*") if int(path.name) > 2
    ]
    assert not [name for name in descriptors if name.startswith("socket")]
    process.stop()
    assert replies(process, question("Who?")) == [right] and process.pid is None


def test_a_stalled_or_killed_process_is_reported_and_starts_again_only_when_told(start):
    process = start()
    tickets = process.submit("tab", [LIGHT])
    os.kill(process.pid, signal.SIGSTOP)
    assert until(process.trouble) == STALLED
    process.stop()
    assert not process.wait(tickets, 0) and not process.trouble()
    os.kill(process.pid, signal.SIGKILL)
    assert until(process.trouble) == ENDED
    assert not process.wait(process.submit("tab", [LIGHT]), 0.1) and process.pid is None
    process.stop()
    assert not replies(process, LIGHT)[0].refusal


def test_a_home_has_one_and_it_leaves_when_idle(start):
    second = start(idle_seconds=0.2)
    first = start()
    replies(first, LIGHT)
    assert "Another dashboard" in replies(second, LIGHT)[0].refusal
    until(lambda: second.pid is None)
    assert not second.trouble() and first.pid


@pytest.mark.slow
def test_a_process_that_hangs_without_a_signal_counts_as_stalled(start, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    process = start(stall_seconds=0.5)
    process.submit("tab", [LIGHT])
    assert until(process.trouble) == STALLED


@pytest.mark.slow
def test_its_parent_needs_no_torch_and_takes_it_along(studied_home):
    program = f"""
import os, pathlib, sys
from unlearnscope.dashboard.asking import ModelProcess
from unlearnscope.runner.asking.requests import Download
process = ModelProcess(pathlib.Path({str(studied_home)!r}))
process.wait(process.submit(0, [Download(study="tiny", checkpoint="base")]), {PATIENCE})
print(process.pid, "torch" in sys.modules, flush=True)
os._exit(0)
"""
    pid, has_torch = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert has_torch == "False"
    with suppress(psutil.NoSuchProcess):
        until(lambda: psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE)
