"""All that needs a GPU: the CUDA tests, the benchmark in both precisions, and 1B and 8B Llama shapes.

python benchmarks/gpu.py [--out FOLDER]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from speed.harness import Options

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device

ROOT = Path(__file__).resolve().parents[1]
MODEL_WORKS = ("trace", "trace-floor", "probes", "unlearn-step")  # precision changes no other


def steps(given: argparse.Namespace) -> dict[str, list[str | Path]]:
    """Each step's arguments to Python, by the file that takes its output."""
    common = ["--json", "--device", given.device, "--model", given.model]
    race = [ROOT / "benchmarks/run.py", *common, "--scale", str(given.scale), "--repeats", "3"]
    # Many batches even at the smaller count, or its peak would be that of a batch not yet full.
    sizes = [
        "--texts",
        str(max(round(1000 * given.scale), 1)),
        "--tokens",
        str(max(round(512 * given.scale), 2)),
    ]
    lower = ["--precision", "bfloat16"]
    return {
        "tests.txt": ["-m", "pytest", "-m", "cuda", *(ROOT / "tests" / part for part in ("lm", "audit"))],
        "float32.json": [*race, *given.works],
        "bfloat16.json": [
            *race,
            *lower,
            *(work for work in MODEL_WORKS if work in (given.works or MODEL_WORKS)),
        ],
        **{
            f"{shape}.json": [ROOT / "benchmarks/scale.py", *common, *lower, *sizes, "--shape", shape]
            for shape in given.shapes
        },
    }


def print_gains(folder: Path) -> None:
    full, half = (
        {row["work"]: row["ours"]["seconds"] for row in json.loads((folder / name).read_text() or "[]")}
        for name in ("float32.json", "bfloat16.json")
    )
    for work in sorted(full.keys() & half.keys()):
        print(f"{work}: our time in float32 over that in bfloat16 is {full[work] / half[work]:.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=ROOT / "cache/gpu", help="takes a file for each step")
    parser.add_argument("--device", default="cuda", help="cpu rehearses the steps")
    parser.add_argument("--model", default=Options.model)
    parser.add_argument("--works", nargs="+", default=[], help="of run.py (default: all)")
    parser.add_argument("--shapes", nargs="+", default=["1b", "8b"], help="of scale.py")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    given = parser.parse_args()
    try:
        pick_device(given.device)
    except UserError as error:
        parser.error(str(error))
    given.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name, arguments in steps(given).items():
        print(f"Writing {given.out / name}", flush=True)
        with (given.out / name).open("w") as output:
            if subprocess.run([sys.executable, *arguments], stdout=output).returncode:
                failed.append(name)  # the other steps are still worth having
    print_gains(given.out)
    if failed:
        print(f"These steps failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
