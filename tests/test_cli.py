import json
import sys
from pathlib import Path

import pytest

from unlearnscope import api, cli
from unlearnscope.api.serving import is_read_only
from unlearnscope.formatting import figure

pytestmark = pytest.mark.usefixtures("held_store")

FACTS = Path(__file__).parents[1] / "examples" / "facts.csv"


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["unlearnscope", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return (stop.value.code, *capsys.readouterr())

    return run


def test_facts_are_counted(command, tmp_path):
    (tmp_path / "few.csv").write_text(
        "identity,attribute,value,role\nAda,pin,[b]007,Forget\nAda,age,4,test\n"
    )
    code, out, _ = command("facts", tmp_path / "few.csv", "--json")
    assert code == 0
    assert (
        json.loads(out).items() >= {"facts": 2, "identities": 1, "roles": {"forget": 1, "unseen": 1}}.items()
    )
    assert "[b]007" in command("facts", tmp_path / "few.csv")[1]


def test_an_audit_prints_one_json_value_and_its_progress_apart(command, tiny_base):
    code, out, err = command(
        "audit",
        "--model",
        tiny_base,
        "--facts",
        FACTS,
        "--name",
        "mine",
        "--effort",
        "quick",
        "--spare-tokens",
        4,
        "--json",
    )
    summary = json.loads(out)
    assert (code, summary["study"], summary["checkpoints"][0]["name"]) == (0, "mine", "model")
    assert "Reading the facts" in err
    assert json.loads(command("results", "mine", "--json")[1]) == summary
    assert "Run mine" in command("jobs")[1]
    assert json.loads(command("cache", "--json")[1])["studies"]["mine"]["stages"] > 10
    assert command("delete", "mine")[0] == 0
    assert json.loads(command("results", "--json")[1]) == []


def test_the_text_gives_the_same_numbers_as_the_json(command, studied_home):
    out = command("--home", studied_home, "results", "tiny")[1]
    for checkpoint in api.results("tiny", home=studied_home)["checkpoints"]:
        assert f"{checkpoint['name']}: {checkpoint['verdict']}. {checkpoint['sentence']}" in out
        assert all(
            figure(audit["macro_f1"], audit["macro_f1_interval"]) in out for audit in checkpoint["audits"]
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run"], "either a study file or a preset"),
        (["run", "--preset", "slow"], "The presets are: "),
        (["run", "absent.toml"], "cannot be read"),
        (["facts", "absent.csv"], "absent.csv"),
        (["audit", "--model", "m", "--retain", FACTS], "Missing: --forget."),
        (["audit", "--model", "./absent/model", "--facts", FACTS], "no model folder"),
        (["audit", "--model", "m", "--facts", FACTS, "--device", "cuda:99"], "this machine has only"),
        (["results", "absent"], "no study called absent"),
        (["jobs", "resume", "../x"], "There is no job"),
        (["dashboard", "--port", "99999"], "Cannot listen"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(command, words, message):
    code, out, err = command(*words)
    assert (code, out) == (2, "")
    assert message in err


def test_the_dashboard_is_read_only_off_the_loopback_address():
    assert (
        list(map(is_read_only, ["127.0.0.1", "localhost", "::1", "0.0.0.0", None]))
        == [False] * 3 + [True] * 2
    )
