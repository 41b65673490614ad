"""The dashboard at two numbers of facts: the CPU time of each view when first opened and again, and memory.

python experiments/page_cost.py [--facts 800 8000] [--homes FOLDER]

The study is that of `whole_audit.py --efforts quick`. `--homes` keeps it for the next run. No browser is
used, so this is the server's work, and "sent" is what a browser would get.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import parse_qsl

from streamlit.testing.v1 import AppTest
from whole_audit import ROOT, TINY, facts_options

VIEWS = (
    "verdict",
    "verdict?evidence=model&panel=person",
    "verdict?evidence=model&panel=controls",
    "people",
    "where",
    "where?show=heads",
    "where?show=restore",
    "sweep",
    "heads",
    "heads?map=stability",
    "heads?panel=attention",
    "ablations",
    "ablations?k=1",
    "ablations?panel=families",
    "ablations?panel=layers",
    "ablations?panel=features",
    "scores",
    "scores?recipe=best&split=random",
    "compare",
    "compare?show=differences&measure=AUC",
    "compare?show=identity",
    "present",
    "run",
)


def visit(view: str) -> list[float]:
    """CPU seconds the first time and the second, and the kB sent."""
    page, _, query = view.partition("?")
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=1800).switch_page(f"pages/{page}.py")
    seconds = []
    for _ in range(2):
        app.query_params = dict(parse_qsl(query))
        started = time.process_time()
        app.run()
        seconds.append(time.process_time() - started)
        if app.exception or app.error:
            raise SystemExit(f"{view} failed: {[error.value for error in (*app.exception, *app.error)]}")
    return [
        *seconds,
        sum(element.proto.ByteSize() for element in app.main if getattr(element, "proto", None)) / 1e3,
    ]


def tour(home: Path, count: int) -> dict[str, list[float]]:
    """In a process of its own, so that nothing is cached and the peak is the dashboard's."""
    if not (home / "store.duckdb").exists():
        home.mkdir(parents=True, exist_ok=True)
        models = {"model": str(TINY / "model"), "original": str(TINY / "model"), "base": str(TINY / "base")}
        options = {**models, "effort": "quick", "home": str(home), **facts_options(count, None, home)}
        audit = [sys.executable, str(ROOT / "experiments/whole_audit.py"), "--one", json.dumps(options)]
        subprocess.run(audit, stdout=subprocess.DEVNULL, check=True)
    environment = os.environ | {"UNLEARNSCOPE_HOME": str(home)}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--one"], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--facts", type=int, nargs="+", default=[800, 8000])
    parser.add_argument("--homes", type=Path)
    parser.add_argument("--one", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one:
        costs = {view: visit(view) for view in VIEWS}
        costs["all"] = [sum(column) for column in zip(*costs.values(), strict=True)]
        print(json.dumps(costs | {"peak MB": [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3]}))
        return
    with tempfile.TemporaryDirectory() as folder:
        runs = [tour(Path(given.homes or folder, str(count)), count) for count in given.facts]
    sizes = " | ".join(f"{count} facts: first s, again s, kB sent" for count in given.facts)
    print(f"| View | {sizes} |\n|---|{'---|' * len(runs)}")
    for view in runs[0]:
        print(f"| {view} | {' | '.join(', '.join(f'{cost:.2f}' for cost in run[view]) for run in runs)} |")


if __name__ == "__main__":
    main()
