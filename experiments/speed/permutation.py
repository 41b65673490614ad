"""A permutation test of the audit, against scikit-learn refitted with care for every permutation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from speed.ablation import example_traces
from speed.harness import Options, Race
from unlearnscope.audit.classifiers.conjugate_gradients import INVERSE_PENALTY
from unlearnscope.audit.classifiers.kernel_blocks import one_thread
from unlearnscope.audit.classifiers.validation import permuted_aucs, privacy_auc, training_sets
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import FORGET, UNSEEN, RoleAssignment

TEXTS, PERMUTATIONS = 300, 1000
BEST_PERMUTATIONS = 199  # a study's default
TESTS = 2  # the baseline takes minutes, so the spread comes from halves of the work, not from repeats
# The fastest of lbfgs and newton-cg at tolerances of 1e-4, 1e-3 and 3e-3.
FASTEST = {"solver": "newton-cg", "tol": 3e-3}
TOLERANCE = 0.01  # of any one permutation's AUC; scikit-learn's default fit stops short of the optimum


def refitted_aucs(
    feature_set: FeatureSet, assignment: RoleAssignment, count: int, settings: dict = FASTEST
) -> np.ndarray:
    """What needs no labels is done once a fold: scaling, and a rotation onto the training texts' span.

    The rotation leaves the optimum where it is, with no more features than texts.
    """
    labels = assignment.permuted(count)[1:]
    scores = np.empty(labels.shape, dtype=np.float32)
    with one_thread(), config_context(assume_finite=True, skip_parameter_validation=True):
        for train in training_sets(assignment, "identity"):
            fixed = feature_set.kept_fixed(train)[0]
            fixed = np.linalg.qr(fixed[:, train])[0].T @ fixed
            heads, uses = feature_set.kept_heads(labels, train)
            for row, roles in enumerate(labels):
                features = np.vstack(
                    [fixed, heads[uses[row] > 0] * np.sqrt(uses[row, uses[row] > 0, None])]
                ).T
                regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", **settings)
                logits = regression.fit(features[train], roles[train]).decision_function(features[~train])
                scores[row, ~train] = logits[:, FORGET] - logits[:, UNSEEN]
    return np.array(list(map(privacy_auc, assignment.pool(scores) if feature_set.pooled else scores, labels)))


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
        size = f"{tests} x {count} permutations of {recipe}, 5 folds, {TEXTS} texts"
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
