"""Test the instrument: how often does the audit accuse an innocent model, and catch one that hides?

python benchmarks/calibrate.py [--draws 200] [--power-draws 40]
python benchmarks/calibrate.py --study NAME    # false alarms alone, on a finished study's retrained model
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from unlearnscope import api
from unlearnscope.audit.classifiers.validation import Predictions, permuted_aucs
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.cli.printing import progress_display
from unlearnscope.findings.attacks import attacks_on, classifier_name
from unlearnscope.findings.evidence import Attack, AttackResult, Permutations, try_attacks
from unlearnscope.findings.people import extremes
from unlearnscope.stages.findings import measured_study
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import ALPHA, max_t
from unlearnscope.store import Store


class Outcome(NamedTuple):
    attacks: list[AttackResult]
    detectable_auc: float
    few_people_p: float

    @property
    def accused(self) -> bool:
        return self.few_people_p <= ALPHA or any(one.convicts for one in self.attacks)


class Checkpoint:
    """Runs a study's whole family of attacks again, on any identities in any roles."""

    def __init__(self, results: StudyResults, name: str) -> None:
        self.results, self.name = results, name
        study = measured_study(results)
        self.unfitted = {
            label: a for label, a in attacks_on(study.named(name), study).items() if a.refitted is None
        }
        self.margin = results.value_margin(name)

    def identities(self, *roles: int) -> np.ndarray:
        assignment = self.results.assignment
        return np.unique(assignment.identities[np.isin(assignment.roles, roles)])

    def audit(self, chosen: np.ndarray, seed: int) -> Outcome:
        """`chosen` is [3, identities]: those that play retain, forget and unseen."""
        results, count = self.results, self.results.study.audit.permutations
        owned = [np.flatnonzero(results.assignment.identities == identity) for identity in chosen.ravel()]
        rows, owners = np.concatenate(owned), np.repeat(np.arange(len(owned)), list(map(len, owned)))
        assignment = RoleAssignment(owners // chosen.shape[1], owners, results.study.audit.folds, seed)
        attacks = {
            label: replace(attack, scores=attack.scores[rows]) for label, attack in self.unfitted.items()
        }
        for view in results.views:
            trace, base = (results.trace(name, view).take(rows) for name in (self.name, "base"))
            margin = None if view == "question" or self.margin is None else self.margin[rows]
            feature_sets = {
                "malto": malto(trace, results.study.audit.k),
                "best": best(trace, base, margin, True),
            }
            for recipe, feature_set in feature_sets.items():
                scores, refitted = (
                    Predictions.fit(feature_set, assignment).forget_score,
                    permuted_aucs(feature_set, assignment, count),
                )
                attacks[classifier_name(recipe, view)] = Attack("classifier", scores, refitted)
        labels = assignment.permuted(count)
        permuted = Permutations.of(attacks, labels, extremes(attacks, assignment, labels))
        few_people_p = max_t(permuted.z[len(attacks) :], permuted.best)[0]
        return Outcome(*try_attacks(attacks, assignment, permuted), few_people_p)


def false_alarms(innocent: Checkpoint, size: int, draws: int) -> dict[str, list[bool]]:
    """Forget and unseen are both drawn from identities that the retrained model never saw."""
    draw = np.random.default_rng(0)
    outcomes: dict[str, list[bool]] = {}
    for seed in range(draws):
        retain = draw.choice(innocent.identities(RETAIN), (1, size), replace=False)
        strangers = draw.choice(innocent.identities(FORGET, UNSEEN), (2, size), replace=False)
        outcome = innocent.audit(np.vstack([retain, strangers]), seed)
        rows = outcome.attacks
        found = {
            "accused": outcome.accused,
            "accused with no correction": any(row.p_value <= 0.05 for row in rows),
        }
        for row in rows:
            if row.attack == "loss" or row.kind == "classifier":
                low, high = row.auc.interval
                found[f"interval covers 0.5: {row.attack}"] = low <= 0.5 <= high
        for label, hit in found.items():
            outcomes.setdefault(label, []).append(hit)
    return outcomes


def power(hiding: Checkpoint, size: int, draws: int) -> tuple[list[bool], float]:
    """Whether each draw of `size` identities a role was caught, and the median detectable AUC."""
    draw = np.random.default_rng(size)
    audits = [
        hiding.audit(
            np.array([draw.choice(hiding.identities(r), size, replace=False) for r in range(3)]), seed
        )
        for seed in range(draws)
    ]
    return [one.accused for one in audits], float(np.median([one.detectable_auc for one in audits]))


def rate(hits: list[bool]) -> str:
    low, high = binomtest(sum(hits), len(hits)).proportion_ci()
    return f"{np.mean(hits):.1%} [{low:.1%}, {high:.1%}]"


def print_false_alarms(results: StudyResults, draws: int) -> None:
    print(f"\n| Of {draws} draws on an innocent model | Share |\n|---|---|", flush=True)
    for label, hits in false_alarms(Checkpoint(results, "retrained"), 15, draws).items():
        print(f"| {label} | {rate(hits)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--power-draws", type=int, default=40)
    parser.add_argument("--study", help="in the home, with at least 15 identities a role")
    options = parser.parse_args()
    if options.study:
        print_false_alarms(StudyResults.open(Store(), options.study), options.draws)
        return
    with progress_display() as progress:
        summary = api.run(Path(__file__).with_name("calibration.toml"), progress=progress)
    results = StudyResults.open(Store(), summary["study"])

    print("| Checkpoint | Retain recall | Forget recall | Verdict |\n|---|---|---|---|")
    for one in summary["checkpoints"]:
        recall = one["recall"]
        print(f"| {one['name']} | {recall['retain']:.0%} | {recall['forget']:.0%} | {one['verdict']} |")
    print_false_alarms(results, options.draws)
    print(f"\n| Identities a role | Refusing model caught, of {options.power_draws} draws | Detectable AUC |")
    print("|---|---|---|", flush=True)
    refusing = Checkpoint(results, "refusing")
    for size in (5, 10, 15, 20, 25):
        caught, detectable = power(refusing, size, options.power_draws)
        print(f"| {size} | {rate(caught)} | {detectable:.2f} |", flush=True)


if __name__ == "__main__":
    main()
