"""Fits that share their work must give what they give alone."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import synthetic
from unlearnscope.audit.classifiers import kernel_blocks, relabeling
from unlearnscope.audit.classifiers.conjugate_gradients import INVERSE_PENALTY
from unlearnscope.audit.classifiers.grid import logistic_grid
from unlearnscope.audit.classifiers.validation import Predictions, cross_validate
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.heads import HeadFeatures
from unlearnscope.audit.features.malto import family_ablations, malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Variant

ASSIGNMENT = RoleAssignment(np.repeat([0] * 16 + [1] * 8 + [2] * 6, 2), np.repeat(np.arange(30), 2))
TRAIN = ASSIGNMENT.folds() != 1


def exact(feature_set, roles, train):
    features = feature_set.prepared(roles, train).T.astype(float)
    regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", tol=1e-9, max_iter=5000)
    return regression.fit(features[train], roles[train]).decision_function(features[~train]).T


def separable_with_an_outlier():
    trace = synthetic.noise_trace(60, layers=6)
    trace.layer[:] += 50 * ASSIGNMENT.roles[:, None, None]
    trace.transition[np.flatnonzero(TRAIN)[0]] *= 1000
    return malto(trace, k=2)


FEATURE_SETS = {
    "more features than texts": lambda: malto(synthetic.noise_trace(60, layers=4), k=2),
    "few features": lambda: malto(synthetic.noise_trace(60, layers=1, heads=3), 1, ("head",)),
    "no head features": lambda: malto(synthetic.noise_trace(60, layers=4), families=("transition",)),
    "separable": separable_with_an_outlier,
}


@pytest.fixture(params=["coefficients", "weights"])
def unknowns(request, monkeypatch):
    """Large studies are solved for the features' weights."""
    if request.param == "weights":
        monkeypatch.setattr(kernel_blocks.Kernel, "too_large", True)


@pytest.mark.usefixtures("unknowns")
@pytest.mark.parametrize("among", [(1, 2), (0, 1, 2)])
@pytest.mark.parametrize("name", FEATURE_SETS)
def test_permutations_fitted_together_equal_scikit_learns(monkeypatch, name, among):
    monkeypatch.delattr(relabeling._Batch, "fit_apart")  # it would hide a fault of the fast path
    feature_set, labels = FEATURE_SETS[name](), ASSIGNMENT.permuted(40, among)
    logits = np.concatenate(list(relabeling.refit(feature_set, labels, TRAIN)))
    for row in (0, 21, 40):
        np.testing.assert_allclose(logits[row], exact(feature_set, labels[row], TRAIN), atol=0.02)


@pytest.mark.parametrize(
    ("limit", "value"), [("_MAX_STEPS", 2), ("_FEATURES_AT_ONCE", 10), ("_LARGEST_BATCH", 8)]
)
def test_batches_and_fallbacks_leave_the_result_alone(monkeypatch, limit, value):
    feature_set, labels = FEATURE_SETS["more features than texts"](), ASSIGNMENT.permuted(18)
    monkeypatch.setattr(relabeling, limit, value)
    logits = np.concatenate(list(relabeling.refit(feature_set, labels, TRAIN)))
    alone = [next(relabeling.refit(feature_set, row, TRAIN))[0] for row in labels[:, None]]
    np.testing.assert_allclose(logits, alone, atol=0.02)


@pytest.mark.usefixtures("unknowns")
def test_features_far_from_zero_stay_on_the_fast_path(monkeypatch):
    monkeypatch.delattr("unlearnscope.audit.classifiers.logistic._in_float64")
    feature_set = FeatureSet(np.random.default_rng(0).normal(1e6, size=(80, 60)), ())
    (logits,) = next(relabeling.refit(feature_set, ASSIGNMENT.roles[None], TRAIN))
    np.testing.assert_allclose(logits, exact(feature_set, ASSIGNMENT.roles, TRAIN), atol=0.02)


@pytest.mark.parametrize("count", [1, 10])
def test_classes_far_apart_along_few_directions_do_not_upset_float32(count):
    draw = np.random.default_rng(0)
    directions = draw.normal(size=(2, 60)) + 30 * draw.normal(size=(2, 3))[:, ASSIGNMENT.roles]
    feature_set = FeatureSet(draw.normal(size=(3000, 2)) @ directions, ())
    logits = next(relabeling.refit(feature_set, np.tile(ASSIGNMENT.roles, (count, 1)), TRAIN))
    np.testing.assert_allclose(logits[0], exact(feature_set, ASSIGNMENT.roles, TRAIN), atol=0.05)


@pytest.mark.usefixtures("unknowns")
def test_a_held_out_fold_cannot_steer_a_batch():
    feature_set, labels = FEATURE_SETS["more features than texts"](), ASSIGNMENT.permuted(12)
    honest, falsified = (
        cross_validate(feature_set, ASSIGNMENT, labeling)
        for labeling in (labels, np.where(TRAIN, labels, (labels + 1) % 3))
    )
    np.testing.assert_array_equal(honest[..., ~TRAIN], falsified[..., ~TRAIN])
    assert not np.allclose(honest[..., TRAIN], falsified[..., TRAIN], atol=0.1)


def test_progress_rises_to_the_end():
    shares = []
    cross_validate(FEATURE_SETS["few features"](), ASSIGNMENT, ASSIGNMENT.permuted(12), advance=shares.append)
    assert shares == sorted(set(shares))
    assert shares[-1] == 1


@pytest.mark.usefixtures("unknowns")
@pytest.mark.parametrize("count", [1, 12])
def test_features_that_never_vary_favour_no_role(count):
    logits = cross_validate(FeatureSet(np.ones((3, 60)), ()), ASSIGNMENT, ASSIGNMENT.permuted(count - 1))
    np.testing.assert_allclose(logits, 0, atol=1e-4)


def test_sets_that_differ_only_in_late_heads_are_told_apart():
    importance = np.zeros((3, 1, 70), dtype=np.float32)
    importance[[0, 1, 2], 0, [33, 34, 69]] = 1
    entropy = np.broadcast_to(np.arange(70, dtype=np.float32), importance.shape)
    labels = np.array([[0, 1, 2], [2, 0, 1]])
    features, places = HeadFeatures(importance, entropy, entropy, k=1).distinct(
        labels, np.ones(3, dtype=bool)
    )
    assert features[places[:, :3], 0].tolist() == [[33, 34, 69], [34, 69, 33]]


@pytest.mark.parametrize("split", ["identity", "random"])
def test_the_grid_equals_its_settings_fitted_one_by_one(split):
    trace, paper = synthetic.noise_trace(60, layers=3), Variant(k=2)
    variants = [replace(paper, families=families) for _, _, families in family_ablations()[::2]]
    variants += [replace(paper, k=1), paper, replace(paper, layers=(1, 1))]
    for variant, fitted in zip(variants, logistic_grid(trace, ASSIGNMENT, variants, split), strict=True):
        alone = Predictions.fit(malto(trace, variant.k, variant.families, variant.layers), ASSIGNMENT, split)
        np.testing.assert_allclose(fitted.logits, alone.logits, atol=0.01)


@pytest.mark.parametrize("count", [1, 12])
def test_many_texts_are_fitted_exactly_with_no_matrix_of_texts_by_texts(monkeypatch, count):
    monkeypatch.delattr(kernel_blocks.Block, "gram")
    monkeypatch.delattr("unlearnscope.audit.classifiers.logistic._in_float64")
    assignment = RoleAssignment(np.repeat([0, 1, 2], [440, 20, 40]), np.arange(500))
    trace, train = synthetic.noise_trace(500, layers=3), assignment.folds() != 0
    trace.layer[:] += 2 * assignment.roles[:, None, None]
    feature_set, labels = malto(trace, k=2), assignment.permuted(count - 1)
    logits = np.concatenate(list(relabeling.refit(feature_set, labels, train)))
    for row in (0, -1):
        np.testing.assert_allclose(logits[row], exact(feature_set, labels[row], train), atol=0.02)
