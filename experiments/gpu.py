"""All that needs a GPU, with no network: agreement with the CPU, speed, peak memory, and a whole audit.

python experiments/gpu.py [STEP ...] [--list] [--out FOLDER]
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TextIO

import torch
from speed.shapes import SHAPES

from unlearnscope.errors import UserError
from unlearnscope.lm.devices import pick_device

ROOT = Path(__file__).resolve().parents[1]
STEP_SECONDS = 570
# The step's name, and its races. bfloat16 is raced against the floor alone.
RACES = {"agree": ["devices"], "speed": ["floor", "trace"], "patching": ["patching"]}


def steps(given: argparse.Namespace) -> dict[str, list[str | Path]]:
    """Each step's arguments to Python, by its name."""
    by_name: dict[str, list[str | Path]] = {}
    if given.device != "cpu":
        by_name["tests"] = ["-m", "pytest", "-m", "cuda", ROOT / "tests/lm", ROOT / "tests/audit"]
    common = ["--json", "--device", given.device]
    for shape in given.shapes:
        race = [ROOT / "experiments/run.py", *common, f"--model=random-{shape}", f"--scale={given.scale}"]
        by_name |= {f"{shape}-{name}": [*race, *works] for name, works in RACES.items()}
        by_name[f"{shape}-bfloat16"] = [*race, "--precision=bfloat16", "floor"]
        sizes = [
            f"--texts={max(round(2000 * given.scale), 2)}",
            f"--tokens={max(round(64 * given.scale), 4)}",
            f"--document={max(round(2304 * given.scale), 4)}",
        ]
        by_name[f"{shape}-memory"] = [ROOT / "experiments/memory.py", shape, *common, *sizes]
        # A random model gives no fact away, so every attack is made.
        audit = [
            f"--model=random-{shape}",
            f"--device={given.device}",
            f"--facts={max(round(240 * given.scale), 60)}",
        ]
        by_name[f"{shape}-audit"] = [ROOT / "experiments/whole_audit.py", *audit]
    if given.model or given.works:
        race = [ROOT / "experiments/run.py", *common, f"--scale={given.scale}", *given.works]
        race += [f"--model={given.model}"] * bool(given.model)
        by_name |= {
            f"model-{precision}": [*race, f"--precision={precision}"] for precision in ("float32", "bfloat16")
        }
    return by_name


def succeeds(command: list[str | Path], output: TextIO) -> bool:
    step = subprocess.Popen(command, stdout=output, start_new_session=True)
    try:
        with suppress(subprocess.TimeoutExpired):
            step.wait(STEP_SECONDS)
        return step.returncode == 0
    finally:
        if step.poll() is None:
            os.killpg(step.pid, signal.SIGKILL)  # with its own processes, which would go on holding the GPU
            step.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("steps", nargs="*", default=["*"], metavar="STEP", help="such as 1b-agree or '8b-*'")
    parser.add_argument("--list", action="store_true", help="name the steps, and run none")
    parser.add_argument("--out", type=Path, default=ROOT / "cache/gpu", help="takes a file for each step")
    parser.add_argument("--device", default="cuda", help="cpu rehearses the steps")
    parser.add_argument("--shapes", nargs="+", default=["1b", "8b"], choices=SHAPES)
    parser.add_argument("--model", help="race this hub name or folder too")
    parser.add_argument("--works", nargs="+", default=[], help="of run.py, for that model (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    given = parser.parse_args()
    known = steps(given)
    if unknown := [pattern for pattern in given.steps if not any(fnmatch(name, pattern) for name in known)]:
        parser.error(f"there is no step {unknown[0]}; choose from {', '.join(known)}")
    chosen = [name for name in known if any(fnmatch(name, pattern) for pattern in given.steps)]
    if given.list:
        print("\n".join(chosen))
        return 0
    try:
        device = pick_device(given.device)
    except UserError as error:
        parser.error(str(error))
    given.out.mkdir(parents=True, exist_ok=True)
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    (given.out / "device.txt").write_text(f"{card}, torch {torch.__version__}\n")
    failed = []
    for name in chosen:
        started = time.monotonic()
        with (given.out / f"{name}.{'json' if '--json' in known[name] else 'txt'}").open("w") as output:
            if not succeeds([sys.executable, *known[name]], output):
                failed.append(name)  # the other steps are still worth having
        print(f"{name} took {time.monotonic() - started:.0f} s on {card}", flush=True)
    if failed:
        print(f"These steps failed or ran past {STEP_SECONDS} s: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
