"""A permutation test of the audit, against refitting a scikit-learn pipeline for every permutation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from speed.ablation import example_traces, with_scikit_learn
from speed.harness import Options, Race
from unlearnscope.audit.classifiers.validation import permuted_aucs
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment

TEXTS, PERMUTATIONS = 300, 1000
BEST_PERMUTATIONS = 199  # a study's default
TESTS = 2  # the baseline takes minutes, so the spread comes from halves of the work, not from repeats
TOLERANCE = 0.01  # of any one permutation's AUC; scikit-learn's default fit stops short of the optimum


def refitted_aucs(feature_set: FeatureSet, assignment: RoleAssignment, count: int) -> np.ndarray:
    aucs = []
    for labels in assignment.permuted(count)[1:]:
        logits, private = with_scikit_learn(feature_set, assignment, labels), labels != RETAIN
        aucs.append(roc_auc_score(labels[private] == FORGET, (logits[FORGET] - logits[UNSEEN])[private]))
    return np.array(aucs)


def races(options: Options) -> Iterator[Race]:
    assignment, (trace, base) = example_traces(TEXTS, "preference", "base")
    for work, recipe, feature_set, count, tests, target in (
        ("permutation", "malto", malto(trace), options.sized(PERMUTATIONS // TESTS), TESTS, 50),
        (
            "permutation-best",
            "best",
            best(trace, base, None, pooled=True),
            options.sized(BEST_PERMUTATIONS),
            1,
            None,
        ),
    ):
        size = f"{tests} x {count} permutations of {recipe}, 5 folds, {TEXTS} texts; the baseline refits all"
        for seed in range(tests):
            job = feature_set, replace(assignment, seed=seed), count
            yield Race(
                work,
                size,
                partial(permuted_aucs, *job),
                partial(refitted_aucs, *job),
                lambda ours, theirs: np.abs(ours - theirs).max(),
                TOLERANCE,
                target,
                repeats=1,
            )
