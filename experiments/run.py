"""Time the engine against baselines, in turn, and check that both give the same answers.

python experiments/run.py [WORK ...] [--json]
"""

import argparse
import importlib
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from os import dup2
from typing import Any

from speed import harness

from unlearnscope.errors import UserError

WORKS = (
    "trace",
    "trace-bare",
    "floor",
    "product",
    "patching",
    "probes",
    "unlearn-step",
    "ablation",
    "permutation",
    "cached",
    "ask",
)
ON_REQUEST = ("devices",)  # it has nothing to compare on a CPU


def run_work(work: str, options: harness.Options) -> list[dict[str, Any]]:
    dup2(2, 1)  # baselines print, and standard output is the report's
    module = importlib.import_module(f"speed.{work.replace('-', '_')}")
    return harness.rows(module.races(options), options)


def describe(row: dict[str, Any]) -> str:
    def side(cost: dict[str, Any]) -> str:
        memory = "" if cost["peak_mb"] is None else f", {cost['peak_mb']:.0f} MB"
        return f"{cost['seconds']:.2f} s ({cost['cpu_seconds']:.2f} s of CPU){memory}"

    target = f", target {row['target']:g}" if row["target"] else ""
    seconds = f", target {row['target_seconds']:g} s" if row["target_seconds"] else ""
    return (
        f"{row['work']}: {row['size']}\n"
        f"  ratio     {row['ratio']:.2f} ({row['spread'][0]:.2f} to {row['spread'][1]:.2f}), "
        f"by CPU time {row['cpu_ratio']:.2f}{target}\n"
        f"  ours      {side(row['ours'])}{seconds}\n"
        f"  baseline  {side(row['baseline'])}\n"
        f"  answers   {'agree' if row['agree'] else 'DIFFER'}: "
        f"{row['difference']:.2g} apart, {row['tolerance']:g} allowed"
    )


def arguments() -> argparse.Namespace:
    usual = harness.Options()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)} (default: all)")
    parser.add_argument("--json", action="store_true", help="print a list of objects")
    parser.add_argument("--repeats", type=int, help="rounds of each race (default: the work's own)")
    parser.add_argument("--scale", type=float, default=usual.scale, help="multiplies every work's size")
    parser.add_argument("--model", default=usual.model, help="a hub name, a folder, or random-1b or -8b")
    parser.add_argument("--device", default=usual.device, help="cpu or cuda")
    parser.add_argument("--precision", default=usual.precision, choices=("float32", "bfloat16"))
    given = parser.parse_args()
    if unknown := [work for work in given.works if work not in WORKS + ON_REQUEST]:
        parser.error(f"there is no work {unknown[0]}; choose from {', '.join(WORKS)}")
    if not given.scale > 0 or (given.repeats is not None and given.repeats < 1):
        parser.error("--scale and --repeats must be above 0")
    return given


def main() -> int:
    given = arguments()
    options = harness.Options(given.model, given.device, given.precision, given.scale, given.repeats)
    rows: list[dict[str, Any]] = []
    faults = []
    for work in given.works or WORKS:
        # A process each, so that no work inherits another's memory or imports.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                done = process.submit(run_work, work, options).result()
            except (ModuleNotFoundError, UserError) as error:
                faults.append(f"{work} did not run. {error}")
                continue
        rows += done
        for row in done:
            print(describe(row), file=sys.stderr if given.json else sys.stdout, flush=True)
    if given.json:
        print(json.dumps(rows, indent=2))
    faults += [f"{row['work']}: our answers differ from the baseline's." for row in rows if not row["agree"]]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
