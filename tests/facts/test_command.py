import json
import subprocess
import sys

from unlearnscope import api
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
