import shutil
from dataclasses import replace

import pytest

from unlearnscope import api
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store


@pytest.fixture(scope="session")
def results(studied_home):
    return StudyResults.open(Store(studied_home), "tiny")


@pytest.fixture(scope="session")
def bundle(studied_home, tmp_path_factory):
    (path,) = api.export("tiny", "bundle", tmp_path_factory.mktemp("bundle"), reveal=True, home=studied_home)
    return path


@pytest.fixture
def own_store(studied_home, tmp_path):
    """A copy of the tiny study that a test may change."""
    store = Store(tmp_path / "own")
    shutil.copy(studied_home / "store.duckdb", store.home)
    return store


@pytest.fixture
def renamed(own_store):
    def rename(name):
        record = own_store.study("tiny")
        own_store.save_study(replace(record, name=name, settings={**record.settings, "name": name}))
        return StudyResults.open(own_store, name)

    return rename
