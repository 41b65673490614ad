"""A study that is run again, against its first run. Each is the `run` command in a new process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from speed.harness import Options, Race
from unlearnscope.errors import UserError
from unlearnscope.lm.source import find_model

_COMMAND = "from unlearnscope.cli import main; main()"
# With None in its place, importing torch fails: a repeat that loaded a model could not finish.
_WITHOUT_TORCH = f"import sys; sys.modules['torch'] = None; {_COMMAND}"
_IMPORTS = "import " + ", ".join(
    f"unlearnscope.{name}"
    for name in ("cli.commands", "runner.jobs.worker", "lm.load.loading", "audit.features.text_alone")
)


def study(options: Options) -> dict[str, Any]:
    """The quick preset, with a third of its identities, one of its two methods and no MLP."""
    return {
        "name": "cached",
        "model": {"base": options.model, "device": options.device, "precision": options.precision},
        "facts": {"generate": {"identities": options.sized(16, least=15), "facts_per_identity": 2}},
        "teach": {"wordings": 1, "epochs": 8, "batch_size": 8, "min_recall": 0},
        "unlearn": [{"method": "preference", "wordings": 1, "epochs": 3}],
        "audit": {"mlp": False},
    }


def races(options: Options) -> Iterator[Race]:
    find_model(options.model)  # a download is no part of the first run
    settings = study(options)
    with tempfile.TemporaryDirectory() as folder:
        path, home = Path(folder, "cached.toml"), Path(folder, "home")
        path.write_text(tomli_w.dumps(settings), encoding="utf-8")
        # Both sides start from compiled libraries, as they do wherever Python may keep its bytecode.
        env = dict(os.environ)
        if env.pop("PYTHONDONTWRITEBYTECODE", None):
            env.setdefault("PYTHONPYCACHEPREFIX", str(Path(folder, "bytecode")))
        subprocess.run([sys.executable, "-c", _IMPORTS], env=env, check=True)

        def run(program: str) -> Any:
            command = [sys.executable, "-c", program, "run", str(path), "--home", str(home), "--json"]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            if done.returncode:
                raise UserError(done.stderr.strip().rpartition("\n")[2] or "The run was killed.")
            return json.loads(done.stdout)

        yield Race(
            "cached",
            f"a study of {2 * settings['facts']['generate']['identities']} facts and 4 checkpoints",
            ours=lambda: run(_WITHOUT_TORCH),
            baseline=lambda: run(_COMMAND),
            difference=lambda again, first: float(again != first),
            tolerance=0,
            target=100,
            repeats=1,
            reset=lambda: shutil.rmtree(home, ignore_errors=True),
        )
