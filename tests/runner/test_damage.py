"""Damage to any file of the home is mended, or named with a way to go on."""

import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pytest

import stubs
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.records import StageResult
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.store import Store
from unlearnscope.store.uploads import find_upload, keep_upload
from unlearnscope.study.study_file import check_study

NOISE = np.random.default_rng(0).bytes(600_000)
STAGE = StageResult(arrays={"noise": np.frombuffer(NOISE, np.uint8)})
STUDY = check_study({"name": "mine", "model": {"base": "none"}, "facts": {"generate": {}}})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A store whose last write is still in its log, as after a kill."""
    store = Store(tmp_path_factory.mktemp("whole"))
    for key in "ab":
        store.put(key, "trace", STAGE)
    with duckdb.connect(store.database.path) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")
        connection.execute("INSERT INTO stages VALUES ('logged', 'trace', NULL, '{}')")
    return store.home


def damaged(whole, tmp_path, name, damage):
    file = shutil.copytree(whole, tmp_path / "copy") / name
    file.write_bytes(damage(file.read_bytes()))
    return file


@pytest.mark.parametrize(
    ("name", "damage", "said"),
    [
        ("store.duckdb", lambda data: b"", "emptied or overwritten"),
        ("store.duckdb", lambda data: NOISE, "emptied or overwritten"),
        ("store.duckdb", lambda data: data[:5000], "cut short"),
        ("store.duckdb", lambda data: data[: len(data) // 2], "cut short"),
        ("store.duckdb", lambda data: data[:-1], "cut short"),
        ("store.duckdb", lambda data: data[:12288] + bytes(len(data) - 12288), "part of it was overwritten"),
        ("store.duckdb.wal", lambda data: NOISE, "it was overwritten"),
        ("store.duckdb.wal", lambda data: data[:-60] + NOISE[:9] + data[-51:], "part of it was overwritten"),
    ],
)
def test_a_damaged_store_is_named_and_left_as_it_is(whole, tmp_path, name, damage, said):
    file = damaged(whole, tmp_path, name, damage)
    home = file.parent
    before = {path: path.read_bytes() for path in home.glob("store.duckdb*")}
    for use in (Store(home).studies, lambda: Store(home).put("c", "trace", STAGE)):
        with pytest.raises(UserError, match=f"{name} is damaged: .*{said}.* it out of the home") as error:
            use()
        assert "disk" not in str(error.value).replace(str(home), "")
    assert {path: path.read_bytes() for path in home.glob("store.duckdb*")} == before

    for path in home.glob(f"{name}*"):  # as the message advises
        path.unlink()
    Store(home).put("c", "trace", STAGE)
    assert set(Store(home).kinds()) == ({"a", "b", "c"} if name.endswith("wal") else {"c"})


def test_a_sqlite_file_in_the_stores_place_is_damage_and_fetches_no_extension(tmp_path, monkeypatch):
    def connect(path, read_only, config=None, usual=duckdb.connect):
        """An attempt to fetch one would fail in an empty folder, with another message."""
        places = ("extension_directory", "custom_extension_repository", "autoinstall_extension_repository")
        return usual(path, read_only=read_only, config=dict.fromkeys(places, str(tmp_path)) | (config or {}))

    monkeypatch.setattr(duckdb, "connect", connect)
    store = Store()
    with closing(sqlite3.connect(store.database.path)) as other:
        other.execute("CREATE TABLE notes (text)")
    before = store.database.path.read_bytes()
    for use in (store.studies, lambda: store.put("c", "trace", STAGE)):
        with pytest.raises(UserError, match=r"is damaged: .*another kind of database.* out of the home"):
            use()
    assert store.database.path.read_bytes() == before


@pytest.mark.parametrize(("kept", "logged"), [(0, False), (2, False), (-5, False), (None, True)])
def test_a_log_that_ends_early_is_what_a_kill_leaves_and_is_no_error(whole, tmp_path, kept, logged):
    store = Store(damaged(whole, tmp_path, "store.duckdb.wal", lambda data: data[:kept]).parent)
    store.put("c", "trace", STAGE)
    assert set(store.kinds()) == {"a", "b", "c"} | ({"logged"} if logged else set())


def test_a_store_that_shrinks_by_deletion_is_whole(whole, tmp_path):
    home = shutil.copytree(whole, tmp_path / "copy")
    for _ in range(2):
        Store(home).delete_unused()
        assert Store(home).kinds() == {}
        Store(home).put("a", "trace", STAGE)


def test_a_damaged_job_hides_no_other():
    board = JobBoard(Store())
    bad, good = (board.update(board.create(StudyRequest(settings=STUDY)), state="failed") for _ in range(2))
    (board.store.home / "jobs" / bad.id / "job.json").write_bytes(NOISE[:99])
    first, second = api.jobs()
    assert [(one["id"], one["state"]) for one in (first, second)] == [
        (good.id, "failed"),
        (bad.id, "damaged"),
    ]
    assert first.keys() == second.keys()
    with pytest.raises(UserError, match=r"is damaged.* Delete its folder"):
        api.resume(bad.id)
    with board.lock(bad.id), pytest.raises(UserError, match=f"{bad.id} is running"):
        api.delete(unused=True)
    api.delete(unused=True)


def test_damaged_pins_stop_a_deletion_before_it_begins():
    store = Store()
    store.save_study(stubs.record("mine", {}, {("", "facts"): "0"}))
    (store.home / "pins.json").write_bytes(NOISE[:99])
    with pytest.raises(UserError, match=r"pins.json are damaged"):
        api.delete("mine")
    assert api.results() == ["mine"]


def test_an_upload_that_was_cut_short_is_not_audited_with_facts_missing():
    home, table = Store().home, b"question,answer,role\nA?,B,retain\nC?,D,forget\nE?,F,forget\n"
    path = find_upload(home, keep_upload(home, "facts.csv", table))
    path.write_bytes(table.removesuffix(b"E?,F,forget\n"))
    with pytest.raises(UserError, match=r"facts.csv is damaged.* Upload the same file again"):
        api.audit("./absent", facts=path)
    keep_upload(home, "facts.csv", table)
    with pytest.raises(UserError, match="no model folder"):
        api.audit("./absent", facts=path)
