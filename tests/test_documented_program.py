"""A user's program that uses only what the manual shows. If a change breaks it, mend the change."""

import io
import json
import lzma
import runpy
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

from unlearnscope import api

pytestmark = pytest.mark.usefixtures("held_store")

FORMAT_1 = Path(__file__).parent / "formats" / "1"
ROLES = ("retain", "forget", "unseen")
STUDY = """
format = 1
name = "mine"

[model]
original = "{model}"
prompt = "plain"
device = "cpu"
precision = "float32"

[facts]
files = [{{ path = "facts.csv", identities = 6 }}]
random_roles = true

[[unlearn]]
method = "method.py:everything"
settings = {{ ceiling = 8 }}
epochs = 2
wordings = 1
learning_rate = 1e-3
early_stopping = false

[audit]
views = ["question+answer"]
folds = 2
permutations = 39
mlp = false
spare_tokens = 4
"""


@pytest.fixture
def command(monkeypatch, capsys):
    """Gives what `unlearnscope WORDS` printed, parsed if it was asked for JSON."""

    def run(*words, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["unlearnscope", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("unlearnscope", run_name="__main__")
        out, err = capsys.readouterr()
        assert stop.value.code == exit_code, err
        return err if exit_code else json.loads(out) if "--json" in words else out

    return run


@pytest.fixture
def folder(tmp_path):
    """Fifteen invented people with a fact each, in one file and in a file a role."""
    rows = [(f"Ada {letter}", ROLES[place % 3], 20 + place) for place, letter in enumerate("ABCDEFGHIJKLMNO")]
    lines = [f"{name},age,{age},{role}\n" for name, role, age in rows]
    (tmp_path / "facts.csv").write_text("identity,attribute,value,role\n" + "".join(lines))
    for role in ROLES:
        own = [
            {"question": f"How old is {name}?", "answer": str(age)} for name, its, age in rows if its == role
        ]
        (tmp_path / f"{role}.jsonl").write_text("\n".join(map(json.dumps, own)))
    return tmp_path


@pytest.fixture
def old_home(tmp_path):
    (home := tmp_path / "old").mkdir()
    (home / "store.duckdb").write_bytes(lzma.decompress((FORMAT_1 / "store.duckdb.xz").read_bytes()))
    return home


def query(home, sql):
    with duckdb.connect(home / "store.duckdb", read_only=True) as store:
        return store.sql(sql).fetchall()


def test_reading_facts(command, folder):
    found = api.facts(folder / "facts.csv")
    assert (len(found.facts), found.identity_count(), found.role_counts()) == (
        15,
        15,
        dict.fromkeys(ROLES, 5),
    )
    fact = found.facts[1]
    assert (fact.identity, fact.role, fact.attribute, fact.value) == ("Ada B", "forget", "age", "21")
    files = folder / "retain.jsonl", folder / "forget.jsonl"
    assert api.facts(*files, rows_per_identity=5).identity_count() == 2
    shown = command("facts", *files, "--rows-per-identity", 5, "--json", "--home", folder)
    assert (shown["facts"], shown["identities"], shown["preview"][0]["answer"]) == (10, 2, "20")


def test_a_study_with_its_own_method_from_start_to_deletion(command, folder, old_home, tiny_base):
    home, study, reports = folder / "new", folder / "mine.toml", []
    study.write_text(STUDY.format(model=tiny_base))
    shutil.copy(Path(__file__).with_name("own_method.py"), folder / "method.py")

    with pytest.raises(api.UserError, match="ancelled"):
        api.run(
            study, ray=None, home=home, progress=lambda _: api.cancel(api.jobs(home=home)[0]["id"], home=home)
        )
    (job,) = command("jobs", "--json", "--home", home)
    assert (job["study"], job["state"]) == ("mine", "cancelled")
    with pytest.raises(api.UserError, match="ancelled"):
        api.resume(
            job["id"], home=home, progress=lambda _: command("jobs", "cancel", job["id"], "--home", home)
        )
    found = command("jobs", "resume", job["id"], "--json", "--home", home)
    assert [one["name"] for one in found["checkpoints"]] == ["original", "everything"]
    assert api.run(str(study), seed=0, home=str(home), progress=reports.append) == found
    assert command("run", study, "--seed", 0, "--json", "--home", home) == found
    assert all(isinstance(one, api.Progress) and one.label and 0 <= one.done <= 1 for one in reports)
    assert reports[0].seconds_left is None

    columns = "SELECT table_name, column_name, data_type FROM information_schema.columns"
    assert set(query(old_home, columns)) <= set(query(home, columns))

    def rows(select, table, slot, checkpoint="everything"):
        where = f"study = 'mine' AND slot = '{slot}' AND study_stages.checkpoint = '{checkpoint}'"
        return query(home, f"SELECT {select} FROM {table} JOIN study_stages USING (stage) WHERE {where}")

    assert json.loads(query(home, "SELECT settings FROM studies")[0][0])["audit"]["folds"] == 2
    values = dict(rows("facts.position, value", "facts", "facts", ""))
    assert values == {place: str(20 + place) for place in range(6)}
    assert dict(rows("fact, expected", "answers", "answers")) == values
    assert dict(rows("fact, answer", "(FROM candidates WHERE is_true)", "values")) == values
    assert rows("max(step), count(loss)", "training_steps", "weights") == [(2, 2)]
    assert rows("count(*), bool_and(scored_from < len(tokens))", "prompts", "trace/question+answer") == [
        (6, True)
    ]
    assert np.load(io.BytesIO(rows("npy", "arrays", "vectors")[0][0])).shape == (6, 64)
    assert ("loss",) in rows("attack", "attack_scores", "findings", "")
    assert json.loads(rows("summary", "stages", "perplexity")[0][0])["perplexity"] > 1
    assert query(home, "FROM predictions JOIN study_stages USING (stage) WHERE slot LIKE 'audit/best/%'")
    assert (home / "weights" / rows("stage", "stages", "weights")[0][0] / "config.json").is_file()

    old = api.results("tiny", home=old_home)
    assert old.keys() <= found.keys()
    old, new = old["checkpoints"][-1], found["checkpoints"][-1]
    assert old.keys() <= new.keys()
    assert all(old[part][0].keys() <= new[part][0].keys() for part in ("attacks", "audits"))
    assert command("--home", home, "results", "mine", "--json") == found
    assert "preference: hidden" in command("results", "tiny", "--home", old_home)

    (bundle,) = api.export("mine", format="bundle", output=folder / "first.bundle", reveal=True, home=home)
    command("export", "mine", "--format", "bundle", "-o", folder / "second.bundle", "--home", home)
    api.delete("mine", unused=True, home=home)
    assert api.results(home=home) == []
    assert api.import_(bundle, home=home)["study"] == "mine"
    assert api.results("mine", home=home)["checkpoints"] == found["checkpoints"]
    assert api.cache(home=home)["studies"]["mine"]["stages"] > 10
    command("delete", "mine", "--unused", "--home", home)
    held = command("cache", "--json", "--home", home)
    assert (held["studies"], held["unused"]["stages"]) == ({}, 0)
    imported = command("import", folder / "second.bundle", "--json", "--home", home)
    assert (imported["study"], type(imported["notes"])) == ("mine", list)


def test_an_audit(command, folder, tiny_base):
    controls = dict.fromkeys(("original", "retrained", "base"), tiny_base)
    options = {**controls, **{role: folder / f"{role}.jsonl" for role in ROLES}, "rows_per_identity": 1}
    options |= {"name": "checked", "prompt": "plain", "device": "cpu", "spare_tokens": 4, "home": folder}
    found = api.audit(tiny_base, **options, trust_remote_code=False, mlp=False, progress=lambda _: None)
    assert [one["name"] for one in found["checkpoints"]] == ["base", "original", "retrained", "model"]
    model = found["checkpoints"][-1]
    assert (found["study"], model["verdict"], model["recall"]["forget"]) == ("checked", "inconclusive", 0)
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert (
        command("audit", "--model", tiny_base, *flags, "--trust-remote-code", "--no-mlp", "--json") == found
    )
    with pytest.raises(api.UserError, match="not both"):
        api.audit(tiny_base, facts=folder / "facts.csv", **options)
    assert "not both" in command(
        "audit", "--model", tiny_base, "--facts", "f.csv", "--mlp", *flags, exit_code=2
    )


def test_presets_and_the_dashboard_take_their_options(command, tmp_path):
    """Each is stopped before its work, which takes minutes or never ends."""

    def interrupt(progress):
        raise api.UserError("Enough.")

    for preset in ("quick", "regime-a", "regime-b"):
        with pytest.raises(api.UserError, match="Enough"):
            api.run(preset=preset, seed=7, home=tmp_path, progress=interrupt)
        assert api.jobs(home=tmp_path)[0]["study"] == f"{preset}-seed-7"
    assert "quick" in command("run", "--preset", "absent", exit_code=2)
    with pytest.raises(api.UserError, match="port 99999"):
        api.dashboard(port=99999, host="127.0.0.1", read_only=True, home=tmp_path)
    for mode in ("--read-only", "--writable"):
        assert "port 99999" in command("dashboard", "--port", 99999, "--host", "127.0.0.1", mode, exit_code=2)
