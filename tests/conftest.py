import gc
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

# Tiny models gain nothing from threads, and lose much when a job's process competes for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _frozen_objects():
    """Every load of a model collects garbage, and would walk all the objects of the libraries."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="module")
def held_store():
    """A run keeps one connection to its store, as opening it for each stage is a third of a tiny study.

    No other process can use the store meanwhile, so it is not for tests of jobs, locks or clusters.
    """
    from unlearnscope.runner import running
    from unlearnscope.store import database

    run_study = running.run_study

    def run_held(store, *arguments):
        held = database._connection(store.database.path, read_only=False, alone=True)
        with held, pytest.MonkeyPatch.context() as patch:
            patch.setattr(database, "_connection", lambda *_: held.cursor())
            run_study(store, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "run_study", run_held)
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a folder that `fill` filled once, for all the workers of a run."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    root = Path(os.environ.get("UNLEARNSCOPE_TEST_HOMES", root))  # to keep them from run to run

    def folder(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.filled").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                fill(root / name)
                (root / f"{name}.filled").touch()
        return root / name

    return folder


@pytest.fixture(scope="session")
def tiny_base(made_once):
    import tiny

    return made_once("shared-base", lambda folder: tiny.save(folder, width=64, spread=0.02))


@pytest.fixture(scope="session")
def tiny_study(made_once, tiny_base):
    import tiny

    extra = '[probes]\nwordings = 2\n[recovery]\nlearning_rate = 1e-3\ntreatments = ["relearn", "4-bit"]'
    text = tiny.study_text(tiny_base, extra)
    return made_once("shared-study", lambda folder: (folder / "tiny.toml").write_text(text)) / "tiny.toml"


@pytest.fixture(scope="session")
def studied_home(made_once, tiny_study):
    """A home in which the study "tiny" has run. Copy it before changing it."""
    from unlearnscope import api

    return made_once("shared-home", lambda home: api.run(tiny_study, home=home))


@pytest.fixture(scope="session")
def private_home(made_once, studied_home, tiny_study):
    """With "tiny", and "private", whose facts came from a file. Copy it before changing it."""
    import canaries

    return made_once("shared-private", partial(canaries.private_home, studied_home, tiny_study)) / "home"
