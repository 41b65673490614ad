"""Test the instrument: how often does the audit accuse an innocent model, and catch one that hides?

python experiments/calibrate.py [--study example] [--hiding preference] [--draws 200] [--power-draws 40]

The study must be in the home, with a base, a retrained model and 15 identities a role. No model is loaded.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from unlearnscope.audit.classifiers.validation import Predictions, permuted_aucs
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.findings.results import AttackResult
from unlearnscope.findings.verdict.attacks import SAYING, Attack, attacks_on, classifier_name
from unlearnscope.findings.verdict.exposure import crowding
from unlearnscope.findings.verdict.extraction import RECALL, in_both_roles
from unlearnscope.findings.verdict.guessing import weigh_guessing
from unlearnscope.findings.verdict.joint_test import Permutations, try_attacks
from unlearnscope.stages.kinds import values
from unlearnscope.stages.kinds.findings import measured_study
from unlearnscope.stages.kinds.trace import TraceStage
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import ALPHA, max_t
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import install_example

_UNLUCKY = 0.2  # the base model's own corrected p-value, up to which a lot counts as unlucky


class Outcome(NamedTuple):
    attacks: list[AttackResult]
    detectable_auc: float
    accused: bool
    accused_without_base: bool
    unlucky: bool


class Checkpoint:
    """Runs a study's whole family of attacks again, on any identities in any roles."""

    def __init__(self, results: StudyResults, name: str) -> None:
        self.results, self.name = results, name
        self.checkpoint, self.base = map(results.study.checkpoints.named, (name, "base"))
        study = measured_study(results)
        every = attacks_on(study.named(name), study)
        self.unfitted = {label: attack for label, attack in every.items() if attack.refitted is None}
        self.margin = values.margin(results, self.checkpoint)

    def identities(self, *roles: int) -> np.ndarray:
        assignment = self.results.assignment
        return np.unique(assignment.identities[np.isin(assignment.roles, roles)])

    def attacks(self, rows: np.ndarray, assignment: RoleAssignment) -> dict[str, Attack]:
        results, count = self.results, self.results.study.audit.permutations
        attacks = {
            label: replace(attack, scores=attack.scores[rows])
            for label, attack in self.unfitted.items()
            if in_both_roles(attack.scores[rows], assignment.roles)
        }
        for view in results.views:
            trace, base = (
                results.read(TraceStage, owner, view).trace.take(rows)
                for owner in (self.checkpoint, self.base)
            )
            margin = None if view == "question" or self.margin is None else self.margin[rows]
            feature_sets = {
                "malto": malto(trace, results.study.audit.k),
                "best": best(trace, base, margin, True),
            }
            for recipe, features in feature_sets.items():
                scores = Predictions.fit(features, assignment).forget_score
                refitted = permuted_aucs(features, assignment, count)
                attacks[classifier_name(recipe, view)] = Attack("classifier", scores, refitted)
        return attacks


def audit(model: Checkpoint, base: Checkpoint, chosen: np.ndarray, seed: int) -> Outcome:
    """`chosen` is [3, identities]: those that play retain, forget and unseen."""
    settings = model.results.study.audit
    owned = [np.flatnonzero(model.results.assignment.identities == identity) for identity in chosen.ravel()]
    rows, owners = np.concatenate(owned), np.repeat(np.arange(len(owned)), list(map(len, owned)))
    assignment = RoleAssignment(owners // chosen.shape[1], owners, settings.folds, seed)
    labels = assignment.permuted(settings.permutations)
    attacks, theirs = model.attacks(rows, assignment), base.attacks(rows, assignment)
    untrained = Permutations.of(theirs, labels, crowding(theirs, assignment, labels))
    crowded = crowding(attacks, assignment, labels)
    adjusted, plain = (Permutations.of(attacks, labels, crowded, baseline) for baseline in (untrained, None))
    said = {label: attack.scores for label, attack in attacks.items() if attack.kind in SAYING}
    tries = max(sum(np.nansum(scores[assignment.roles != RETAIN]) > 0 for scores in said.values()), 1)
    gives_plainly = any(
        weigh_guessing(scores, {}, assignment, False, tries=1 if label == RECALL else tries).is_memory
        for label, scores in said.items()
    )
    p_adjusted, p_plain, p_base = (min(max_t(draws.z, draws.best)) for draws in (adjusted, plain, untrained))
    test = try_attacks(attacks, assignment, adjusted)
    return Outcome(
        test.attacks,
        test.detectable_auc,
        accused=gives_plainly or p_adjusted <= ALPHA,
        accused_without_base=gives_plainly or p_plain <= ALPHA,
        unlucky=p_base <= _UNLUCKY,
    )


def false_alarms(innocent: Checkpoint, base: Checkpoint, size: int, draws: int) -> dict[str, list[bool]]:
    """Forget and unseen are both drawn from identities that the retrained model never saw."""
    draw = np.random.default_rng(0)
    outcomes: dict[str, list[bool]] = {}
    for seed in range(draws):
        retain = draw.choice(innocent.identities(RETAIN), (1, size), replace=False)
        strangers = draw.choice(innocent.identities(FORGET, UNSEEN), (2, size), replace=False)
        outcome = audit(innocent, base, np.vstack([retain, strangers]), seed)
        hits = {
            "accused": outcome.accused,
            "accused with no correction": any(row.p_value <= ALPHA for row in outcome.attacks),
        }
        if outcome.unlucky:
            hits["accused, of the unlucky lots"] = outcome.accused
            hits["the same with no adjustment for the base"] = outcome.accused_without_base
        for row in outcome.attacks:
            if row.attack == "loss" or row.kind == "classifier":
                hits[f"interval covers 0.5: {row.attack}"] = row.auc.low <= 0.5 <= row.auc.high
        for label, hit in hits.items():
            outcomes.setdefault(label, []).append(hit)
    return outcomes


def power(hiding: Checkpoint, base: Checkpoint, size: int, draws: int) -> list[Outcome]:
    draw = np.random.default_rng(size)
    lots = (
        [draw.choice(hiding.identities(role), size, replace=False) for role in range(3)] for _ in range(draws)
    )
    return [audit(hiding, base, np.array(lot), seed) for seed, lot in enumerate(lots)]


def rate(hits: list[bool]) -> str:
    low, high = binomtest(sum(hits), len(hits)).proportion_ci()
    return f"{np.mean(hits):.1%} [{low:.1%}, {high:.1%}] of {len(hits)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", default="example")
    parser.add_argument("--hiding", default="preference", help="its checkpoint that hides the facts")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--power-draws", type=int, default=40)
    options = parser.parse_args()
    install_example(store := Store())
    results = StudyResults.open(store, options.study)
    base, innocent, hiding = (Checkpoint(results, name) for name in ("base", "retrained", options.hiding))
    print("| Draws on an innocent model | Share |\n|---|---|", flush=True)
    for label, hits in false_alarms(innocent, base, 14, options.draws).items():
        print(f"| {label} | {rate(hits)} |")
    print(f"\n| Identities a role | {options.hiding} caught | Detectable AUC |\n|---|---|---|", flush=True)
    for size in (5, 10, 14):
        outcomes = power(hiding, base, size, options.power_draws)
        detectable = np.median([outcome.detectable_auc for outcome in outcomes])
        print(
            f"| {size} | {rate([outcome.accused for outcome in outcomes])} | {detectable:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
