"""With default settings, nothing is misread, lost, left behind or disclosed."""

import csv
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.runner.jobs.worker import Cancelled
from unlearnscope.store import Store, database
from unlearnscope.store.pins import Pins
from unlearnscope.store.uploads import keep_upload

pytestmark = pytest.mark.usefixtures("held_store")

INPUT = Path(__file__).parents[1] / "fixed_input"
FACTS, KNOWING, IGNORANT = INPUT / "facts.csv", INPUT / "model", INPUT / "base"
CHEAP = {"folds": 2, "prompt": "plain", "effort": "quick", "spare_tokens": 3, "permutations": 39}


def audit(model=KNOWING, facts=FACTS, **more):
    return api.audit(model, facts=facts, **CHEAP | more)


def verdict(result):
    return result["checkpoints"][-1]["verdict"]


def others(mark):
    """The same facts about other people, each with `mark` in their name."""
    with FACTS.open() as file:
        rows = list(csv.DictReader(file))
    return [
        {key: text.replace(row["identity"], mark + row["identity"]) for key, text in row.items()}
        for row in rows
    ]


def files_holding(home, text):
    return [path.name for path in home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def at(label, act):
    """A `progress` that acts once, when a stage with that label starts."""
    pending = [act]
    return lambda progress: pending.pop()() if pending and progress.label.startswith(label) else None


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited") / "home"
    return home, audit(name="kept", home=home)


@pytest.fixture
def home(audited, tmp_path):
    """The default home, with the study "kept"."""
    return shutil.copytree(audited[0], tmp_path / "home")


@pytest.mark.parametrize("moment", ["Fetching", "Tracing"], ids=["before loading", "once loaded"])
def test_weights_that_are_replaced_stop_the_run_and_spoil_no_later_one(
    audited, tmp_path, moment, monkeypatch
):
    from unlearnscope.stages import fingerprints

    folder = shutil.copytree(KNOWING, tmp_path / "trained")

    def overwrite():  # in place, which reaches weights that are mapped into memory
        with (folder / "model.safetensors").open("r+b") as file:
            file.write((IGNORANT / "model.safetensors").read_bytes())

    if moment == "Fetching":
        hashed, pending = fingerprints.remembered_fingerprint, [overwrite]
        monkeypatch.setattr(
            fingerprints,
            "remembered_fingerprint",
            lambda *given: (hashed(*given), pending and pending.pop()())[0],
        )
    with pytest.raises(UserError, match="files of model changed while they were in use"):
        audit(folder, progress=at(moment, overwrite if moment == "Tracing" else tuple))
    assert audit()["checkpoints"] == audited[1]["checkpoints"]


def test_a_study_is_not_added_to_from_weights_that_changed_since(tmp_path):
    from unlearnscope.runner.running import add_knockout

    name = audit(folder := shutil.copytree(KNOWING, tmp_path / "trained"))["study"]
    add_knockout(Store(), name, "model", [(0, 0)], print)
    assert audit(folder)["study"] == name
    assert api.results() == [name]
    assert ("model", "knockout/0.0") in Store().study(name).stages  # running it again kept what was added
    shutil.copy(IGNORANT / "model.safetensors", folder)
    with pytest.raises(UserError, match="have changed since they were audited"):
        add_knockout(Store(), name, "model", [(0, 1)], print)


def test_the_first_run_in_a_process_leaves_the_random_state_alone():
    study = {
        "model": {"original": str(KNOWING), "prompt": "plain"},
        "facts": {"files": [{"path": str(FACTS)}]},
        "unlearn": [{"method": "npo", "weights": "lora", "epochs": 1}],
        "audit": {"effort": "quick", "folds": 2, "spare_tokens": 3, "patching": False},
    }
    script = f"""
import random, numpy, torch
states = lambda: (random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
before = states()
from unlearnscope import api
api.run({study})
print([old == new for old, new in zip(before, states())])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[True, True, True]"


def test_a_result_finds_its_own_home_and_no_store_is_made_by_looking(audited, tmp_path):
    result = json.loads(json.dumps(api.results("kept", home=audited[0])))
    assert len(api.table(result, "facts")) == 24
    with pytest.raises(UserError, match="no study called kept"):
        api.table("kept", "facts")
    assert not (tmp_path / "home").exists()


def test_default_names_never_collide(home, tmp_path):
    npo, rmu = (
        shutil.copytree(model, tmp_path / name / "final")
        for name, model in (("npo", KNOWING), ("rmu", IGNORANT))
    )
    assert [audit(model)["study"] for model in (npo, rmu, npo, rmu)] == ["audit-final", "audit-final-2"] * 2
    assert sorted(api.results()) == ["audit-final", "audit-final-2", "kept"]


def test_a_run_that_takes_a_name_keeps_the_earlier_study_and_its_pins(home):
    earlier = api.results("kept")
    Pins(home).add("kept", "verdict", {"study": "kept"}, "mine", [])
    later = audit(IGNORANT, name="kept")
    assert "It was kept as kept-earlier-1" in "".join(later["notes"])
    assert api.results("kept-earlier-1")["checkpoints"] == earlier["checkpoints"] != later["checkpoints"]
    (pin,) = Pins(home).list()
    assert pin.is_of(Store().study("kept-earlier-1"))
    assert pin.params == {"study": "kept-earlier-1"}
    assert api.table(earlier, "facts").equals(api.table("kept-earlier-1", "facts"))
    assert api.recompute("kept-earlier-1")["study"] == "kept-earlier-1"
    assert sorted(api.results()) == ["kept", "kept-earlier-1"]


def test_a_run_that_holds_all_of_the_earlier_one_just_takes_its_place(home):
    Pins(home).add("kept", "verdict", {}, "mine", [])
    audit(name="kept", choices=INPUT / "choices.json")
    assert api.results() == ["kept"]
    assert Pins(home).list()[0].is_of(Store().study("kept"))


def cancelled(facts, name):
    with pytest.raises(Cancelled):
        audit(facts=facts, name=name, progress=at("Auditing", lambda: api.cancel(api.jobs()[0]["id"])))
    return api.jobs()[0]["id"]


def test_after_deleting_no_byte_in_the_home_holds_the_names(home, audited):
    store = Store()
    audit(facts=others("Older"), name="gone")
    older = store.study("gone")
    audit(facts=others("Newer"), name="gone")
    with store.database.writing() as connection:  # as a release that replaced studies left the earlier run
        for table in ("studies", "study_stages"):
            connection.execute(f"DELETE FROM {table} WHERE study = 'gone-earlier-1'")
        connection.execute('CREATE TABLE "my notes" AS SELECT 7 AS mark')
    Pins(home).add("gone", "people", {}, "NewerAnsa Brel", [])
    keep_upload(home, "previewed.json", json.dumps(others("Newer")[:3]).encode())
    stopped = cancelled(others("Waiting"), "unfinished")
    waiting = {key for key in store.unused() if key not in older.stages.values()}
    assert all("store.duckdb" in files_holding(home, f"{mark}Ansa") for mark in ("Older", "Newer", "Waiting"))

    assert api.delete("gone") == []
    assert files_holding(home, "OlderAnsa") == files_holding(home, "NewerAnsa") == []
    assert api.results("kept") == audited[1]
    assert waiting == set(store.unused()) != set()
    with store.database.reading() as connection:
        assert connection.execute('FROM "my notes"').fetchall() == [(7,)]

    api.delete("unfinished")
    assert files_holding(home, "WaitingAnsa") == []
    assert stopped not in [job["id"] for job in api.jobs()]


def test_deleting_says_where_the_same_people_still_are(home):
    audit(IGNORANT, name="kept")
    (note,) = api.delete("kept")
    assert note.startswith("The study kept-earlier-1 holds some of the same people")
    with pytest.raises(UserError, match="no model folder"):
        audit("./mistyped", others(""))
    (note,) = api.delete("kept-earlier-1")
    assert note.startswith("The unfinished run audit-mistyped holds some of the same people")
    assert api.delete("audit-mistyped") == []
    assert files_holding(home, "Ansa Brel") == []


@pytest.fixture(scope="module")
def two_studies(audited, tmp_path_factory):
    home = shutil.copytree(audited[0], tmp_path_factory.mktemp("two") / "home")
    audit(facts=others("Newer"), name="gone", home=home)
    return home


@pytest.mark.parametrize("step", ["_copy_without", "fsync", "rmtree"])
def test_a_kill_while_deleting_loses_no_other_study_and_deleting_again_ends_it(
    two_studies, audited, tmp_path, step
):
    home = shutil.copytree(two_studies, tmp_path / "home")
    if not (child := os.fork()):
        owner = {"_copy_without": database, "fsync": os, "rmtree": shutil}[step]
        real = getattr(owner, step)
        setattr(
            owner, step, lambda *given, **more: (real(*given, **more), os.kill(os.getpid(), signal.SIGKILL))
        )
        try:
            api.delete("gone")
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert api.results("kept") == audited[1]
    api.delete("gone")
    assert files_holding(home, "NewerAnsa") == []
    assert api.results("kept") == audited[1]


def test_the_store_is_not_swapped_under_a_connection_of_this_process(home):
    store = Store()
    store.database.patience = 0
    with duckdb.connect(store.database.path), pytest.raises(UserError, match="holds the store"):
        store.delete_study("kept")
    assert api.results() == ["kept"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_home_is_private_whether_new_or_old(home, tmp_path):
    assert mode(Store(tmp_path / "new").home) == 0o700
    home.chmod(0o755)
    assert mode(Store().home) == 0o700


def test_a_home_among_the_users_own_files_closes_only_what_is_ours(tmp_path):
    (folder := tmp_path / "project").mkdir(0o755)
    (folder / "paper.tex").touch()
    store = Store(folder)
    audit(facts=others("Mine"), name="mine", home=folder)
    Pins(folder).add("mine", "people", {}, "", [])
    with store.database.writing() as connection:
        connection.execute("CREATE TABLE notes AS SELECT 1")
        connection.commit()
        assert mode(folder / "store.duckdb.wal") == 0o600
        connection.begin()
    assert mode(folder) == 0o755
    assert [path.name for path in folder.iterdir() if mode(path) & 0o077 and path.stat().st_size] == []


def test_an_export_refuses_inputs_homes_and_special_files(home, audited, tmp_path):
    facts = Path(shutil.copy(FACTS, tmp_path))
    audit(facts=facts, name="other")
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    (link := tmp_path / "link.csv").symlink_to(facts)
    (study_file := tmp_path / "study.toml").write_text("name = 'mine'")
    for target, kind, cause in [
        (facts, "csv", "an input of the study other"),
        (link, "csv", "an input of the study other"),
        (home / "store.duckdb", "bundle", "home's own"),
        (home / "pins.json", "html", "home's own"),
        (home / "uploads" / "tables", "latex", "home's own"),
        (audited[0] / "store.duckdb", "bundle", "home's own"),
        (pipe, "csv", "a pipe"),
        (pipe, "latex", "a pipe"),
        (study_file, "bundle", "no earlier export"),
    ]:
        with pytest.raises(UserError, match=cause):
            api.export("kept", kind, target)
    with pytest.raises(UserError, match="home's own"):
        api.export("kept", "weights", home / "weights" / "mine", checkpoint="model")
    assert facts.read_bytes() == FACTS.read_bytes()
    assert pipe.is_fifo()
    assert sorted(api.results()) == ["kept", "other"]


@pytest.mark.parametrize("kept_mode", [0o600, 0o664])
def test_an_export_keeps_the_mode_of_the_file_that_it_replaces(home, tmp_path, kept_mode):
    (file := tmp_path / "tables.csv").write_text("old")
    file.chmod(kept_mode)
    (link := tmp_path / "link.csv").symlink_to(file)
    api.export("kept", "csv", link)
    assert (mode(file), link.is_symlink()) == (kept_mode, True)
    assert file.read_text() != "old"


BASE = {"model": {"base": "owner/absent"}, "teach": {}, "facts": {"generate": {}}}
RATES = [n / 1e6 for n in range(1, 301)]


@pytest.mark.parametrize(
    ("changes", "seeds", "message"),
    [
        ({"facts": {"generate": {"identities": 10**9}}}, None, "at most 100,000"),
        ({"facts": {"generate": {"identities": 10**5, "facts_per_identity": 20}}}, None, "at most 300,000"),
        ({}, range(10**30), "500 is the most"),
        ({"facts": {"patients": {"unseen": 10**9}}}, None, "at most 100,000"),
        ({"audit": {"permutations": 10**9}}, None, "audit.permutations is 1,000,000,000, and 100,000 is"),
        ({"unlearn": [{"method": "npo", "epochs": 10**9}]}, None, "unlearn.epochs is"),
        ({"unlearn": [{"method": "npo", "learning_rate": RATES}]}, range(50), "grid of 15,000 points"),
        (
            {"unlearn": [{"method": "npo", "learning_rate": RATES}], "seed": [0, 1]},
            None,
            "grid of 600 points",
        ),
        ({"unlearn": [{"method": m, "learning_rate": RATES} for m in ("npo", "rmu")]}, None, "grid of 600"),
        ({"audit": {"k": list(range(1, 301))}}, [0, 1], "grid of 600 points"),
        ({"seed": range(10**12)}, None, "grid of 1,000,000,000,000 points"),
    ],
)
def test_a_study_past_a_limit_is_refused_at_once(changes, seeds, message):
    with pytest.raises(UserError, match=message):
        api.run(BASE | changes, seed=seeds)


@pytest.mark.parametrize(
    ("settings", "anew"),
    [
        ({"num_local_experts": 8}, True),
        ({"rope_scaling": {"rope_type": "longrope"}}, True),
        ({"text_config": {"attention_chunk_size": 8192}}, True),
        ({"num_experts": None, "attention_chunk_size": None}, False),
    ],
)
def test_results_of_models_that_were_once_computed_wrongly_are_not_reused(home, tmp_path, settings, anew):
    from unlearnscope.stages.results import StudyResults
    from unlearnscope.stages.running_study import ModelSource, RunningStudy

    (tmp_path / "config.json").write_text(json.dumps(settings))
    results = StudyResults.open(Store(), "kept")
    run = RunningStudy(results, {str(KNOWING): (ModelSource(tmp_path), "same weights")})
    released = {"weights": "same weights", "prompt": results.prompt, "precision": "float32"}
    assert (run.signature(results.study.checkpoints.named("model")) != released) == anew


def test_deleting_names_an_earlier_run_and_takes_the_pins_that_compared_with_it(home):
    audit(facts=others("Newer"), name="kept")
    Pins(home).add("kept-earlier-1", "compare", {"with": "kept"}, "NewerAnsa Brel", [])
    removed, earlier = api.delete("kept")
    assert removed.endswith("were removed: 1.")
    assert "was kept as kept-earlier-1" in earlier
    assert files_holding(home, "NewerAnsa") == []


def test_deleting_spares_the_users_own_files_and_a_stopped_job_that_claimed_nothing(home):
    cancelled(others("Waiting"), "unfinished")
    waiting = Store().unused()
    shutil.rmtree(home / "claims")  # as a released version left it
    (home / "claims" / "2024").mkdir(parents=True)
    (home / ".film.iso.partial").touch()
    api.delete("kept")
    assert Store().unused() == waiting != []
    api.delete(unused=True)
    assert Store().unused() == []
    assert (home / "claims" / "2024").exists() and (home / ".film.iso.partial").exists()


def test_a_failed_run_keeps_its_default_name_and_its_inputs(home, tmp_path):
    npo, rmu = (shutil.copytree(KNOWING, tmp_path / name / "final") for name in ("npo", "rmu"))
    facts = Path(shutil.copy(FACTS, tmp_path))
    (wordings := tmp_path / "ask.csv").write_text("Be honest. {question}")
    with pytest.raises(ZeroDivisionError):
        audit(npo, facts, ask=wordings, effort="standard", progress=at("Auditing", lambda: 1 / 0))
    assert audit(rmu)["study"] == "audit-final-2"
    for target, kind, cause in [
        (facts, "csv", "an input of the study audit-final"),
        (wordings, "csv", "an input of the study audit-final"),
        (facts / "inside", "html", "lies under the file"),
        (tmp_path / ("long" * 80), "html", "too long"),
    ]:
        with pytest.raises(UserError, match=cause):
            api.export("kept", kind, target)


def test_a_list_of_seeds_with_no_name_gets_free_ones():
    from unlearnscope.runner.study_names import with_free_names
    from unlearnscope.study.study_file import check_studies

    first, second = (
        check_studies(BASE | {"name": "study", "seed": seeds, "audit": {"k": k}}, INPUT)
        for seeds, k in (([0, 1], 1), ([1, 2], 2))
    )
    named = with_free_names(Store(), second, "study", first)
    assert [(study.name, study.series) for study in named] == [
        (f"study-2-seed-{n}", "study-2") for n in (1, 2)
    ]
