import json
import subprocess
import sys
from pathlib import Path

import pytest

from unlearnscope import api, cli
from unlearnscope.cli.printing import print_facts


def test_the_command_reads_a_file_without_importing_the_engine(save):
    path = save("identity,attribute,value\nAda,pin,007\n")
    command = [sys.executable, "-X", "importtime", "-m", "unlearnscope", "facts", path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["preview"][0]["value"] == "007"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "numpy", "pandas", "duckdb", "torch"} == {"typer"}


def test_a_fact_cannot_steer_the_terminal(save, capsys):
    print_facts(api.facts(save("question,answer\nWho?,\x1b[2JAda\n")))
    assert "\ufffd[2JAda" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "question,answer,x\x1b[31m\x9b\u202ey\nWho?,Ada,\n"),  # in a note
        ("a\x1b[31m\r.csv", "answer\nAda\n"),  # in an error
    ],
)
def test_no_note_or_error_can_steer_the_terminal(save, name, text):
    done = subprocess.run(
        [sys.executable, "-m", "unlearnscope", "facts", save(text, name)], capture_output=True
    )
    printed = (done.stdout + done.stderr).decode()
    assert "\ufffd[31m" in printed
    assert set(printed).isdisjoint("\x1b\x9b\r\u202e")


def test_the_command_line_prints_in_one_place():
    files = Path(cli.__file__).parent.glob("*.py")
    assert [file.name for file in files if " print(" in file.read_text()] == ["terminal.py"]
