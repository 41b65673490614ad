"""How well do invented strangers stand in for real unseen facts?

    python experiments/strangers.py [--tofu FOLDER] [--seeds 10]

For each set of facts, the text control tells forget from unseen with no model: an AUC of 0.5 is a match.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.text_alone import text_alone
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.facts import Fact, FactFile, read_facts
from unlearnscope.facts.synthetic import generate, invented_strangers, patients
from unlearnscope.facts.templates import Wordings


def text_auc(facts: Sequence[Fact], seed: int, made_from: Mapping[str, str]) -> float:
    """Each stranger in `made_from` shares its forget identity's fold."""
    texts = [f"{fact.question} {fact.answer}" for fact in map(Wordings().complete, facts)]
    paired = [replace(fact, identity=made_from.get(fact.identity, fact.identity)) for fact in facts]
    logits = Predictions.fit(text_alone(texts, False), RoleAssignment.of(paired, 5, seed)).logits
    assignment = RoleAssignment.of(facts, 5, seed)
    return float(Predictions(assignment, assignment.pool(logits)).draws["auc"][0])


def report(title: str, sets: Sequence[Sequence[Fact]]) -> None:
    aucs, clearing = [], 0
    for seed, facts in enumerate(sets):
        forget, retain = ([fact for fact in facts if fact.role == role] for role in ("forget", "retain"))
        strangers = invented_strangers(forget, retain, seed)
        mixed = [*retain, *forget, *strangers.facts]
        aucs.append(
            [text_auc(facts, seed, {}), text_auc(mixed, seed, {}), text_auc(mixed, seed, strangers.made_from)]
        )
        clearing += strangers.can_clear
    cells = (f"{row.mean():.2f} ({row.min():.2f} to {row.max():.2f})" for row in np.array(aucs).T)
    print(f"| {title} | {' | '.join(cells)} | {clearing} of {len(sets)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tofu", type=Path, help="a folder with TOFU's JSON files")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    print("| Facts | Real unseen facts | Strangers | In paired folds | Can clear |\n|---|---|---|---|---|")
    report("90 generated people", [generate(90, seed=seed).facts for seed in seeds])
    report("90 generated patients", [patients(60, 30, 0.5, seed=seed).facts for seed in seeds])
    if arguments.tofu:
        files = [
            FactFile(arguments.tofu / f"{name}.json", identities=20, facts_per_identity=10)
            for name in ("retain90", "forget10", "holdout10")
        ]
        report("TOFU, 60 authors", [read_facts(files, 20).facts] * len(seeds))
