import json
import subprocess
import sys


def test_the_command_reads_a_file_without_importing_the_engine(save):
    path = save("identity,attribute,value\nAda,pin,007\n")
    command = [sys.executable, "-X", "importtime", "-m", "unlearnscope", "facts", path, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["preview"][0]["value"] == "007"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "numpy", "pandas", "duckdb", "torch"} == {"typer"}
