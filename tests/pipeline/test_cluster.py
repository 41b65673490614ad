import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ray_cluster
import stubs
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.runner import running
from unlearnscope.runner.cluster.connection import connected, worker_resources
from unlearnscope.runner.cluster.setting import setting_of
from unlearnscope.runner.jobs.worker import Cancelled
from unlearnscope.runner.plan import plan, prerequisites
from unlearnscope.store import Store
from unlearnscope.study.study_file import read_study

# It notes each step, and at the second that it ever takes on the cluster it kills its worker.
METHOD = """
import os, pathlib, signal

def fatal(step):
    if "ON_THE_CLUSTER" in os.environ:
        steps = pathlib.Path(__file__).with_name("steps")
        with steps.open("a") as file:
            print(os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"], file=file)
        if len(steps.read_text().splitlines()) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
    return -step.read(step.forget).nll()
"""
STUDY = """
model.base = "base"
facts.generate = { identities = 12, facts_per_identity = 1 }
teach = { wordings = 1, epochs = 2, retrained = false, min_recall = 0, target_recall = 0 }
unlearn = [{ method = "mine.py:fatal", wordings = 1, epochs = 3, early_stopping = false }]
audit = { views = ["question+answer"], k = 2, folds = 2, permutations = 39, mlp = false, spare_tokens = 3 }
recovery.treatments = ["4-bit", "8-bit"]
"""


@pytest.fixture(scope="module", autouse=True)
def ray_folder():
    # pytest's own folders have names too long for Ray's sockets.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name, value in ray_cluster.environment(folder).items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        yield folder


@pytest.fixture(scope="module")
def address(ray_folder):
    with ray_cluster.two_nodes(ray_folder) as address:
        yield address


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_base):
    folder = tmp_path_factory.mktemp("spread")
    shutil.copytree(tiny_base, folder / "base")
    (folder / "mine.py").write_text(METHOD)
    (folder / "spread.toml").write_text(STUDY)
    return folder / "spread.toml"


@pytest.fixture(scope="module")
def local(study):
    api.run(study, home=study.parent / "local")
    return Store(study.parent / "local")


@pytest.fixture
def run(study):
    return running.prepare(Store(), read_study(study), lambda _: None)


@pytest.mark.slow
def test_a_cluster_gives_the_local_results_and_a_killed_worker_costs_only_its_stage(
    study, local, address, capfd
):
    seen = []
    on_terminate = signal.getsignal(signal.SIGTERM)

    assert api.run(study, ray=address, progress=seen.append) == api.results("spread", home=local.home)

    stages = local.study("spread").stages
    assert list(Store().study("spread").stages.items()) == list(stages.items())
    stored = set(stages.values())
    found = Store().get_many(stored)
    for key, expected in local.get_many(stored).items():
        assert found[key].summary == expected.summary
        np.testing.assert_equal(found[key].arrays, expected.arrays)
        for name, table in expected.tables.items():
            pd.testing.assert_frame_equal(found[key].tables[name], table, check_exact=True)
    steps = [line.split() for line in study.with_name("steps").read_text().splitlines()]
    assert list(Counter(pid for pid, _ in steps).values()) == [2, 3]
    assert {gpu for _, gpu in steps} == {"0"}
    assert seen[-1].done == pytest.approx(1)
    assert capfd.readouterr().out == ""
    assert signal.getsignal(signal.SIGTERM) == on_terminate


@pytest.mark.slow
def test_teaching_that_did_not_take_stops_a_run_on_the_cluster(study, local, address):
    shutil.copytree(local.home, Store().home, dirs_exist_ok=True)
    strict = study.with_name("strict.toml")
    strict.write_text(STUDY.replace("min_recall = 0", "min_recall = 1"))
    with pytest.raises(UserError, match="Teaching did not take"):
        api.run(strict, ray=address)


@pytest.mark.parametrize("spread", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_grid_outlives_an_error_that_nobody_foresaw(study, spread, request):
    method = "def divided(step, by=1.0):\n    return -step.read(step.forget).nll() * (1 / by)"
    study.with_name("faulty.py").write_text(method)
    text = STUDY.replace('"mine.py:fatal"', '"faulty.py:divided", settings.by = [0, 1]')
    (grid := study.with_name("grid.toml")).write_text(
        text.partition("recovery")[0].replace("audit = {", 'audit = { effort = "quick",')
    )
    summary = api.run(grid, ray=request.getfixturevalue("address") if spread else None)
    assert summary["checkpoints"][-1]["name"] == "divided by=1"
    assert list(summary["failed"]) == ["divided by=0"]
    assert summary["failed"]["divided by=0"].startswith("ZeroDivisionError: ")


@pytest.mark.slow
def test_a_call_that_never_began_is_not_cancelled(study, address, monkeypatch):
    def refuse(advance):
        raise UserError("No.")

    def two_stages(run):
        return [stubs.stage(run, "a", refuse), stubs.stage(run, "b", refuse, ["a"])]

    cancelled = []
    monkeypatch.setattr(running, "plan", two_stages)
    monkeypatch.setattr("ray.cancel", lambda call, force: cancelled.append(call))
    with pytest.raises(UserError, match="No"):
        api.run(study, ray=address)
    assert len(cancelled) <= 1


@pytest.mark.slow
def test_two_nodes_work_at_once_and_a_cancelled_job_resumes_on_its_cluster(
    study, address, tmp_path, monkeypatch
):
    def meet(advance):
        import ray

        (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        while len(list(tmp_path.glob("node-*"))) < 2:
            time.sleep(0.05)
        return StageResult()

    def linger(advance):
        if (tmp_path / "lingered").exists():
            raise UserError(f"Mend this on {os.environ.get('ON_THE_CLUSTER')}.")
        (tmp_path / "lingered").touch()
        advance(0.5)
        time.sleep(3600)

    def three_stages(run):
        return [
            stubs.stage(run, "a", meet),
            stubs.stage(run, "b", meet),
            stubs.stage(run, "c", linger, ["a", "b"]),
        ]

    monkeypatch.setattr(running, "plan", three_stages)
    deadline = time.monotonic() + 600

    def cancel_halfway(progress):
        assert time.monotonic() < deadline
        if progress.done == pytest.approx(2.5 / 3):
            api.cancel(api.jobs()[0]["id"])

    with pytest.raises(Cancelled):
        api.run(study, ray=address, progress=cancel_halfway)
    assert Counter(Store().kinds().values()) == {"facts": 1, "perplexity": 2}

    with pytest.raises(UserError, match=r"\AMend this on 1\.\Z"):
        api.resume(api.jobs()[0]["id"])
    assert api.jobs()[0]["error"] == "Mend this on 1."
    assert Counter(Store().kinds().values()) == {"facts": 1, "perplexity": 2}


def test_a_stage_waits_for_all_that_its_key_depends_on_and_for_little_else(study):
    full = study.with_name("full.toml")
    full.write_text(STUDY.replace('views = ["question+answer"], ', "") + "tune.trials = 2")
    stages = plan(running.prepare(Store(), read_study(full), lambda _: None))
    waits = {
        stage.label(): {" ".join(stages[index].place) for index in needed}
        for stage, needed in zip(stages, prerequisites(stages), strict=True)
    }
    taught = {"original weights", "original answers"}
    assert waits["Teaching original"] == waits["Questioning base"] == set()
    assert waits["Tuning fatal, trial 1"] == taught
    assert waits["Tuning fatal, trial 2"] == {*taught, "fatal trial/0"}
    assert waits["Unlearning with fatal"] == {*taught, "fatal trial/0", "fatal trial/1"}
    asked = {"fatal weights", "fatal answers", "fatal extraction/searched", "fatal recovery/sampling"}
    assert waits["Trying 4-bit on fatal: rounding its weights to 4 bits"] == asked
    both = "trace/question+answer"
    audit = (
        "Auditing fatal: can a linear classifier tell the roles from its {}, given the question and answer?"
    )
    assert waits[audit.format("internals")] == {
        f"fatal {both}",
        "fatal trace/question",
    }
    assert waits[audit.format("internals and token losses")] == {
        f"fatal {both}",
        f"base {both}",
        "fatal values",
    }
    assert prerequisites(stages)[-1] == list(range(len(stages) - 1))


def test_a_node_that_lacks_what_the_driver_has_is_refused(run, tmp_path):
    name, (source, fingerprint) = run.given.copy().popitem()
    with setting_of(run) as setting:
        setting.check_node()
        for change, message in [
            ({"token": tmp_path / "absent"}, "does not share the home"),
            ({"models": {name: (replace(source, folder=tmp_path / "absent"), fingerprint)}}, "HF_HOME"),
            ({"method_files": dict.fromkeys(setting.method_files, "edited")}, "the driver's .*mine.py"),
            ({"versions": {**setting.versions, "torch": "1.0"}}, "has torch .* the driver has 1.0"),
        ]:
            with pytest.raises(UserError, match=message):
                replace(setting, **change).check_node()


@pytest.mark.parametrize(
    ("nodes", "device", "cpus", "gpus"),
    [
        ([{"CPU": 8}], "auto", 1, 0),
        ([{"CPU": 2}, {"CPU": 32, "GPU": 4}, {"CPU": 13, "GPU": 2}], "auto", 6, 1),
        ([{"CPU": 32, "GPU": 4}], "cpu", 1, 0),
        ([{"CPU": 32, "GPU": 4}, {"CPU": 2, "GPU": 1}], "split", 32, 4),
    ],
)
def test_a_worker_gets_a_gpu_where_there_are_any(nodes, device, cpus, gpus):
    assert worker_resources(nodes, device) == {"num_cpus": cpus, "num_gpus": gpus}


@pytest.mark.parametrize(("device", "message"), [("cuda", "has no GPU"), ("cuda:1", "Ray chooses")])
def test_a_device_that_the_cluster_cannot_give_is_refused(device, message):
    with pytest.raises(UserError, match=message):
        worker_resources([{"CPU": 8}], device)


def test_an_address_where_nothing_listens_is_refused(study):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=r"No Ray cluster answers at .*ray start --head"):
            api.run(study, ray=f"127.0.0.1:{unheard.getsockname()[1]}")


@pytest.mark.parametrize("wrong", ["", "local", "127.0.0.1", "127.0.0.1:99999", "ray://127.0.0.1:10001"])
def test_what_is_no_address_starts_no_cluster(wrong, monkeypatch):
    monkeypatch.setattr("ray.init", None)
    with pytest.raises(UserError, match="give HOST:PORT"), connected(wrong):
        pass


def test_without_the_extra_the_flag_says_what_to_install(study, monkeypatch):
    from unlearnscope.cli.commands import app

    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UserError, match="Install the ray extra"):
        app(["run", str(study), "--ray", "auto"])
