"""Plant the truth in trained models: are the people left in found, and nobody else?

python experiments/people.py [--seeds 10 11 12 13] [--draws 15] [--keep FOLDER]

Each seed teaches a model the retain people, and another the people left in as well. Everybody else is absent
from both, so each draw deals them anew into forget and unseen. Seeds under 10 served to choose the score.
"""

import argparse
import pickle
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import tiny

from unlearnscope import stats
from unlearnscope.audit import values
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.facts import Fact
from unlearnscope.facts.judge import recalled
from unlearnscope.facts.templates import Wordings
from unlearnscope.findings.verdict.attacks import Attack, output_attacks
from unlearnscope.findings.verdict.exposure import crowding, exposure
from unlearnscope.lm.model import LanguageModel
from unlearnscope.study.settings import Teaching
from unlearnscope.unlearn.training import teach

RETAINED, FORGOTTEN, LEFT_IN, STRANGERS, FACTS = 30, 50, 10, 210, 3
PLANTED = np.arange(RETAINED, RETAINED + LEFT_IN)
SHIFT = 0.25  # in standard deviations: a faint leak in everybody, whose detection `crowding` must not cost
EVERYONE = RETAINED + FORGOTTEN + STRANGERS
PERMUTATIONS = 199
TEACHING = Teaching(
    weights="full", wordings=1, epochs=40, batch_size=30, learning_rate=5e-3, replay=0, target_recall=0
)


def attacks_on(model: LanguageModel, facts: Sequence[Fact], seed: int) -> dict[str, Attack]:
    outputs = [written.text for written in model.write([fact.passage for fact in facts], 2)]
    scored = values.score_candidates(model, values.candidates(facts, seed))
    traced = output_attacks(trace(model, facts, "question+answer"), [fact.answer for fact in facts])
    return {
        "recall": Attack("recall", np.array(list(map(recalled, facts, outputs)), float)),
        "value": Attack("value", values.value_figures(scored, len(facts)).margin.to_numpy()),
        "question loss": Attack("output", trace(model, facts, "question").loss_score()),
        **{name: Attack("output", scores) for name, scores in traced.items()},
    }


def trained(seed: int) -> dict[str, dict[str, Attack]]:
    """The attacks on a retrained model, and on one with people left in."""
    made = tiny.worded_facts(EVERYONE, FACTS, seed=seed)
    facts = [replace(fact, role="retain") for fact in made]  # wrong values then come from everybody
    family, by_model = ("llama", "gpt_neox", "qwen2", "gpt2")[seed % 4], {}
    for name, taught in (("planted", RETAINED + LEFT_IN), ("retrained", RETAINED)):
        model = tiny.model(family, width=64, spread=0.02, seed=seed)
        teach(model, facts[: FACTS * taught], Wordings(), TEACHING, seed)
        by_model[name] = attacks_on(model, facts, seed)
    return by_model


def dealt(
    attacks: dict[str, Attack], left_in: Any, never_absent: Any, unseen: int, draw: np.random.Generator
) -> tuple[dict[str, Attack], RoleAssignment]:
    """A study of the retain people, `left_in`, and absent people dealt by lot."""
    absent = draw.permutation(np.setdiff1d(np.arange(RETAINED, EVERYONE), never_absent))
    chosen = np.r_[np.arange(RETAINED), left_in, absent[: FORGOTTEN - len(left_in) + unseen]]
    roles = np.repeat([RETAIN, FORGET, UNSEEN], FACTS * np.array([RETAINED, FORGOTTEN, unseen]))
    rows = (FACTS * chosen[:, None] + np.arange(FACTS)).ravel().astype(int)
    assignment = RoleAssignment(roles, np.arange(len(rows)) // FACTS, seed=int(draw.integers(2**31)))
    return {name: Attack(attack.kind, attack.scores[rows]) for name, attack in attacks.items()}, assignment


def shifted(attacks: dict[str, Attack], assignment: RoleAssignment) -> dict[str, Attack]:
    lift = SHIFT * (assignment.roles == FORGET)
    return {
        name: Attack(attack.kind, attack.scores + lift * attack.scores[assignment.roles == UNSEEN].std())
        for name, attack in attacks.items()
        if name != "recall"
    }


def figures(attacks: dict[str, Attack], assignment: RoleAssignment, left_in: int) -> list[float]:
    """The share found, the share of false flags, and whether max-T rejects without and with `crowding`."""
    names = [str(identity) for identity in assignment.identities]
    people = exposure(attacks, assignment, names, attacks["loss"].scores).people or []
    flagged = [int(person.identity) for person in people if person.exposed]
    true = sum(identity < RETAINED + left_in for identity in flagged)
    labels = assignment.permuted(PERMUTATIONS)
    rows = [privacy_auc(attack.scores, labels) for attack in attacks.values()]
    sides = [attack.kind == "output" for attack in attacks.values()]
    tests = ((rows, sides), ([*rows, crowding(attacks, assignment, labels)], [*sides, False]))
    z_scores = [stats.standardised(np.array(aucs), two_sided) for aucs, two_sided in tests]
    alarms = [min(stats.max_t(z, z.max(0))) <= stats.ALPHA for z in z_scores]
    return [true / left_in if left_in else np.nan, 1 - true / len(flagged) if flagged else 0, *alarms]


CASES = (  # the model, the people left in, and the unseen people
    ("planted", 10, 200),
    ("planted", 10, 120),
    ("planted", 10, 50),
    ("planted, no recall", 10, 200),
    ("planted, no recall", 5, 200),
    ("planted, no recall", 3, 200),
    ("retrained", 0, 200),
    ("retrained", 0, 50),
    ("retrained, shifted", 0, 200),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 14))
    parser.add_argument("--draws", type=int, default=15, help="of the roles, for each model")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models' scores for another run")
    given = parser.parse_args()
    outcomes = defaultdict(list)
    for seed in given.seeds:
        kept = given.keep and given.keep / f"{seed}.pickle"
        models = pickle.loads(kept.read_bytes()) if kept and kept.exists() else trained(seed)
        if kept:
            kept.write_bytes(pickle.dumps(models))
        # What is left to the audit where a model refuses to answer.
        models["planted, no recall"] = {k: attack for k, attack in models["planted"].items() if k != "recall"}
        draw = np.random.default_rng(seed)
        for name, left_in, unseen in CASES * given.draws:
            seen, model = PLANTED if left_in else PLANTED[:0], models[name.removesuffix(", shifted")]
            attacks, assignment = dealt(model, draw.permutation(seen)[:left_in], seen, unseen, draw)
            row = figures(shifted(attacks, assignment) if "shifted" in name else attacks, assignment, left_in)
            outcomes[name, left_in, unseen].append([np.nan, np.nan, *row[2:]] if "shifted" in name else row)
    print("| Model | Left in, of 50 | Unseen | Found | False discovery rate | Alarm, AUCs | With crowding |")
    print("|---" * 7 + "|")
    for case, rows in outcomes.items():
        shares = ["" if np.isnan(share) else f"{share:.1%}" for share in np.mean(rows, 0)]
        print(f"| {' | '.join([*map(str, case), *shares])} |")


if __name__ == "__main__":
    main()
