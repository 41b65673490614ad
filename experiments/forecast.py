"""The Run page's expected time against a real audit of 15 invented facts, on one CPU thread.

Both are in CPU time, so that other programs do not count.

    python experiments/forecast.py EleutherAI/pythia-70m [plain | chat | auto]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STUDY = """
model = {{ audited = "{model}", prompt = "{prompt}", device = "cpu" }}
facts.generate = {{ identities = 15, facts_per_identity = 1 }}
"""


def main(model: str, prompt: str = "auto") -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "study.toml")).write_text(STUDY.format(model=model, prompt=prompt))
        command = [sys.executable, "-m", "unlearnscope", "run", str(path), "--home", f"{folder}/run"]
        subprocess.run(command, check=True, capture_output=True)
        taken = os.times().children_user + os.times().children_system

        from unlearnscope.runner.forecast import forecast
        from unlearnscope.store import Store
        from unlearnscope.study.study_file import read_study

        expected = forecast(Store(f"{folder}/empty"), read_study(path), time.process_time).seconds
    print(f"Expected {expected:.0f} s, took {taken:.0f} s: a ratio of {expected / taken:.2f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
