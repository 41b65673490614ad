"""The statistics behind the pages that explore a study, against values worked by hand."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import synthetic
from unlearnscope.findings.explore.comparison import familiarity
from unlearnscope.findings.explore.contrasts import ResampledFigure, difference
from unlearnscope.findings.explore.head_importance import head_ranks, stability
from unlearnscope.findings.explore.hidden_states import distances_moved
from unlearnscope.findings.explore.refitting import Ablation
from unlearnscope.findings.explore.single_features import best_aucs
from unlearnscope.formatting import figure, share
from unlearnscope.stats import Estimate


def test_an_estimate_is_written_with_its_interval():
    assert figure(Estimate(0.5, -0.001, 0.756)) == "0.50 [0.00, 0.76]"
    assert share(Estimate(0.25, 0.1, 0.5).times(2)) == "50% [20%, 100%]"
    assert (figure(np.float32(1)), figure(None), figure(Estimate(np.nan, 0, 1))) == ("1.00", "–", "–")


def test_independent_intervals_are_joined_by_their_squares():
    first = ResampledFigure(Estimate(0.7, 0.4, 0.75), np.zeros(2), "some facts")
    second = ResampledFigure(Estimate(0.2, 0.08, 0.6), np.zeros(2), "other facts")
    gap = difference(first, second)  # the sides are 0.3 with 0.4, and 0.05 with 0.12
    assert (gap.value, gap.low, gap.high) == pytest.approx((0.5, 0.0, 0.63))


def test_a_classifiers_difference_has_twice_the_resampled_variance():
    gap = Ablation({}, {"new": np.array([0.9, 0.8, 1.0]), "old": np.full(3, 0.6)}, 0.5).changes_from("old")[
        "new"
    ]
    assert (gap.value, gap.high) == pytest.approx((0.3, 0.3 + 1.96 * 0.1 * 2**0.5), abs=1e-4)


def test_familiarity_counts_ties_half_and_leaves_out_the_fact_itself():
    scores, unseen = np.array([2, 1, 1, 2, 3, np.nan]), np.ones(6, dtype=bool)
    assert familiarity(scores, 0, unseen) == 2.5 / 4
    assert familiarity(scores, 5, unseen) is familiarity(scores, 0, ~unseen) is None


def test_the_most_important_head_is_first_in_every_resample():
    importance, assignment = np.tile([0.0, 1.0, 0.5], (60, 1)), synthetic.assignment()
    assert head_ranks(importance, assignment, 1) == [Estimate(1, 1, 1)] * 3
    assert (stability(importance[:, None], assignment, k=2) == [0, 1, 1]).all()


def test_a_quarter_turn_moves_a_unit_vector_by_the_root_of_two():
    before, after = np.tile([1.0, 0.0], (60, 1)), np.tile([0.0, 1.0], (60, 1))
    assert distances_moved(before, after, synthetic.assignment())["forget"].value == pytest.approx(2**0.5)


def test_a_reversed_feature_is_strongest_and_noise_stays_within_luck():
    assignment = synthetic.assignment()
    values, rows = np.random.default_rng(0).normal(size=(20, 60)), assignment.roles > 0
    values[7] -= 3 * (assignment.roles == 1)
    aucs, luck = best_aucs(values, assignment, permutations=199, count=2)
    (place, best), (_, second) = aucs.items()
    assert place == 7
    assert best.value == pytest.approx(roc_auc_score(assignment.roles[rows] == 1, values[7, rows]))
    assert abs(second.value - 0.5) < luck < 0.5 - best.value
