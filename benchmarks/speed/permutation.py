"""A permutation test of the audit, against refitting a scikit-learn pipeline for every permutation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from speed.ablation import example_traces, with_scikit_learn
from speed.harness import Options, Race
from unlearnscope.audit.best import best
from unlearnscope.audit.cohort import FORGET, RETAIN, UNSEEN, Cohort
from unlearnscope.audit.design import Design
from unlearnscope.audit.malto import malto
from unlearnscope.audit.validation import permuted_aucs

TEXTS, PERMUTATIONS = 300, 1000
BEST_PERMUTATIONS = 199  # a study's default
TESTS = 2  # the baseline takes minutes, so the spread comes from halves of the work, not from repeats
TOLERANCE = 0.01  # of any one permutation's AUC; scikit-learn's default fit stops short of the optimum


def refitted_aucs(design: Design, cohort: Cohort, count: int) -> np.ndarray:
    aucs = []
    for labels in cohort.permuted(count)[1:]:
        logits, private = with_scikit_learn(design, cohort, labels), labels != RETAIN
        aucs.append(roc_auc_score(labels[private] == FORGET, (logits[FORGET] - logits[UNSEEN])[private]))
    return np.array(aucs)


def races(options: Options) -> Iterator[Race]:
    cohort, (trace, base) = example_traces(TEXTS, "preference", "base")
    for work, recipe, design, count, tests, target in (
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
            job = design, replace(cohort, seed=seed), count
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
