import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import stubs
from unlearnscope.dashboard.access import CachedStore
from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.store import Store

AWKWARD = "'); DROP TABLE stages; -- <b>Müller</b>"
PROMPTS = pd.DataFrame(
    {"fact": [1, 0], "text": [AWKWARD, "NA"], "tokens": [["a", "b"], []], "scored_from": [1, 2]}
)
RESULT = StageResult({"note": AWKWARD}, {"prompts": PROMPTS}, {"grid": np.eye(2, dtype=np.float32)})


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.put("a", "sample", RESULT)
    return store


def study(name, *keys):
    return stubs.record(name, {}, {("", key): key for key in keys})


def test_a_stage_comes_back_whole(store):
    found = Store(store.home).get_many(["a"])["a"]
    assert found.summary == RESULT.summary
    assert found.tables["prompts"].text.tolist() == [AWKWARD, "NA"]
    assert list(map(list, found.tables["prompts"].tokens)) == [["a", "b"], []]
    np.testing.assert_array_equal(found.arrays["grid"], RESULT.arrays["grid"], strict=True)
    assert store.summary("b") is None


def test_a_stage_that_fails_halfway_leaves_nothing(store):
    with pytest.raises(ValueError, match="allow_pickle"):
        store.put("b", "sample", StageResult({}, {"prompts": PROMPTS}, {"bad": np.array([object()])}))
    assert store.kinds() == {"a": "sample"}
    assert store.table("b", "prompts").empty


def test_deleting_a_study_spares_what_another_shares(store):
    for key in "bcd":
        store.put(key, "weights", RESULT)
        store.weights_folder(key).mkdir(parents=True)
    store.save_study(study(AWKWARD, "a", "b"))
    store.save_study(study("second", "a", "c"))
    store.delete_study(AWKWARD)
    assert (store.studies(), sorted(store.kinds())) == (["second"], ["a", "c"])
    assert [folder.name for folder in (store.home / "weights").iterdir()] == ["c"]
    assert len(store.table("a", "prompts")) == 2


def test_readers_see_whole_stages_while_another_process_writes(store):
    writer = (
        "import sys; from unlearnscope.store import Store\n"
        "store = Store(sys.argv[1]); stage = store.get_many(['a'])['a']\n"
        "for key in range(8): store.put(str(key), 'trace', stage)"
    )

    def read(_):
        return {len(store.table(key, "prompts")) for key in list(store.kinds())[-1:]}

    with (
        subprocess.Popen([sys.executable, "-c", writer, store.home]) as process,
        ThreadPoolExecutor(10) as tabs,
    ):
        while process.poll() is None:
            assert all(sizes == {2} for sizes in tabs.map(read, range(10)))
    assert len(store.kinds()) == 9


def test_a_file_held_by_a_notebook_gets_a_message(store):
    notebook = "import sys, duckdb; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", notebook, store.database.path]
    store.database.patience = 0.1
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(UserError, match="Another program holds"):
            store.kinds()
        store.database.patience, store.database.on_wait = 60, process.stdin.close
        assert store.kinds() == {"a": "sample"}


def test_a_notebook_can_read_the_store_beside_its_own_connection(store):
    store.database.patience = 0
    with duckdb.connect(store.database.path, read_only=True):
        assert store.kinds() == {"a": "sample"}


def test_an_open_dashboard_sees_a_stage_that_was_stored_again(store):
    shown = CachedStore(store.home)
    assert (shown.summary("a"), len(shown.table("a", "prompts"))) == (RESULT.summary, 2)
    store.put("a", "sample", StageResult({"note": "again"}, {"prompts": PROMPTS[:1]}))
    assert (shown.summary("a"), len(shown.table("a", "prompts"))) == ({"note": "again"}, 1)


def test_the_manual_lists_every_table(store):
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    with duckdb.connect(store.database.path, read_only=True) as connection:
        tables = {name for (name,) in connection.execute("SHOW TABLES").fetchall()}
    assert {name for name in tables if f"`{name}`" not in manual} <= {"meta"} < tables


def test_a_store_keeps_the_file_format_of_duckdb_1_through_later_writes(store):
    store.put("b", "sample", RESULT)
    with duckdb.connect(store.database.path) as connection:
        connection.execute("CHECKPOINT")
    assert store.database.path.read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")


def test_a_newer_store_is_refused_by_name_and_left_untouched(store):
    with duckdb.connect(store.database.path) as connection:
        connection.execute("UPDATE meta SET format = 99")
    before = store.database.path.read_bytes()
    with pytest.raises(UserError, match="has format 99"):
        store.put("b", "sample", RESULT)
    assert store.database.path.read_bytes() == before
