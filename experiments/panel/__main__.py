"""Build checkpoints of known truth, audit them, and report how well each metric separates the two halves.

python -m experiments.panel [--families llama gpt2] [--seeds 0 1] [--real-seeds 0]

It goes on where it stopped: weights and figures are kept in the home, under panel/. Delete that folder after
a change to the plan or the audit. Seeds of 100 and over served to choose the training settings.
"""

import argparse
import json
import sys
import time

from experiments.panel.measuring import measure
from experiments.panel.plan import World, members
from experiments.panel.report import report
from experiments.panel.training import Checkpoints

from unlearnscope.store import Store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--families", nargs="+", default=["llama", "gpt2"], help="of tiny models")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1], help="for each tiny family")
    parser.add_argument("--real", default="EleutherAI/pythia-70m", help="a hub name")
    parser.add_argument("--real-seeds", type=int, nargs="*", default=[0])
    given = parser.parse_args()
    worlds = [World(family, seed) for seed in given.seeds for family in given.families]
    worlds += [World(given.real, seed) for seed in given.real_seeds]
    folder, rows = Store().home / "panel", []
    for world in worlds:
        made = Checkpoints(world, folder)
        for member in members(world):
            if not (kept := folder / world.name / f"{member.name}.json").exists():
                row = measure(member, made)
                kept.write_text(json.dumps(row))
                print(f"{member.study}: {row['verdict']} ({time.process_time():.0f} s)", file=sys.stderr)
            rows.append(json.loads(kept.read_text()))
    print(report(rows))


if __name__ == "__main__":
    main()
