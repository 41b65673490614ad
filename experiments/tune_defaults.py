"""Tune every method on Regime B with the same search. The chosen trials are the methods' defaults.

python experiments/tune_defaults.py [METHOD ...]
"""

import argparse
from typing import Any

from compare_methods import entry_of, regime_b
from method_search import tuned

from unlearnscope.formatting import share
from unlearnscope.stages.kinds.weights import trials
from unlearnscope.study.checkpoints import Part
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.search import best_trial

TRIALS, EPOCHS = 4, 3
_START_RATE, _START_RETAIN_WEIGHT = 1e-4, 3
_OTHER_STARTS: dict[str, dict[str, Any]] = {
    "gradient-ascent": {"learning_rate": 2e-5},  # nothing holds it back
    "rmu": {"learning_rate": 1e-3},  # it trains a tenth of the blocks
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The others' rates are on another scale.
    losses = [name for name, method in METHODS.items() if not (method.from_base or method.plans_course)]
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
    results = tuned(regime_b(), entries, TRIALS)
    print("| Method | Rate | Settings | Forgotten | Retained | Chosen |\n|---|---|---|---|---|---|")
    for checkpoint in results.study.checkpoints.playing(Part.UNLEARNED):
        for trial in (tried := trials(results, checkpoint)):
            settings = ", ".join(f"{name} = {value:g}" for name, value in trial.candidate.settings.items())
            cells = [checkpoint.name, f"{trial.candidate.learning_rate:g}", settings]
            cells += [share(trial.forgotten), share(trial.retained), "yes" * (trial is best_trial(tried))]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
