"""Tune every method on Regime B with the same search. The chosen trials are the methods' defaults.

python benchmarks/tune_defaults.py [METHOD ...]
"""

import argparse
from pathlib import Path
from typing import Any

from method_search import tuned

from unlearnscope.study.study_file import read_study
from unlearnscope.unlearn.catalog import METHODS, REWIND
from unlearnscope.views import lab

TRIALS, EPOCHS = 4, 3
_START_RATE, _START_RETAIN_WEIGHT = 1e-4, 3
_OTHER_STARTS: dict[str, dict[str, Any]] = {
    "gradient-ascent": {"learning_rate": 2e-5},  # nothing holds it back
    "rmu": {"learning_rate": 1e-3},  # it trains a tenth of the blocks
    "preference": {"texts": "questions"},  # it must see retain questions answered, or it refuses them all
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    losses = [name for name in METHODS if name != REWIND]  # its rate is on another scale
    parser.add_argument("methods", nargs="*", default=losses, metavar="METHOD")
    table = read_study(Path(__file__).with_name("defaults.toml")).model_dump()
    entries = [
        {
            **table["unlearn"][0],
            "method": name,
            "epochs": EPOCHS,
            "learning_rate": _START_RATE,
            "settings": dict.fromkeys({"alpha", "gamma"} & set(METHODS[name].settings), _START_RETAIN_WEIGHT),
            **_OTHER_STARTS.get(name, {}),
        }
        for name in parser.parse_args().methods
    ]
    trials = lab.tuning(tuned(table, entries, TRIALS))
    assert trials
    print(trials.table.to_string(index=False))


if __name__ == "__main__":
    main()
