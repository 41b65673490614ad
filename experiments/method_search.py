"""The search behind compare_methods.py. Every method gets the same number of trials, by the same rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from random import Random
from typing import Any

from unlearnscope.cli.terminal import progress_display
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import prepare, work_through
from unlearnscope.stages.kinds import weights
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Place, Store
from unlearnscope.study.study_file import check_study
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.search import Candidate, Trial, best_trial

Table = dict[str, Any]

SEED = 100  # no reported figure uses it
RULED_TRIALS = 3  # by the rule of [tune], which moves the rate and the retain weight
_SHARES = ("corruption", "forget_weight", "lm_weight", "depth")
_MOST_FACTOR = 3


def worked(table: Table, wanted: Callable[[Place], bool]) -> StudyResults:
    """Only those of the study's stages that are wanted. A rerun reuses those in the home."""
    with progress_display() as progress:
        run = prepare(Store(), check_study(table), progress)
        work_through(run, [stage for stage in plan(run) if wanted(stage.place)], progress)
    return StudyResults(run.store, run.results.record)


def tuned(study: Table, entries: Sequence[Table], trials: int) -> StudyResults:
    """Each entry's trials under [tune], on the tuning seed, and nothing else of the study."""
    return worked(
        study | {"seed": SEED, "unlearn": entries, "tune": {"trials": trials}},
        lambda place: (
            place.slot.startswith("trial/") or (place.checkpoint, place.slot) == ("original", "weights")
        ),
    )


def searched(study: Table, entry: Table, trials: int) -> list[Trial]:
    """After the ruled trials, each moves all of the method's own settings at random from the best so far."""

    def tried(candidate: Mapping[str, Any], count: int) -> list[Trial]:
        results = tuned(study, [{**entry, **candidate}], count)
        return weights.trials(results, results.study.checkpoints.named(entry["method"]))

    so_far, draw = tried({}, RULED_TRIALS), Random(entry["method"])
    while len(so_far) < trials:
        so_far += tried(asdict(moved(entry["method"], best_trial(so_far).candidate, draw)), 1)
    return so_far


def moved(method: str, candidate: Candidate, draw: Random) -> Candidate:
    """Whole-number settings stay, since they set a step's cost."""

    def scaled(value: float, most: float) -> float:
        return float(f"{value * most ** draw.uniform(-1, 1):.2g}")

    def setting(name: str, value: float) -> float:
        if isinstance(METHODS[method].settings[name], int):
            return value
        if name in _SHARES:
            return round(min(max(value + draw.uniform(-0.3, 0.3), 0.05), 0.95), 2)
        return scaled(value, _MOST_FACTOR)

    settings = {name: setting(name, value) for name, value in candidate.settings.items()}
    return Candidate(scaled(candidate.learning_rate, 1.5), settings)


def described(method: str, trials: Sequence[Trial]) -> str:
    best = best_trial(trials)
    settings = ", ".join(f"{name} {value:g}" for name, value in best.candidate.settings.items())
    return (
        f"{method}: trial {trials.index(best) + 1}, rate {best.candidate.learning_rate:g}, {settings}; "
        f"balances {' '.join(f'{trial.balance:.2f}' for trial in trials)}"
    )
