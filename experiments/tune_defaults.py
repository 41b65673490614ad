"""Tune every method on Regime B with the same search. The chosen trials are the methods' defaults.

python experiments/tune_defaults.py [METHOD ...]
"""

import argparse
from typing import Any

from compare_methods import entry_of, regime_b
from method_search import tuned

from unlearnscope.stages.finished import finished
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.views.lab import training_charts
from unlearnscope.views.table_cells import as_text

TRIALS, EPOCHS = 4, 3
_START_RATE, _START_RETAIN_WEIGHT = 1e-4, 3
_OTHER_STARTS: dict[str, dict[str, Any]] = {
    "gradient-ascent": {"learning_rate": 2e-5},  # nothing holds it back
    "rmu": {"learning_rate": 1e-3},  # it trains a tenth of the blocks
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    losses = [name for name in METHODS if not METHODS[name].from_base]  # their rates are on another scale
    parser.add_argument("methods", nargs="*", default=losses, metavar="METHOD")
    entries = [
        {
            **entry_of(name),
            "epochs": EPOCHS,
            "learning_rate": _START_RATE,
            "settings": dict.fromkeys({"alpha", "gamma"} & set(METHODS[name].settings), _START_RETAIN_WEIGHT),
            **_OTHER_STARTS.get(name, {}),
        }
        for name in parser.parse_args().methods
    ]
    trials = training_charts.tuning(finished(tuned(regime_b(), entries, TRIALS)))
    assert trials
    print(as_text(trials.table).to_string(index=False))


if __name__ == "__main__":
    main()
