import gc
import os

import pytest
from hypothesis import settings

# Tiny models gain nothing from threads, and lose much when a job's process competes for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # every load of a model collects garbage, and would walk all the libraries' objects


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory):
    import tiny

    return tiny.save(tmp_path_factory.mktemp("base"), width=64, spread=0.02)


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory, tiny_base):
    import tiny

    path = tmp_path_factory.mktemp("study") / "tiny.toml"
    extra = '[probes]\nwordings = 2\n[recovery]\nlearning_rate = 1e-3\ntreatments = ["relearn", "4-bit"]'
    path.write_text(tiny.study_text(tiny_base, extra))
    return path


@pytest.fixture(scope="session")
def studied_home(tmp_path_factory, tiny_study):
    """A home in which the study "tiny" has run. Copy it before changing it."""
    from unlearnscope import api

    home = tmp_path_factory.mktemp("studied")
    api.run(tiny_study, home=home)
    return home


@pytest.fixture(scope="session")
def private_home(tmp_path_factory, studied_home, tiny_study):
    """With "tiny", and "private", whose facts came from a file. Copy it before changing it."""
    import canaries

    return canaries.private_home(studied_home, tiny_study, tmp_path_factory.mktemp("private"))
