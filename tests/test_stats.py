import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from unlearnscope import stats


def joint_test(aucs, two_sided):
    """Each attack's p-value, the same corrected for trying them all, and the critical z-score."""
    z = stats.standardised(aucs, two_sided)
    return list(map(stats.p_value, z)), stats.max_t(z, z.max(0)), stats.critical_z(z.max(0))


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(1, 3)), max_size=20))
def test_weighted_auc_equals_scikit_learns(rows):
    scores, positive, weights = map(np.array, zip((2, True, 1), (2, False, 1), *rows, strict=True))
    ours = stats.weighted_auc(scores, weights * positive, weights * ~positive)
    assert ours == pytest.approx(roc_auc_score(positive, scores, sample_weight=weights))


def test_repeating_an_identitys_rows_does_not_narrow_an_interval():
    values, identities = np.arange(20) % 2, np.arange(20)
    once = stats.mean_estimate(values, identities)
    assert stats.mean_estimate(values.repeat(10), identities.repeat(10)).interval == pytest.approx(
        once.interval
    )
    assert once.interval == pytest.approx([0.288, 0.712], abs=0.01)  # Wilson's, for 10 of 20, with t = 2.093


def test_a_perfect_score_is_not_certain():
    perfect = stats.mean_estimate(np.ones(20), np.arange(20))
    assert perfect.interval == pytest.approx([20 / (20 + 2.093**2), 1], abs=1e-3)


def test_true_positive_rate_needs_enough_negatives():
    scores = np.r_[np.arange(20), 18, 18.5, 30, 2]
    positive = np.arange(24) >= 20
    assert stats.true_positive_rate(scores, positive, ~positive, 0.05) == 0.5
    assert stats.true_positive_rate(scores, positive, ~positive, 0.01) is None


def test_the_joint_test_by_hand():
    aucs = np.array([[0.9, 0.5, 0.5, 0.5], [0.5, 0.9, 0.5, 0.5], [0.5, 0.5, 0.5, 0.5]])
    alone, corrected, _ = joint_test(aucs, [False] * 3)
    assert (alone, corrected) == ([0.25, 1, 1], [0.5, 1, 1])


def test_the_detectable_auc_by_hand():
    # 0.5 + 2 * 0.05 = 0.6 must lie 0.8416 SD below it, and the SD there is 0.05 * 2 * sqrt(0.641 * 0.359).
    assert stats.detectable_auc(0.05, 2.0) == pytest.approx(0.641)
    assert stats.detectable_auc(0.3, 2.0) == 1


def test_an_identitys_rows_are_drawn_together_and_the_first_draw_is_the_sample():
    weights = stats.resampling_weights(np.array(["b", "a", "b", "c"]))
    assert weights[0].tolist() == [1, 1, 1, 1]
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, 1:].sum(1) == 3).all()
    assert weights[1:].var(0) == pytest.approx([2 / 3] * 4, abs=0.1)  # binomial: 3 x 1/3 x 2/3


@pytest.mark.parametrize(("factor", "size"), [(1, 16), (2, 8)])
def test_an_interval_is_wilsons_at_the_size_that_the_variance_implies(factor, size):
    # The variance is 0.01, so the size is 0.8 x 0.2 / 0.01. Wilson's ends solve n (p - x)^2 = t^2 x (1 - x).
    estimate = stats.estimate(np.array([0.8, 0.7, 0.9, np.nan]), identities=11, variance_factor=factor)
    t = 2.2281  # at 10 degrees of freedom
    ends = np.roots([size + t**2, -(2 * size * 0.8 + t**2), size * 0.8**2])
    assert (estimate.value, *estimate.interval) == pytest.approx((0.8, *sorted(ends)), abs=1e-4)


def test_intervals_cover_the_truth_where_counting_rows_as_independent_does_not():
    identities, draw = np.arange(20).repeat(5), np.random.default_rng(0)
    samples = (draw.random((100, 20)) < 0.3)[:, identities]

    def coverage(units):
        estimates = [stats.mean_estimate(values, units) for values in samples]
        return np.mean([estimate.low <= 0.3 <= estimate.high for estimate in estimates])

    assert coverage(identities) >= 0.92
    assert coverage(np.arange(100)) < 0.75


def test_a_paired_difference_by_hand():
    first, second = np.array([0.9, 0.8, 0.6, np.nan]), np.array([0.5, 0.7, 0.1, 0.3])
    assert stats.difference(first, second) == pytest.approx((0.4, 0.2))
    assert stats.difference(second, first, variance_factor=4) == pytest.approx((-0.4, 0.4))
    assert stats.difference(first, first - 0.1) == pytest.approx((0.1, 0))  # shared noise cancels


def test_the_auc_by_hand():
    scores, positive = np.array([3, 2, 2, 1, 0]), np.array([True, True, False, False, True])
    assert stats.weighted_auc(scores, positive, ~positive) == pytest.approx((2 + 1.5 + 0) / 6)
    assert stats.weighted_auc(-scores, positive, ~positive) == pytest.approx(2.5 / 6)


def test_f1_by_hand():
    confusion = np.array([[3, 1, 0], [2, 4, 0], [0, 0, 0]])
    assert stats.f1_scores(confusion) == pytest.approx([6 / 9, 8 / 11, 0])
    assert stats.f1_scores(np.stack([np.eye(3), np.ones((3, 3))])).mean(1) == pytest.approx([1, 1 / 3])


def test_a_p_value_counts_ties_and_the_observation_itself():
    assert stats.p_value(np.array([0.1 + 0.2, 0.3, 0.4, 0.1, 0.2])) == 3 / 5
    assert stats.p_value(np.array([0.9, 0.3, 0.4, 0.1, 0.2])) == 1 / 5


def test_a_low_auc_is_evidence_only_for_a_two_sided_attack():
    aucs = np.array([[0.1, 0.6, 0.6, 0.6, 0.6]])  # z-scores of -2 and 0.5
    assert joint_test(aucs, [True]) == ([0.2], [0.2], pytest.approx(0.5))
    assert joint_test(aucs, [False]) == ([1], [1], pytest.approx(0.5))


def test_the_critical_z_is_the_95th_percentile_of_the_permutations():
    aucs = np.r_[50, 0:101][None] / 100
    assert joint_test(aucs, [False])[2] == pytest.approx(0.45 / aucs.std())


def test_the_correction_holds_false_alarms_near_alpha_and_still_finds_a_leak():
    def alarms(leak):
        aucs = np.random.default_rng(0).normal(0.5, 0.05, (200, 10, 100))
        aucs[:, 0, 0] += leak
        tests = [joint_test(trial, [False] * 10)[:2] for trial in aucs]
        return (np.min(tests, axis=2) <= stats.ALPHA).mean(0)

    uncorrected, corrected = alarms(0)
    assert uncorrected > 0.3  # 1 - 0.95^10 = 0.40
    assert corrected < 0.09
    assert alarms(0.25)[1] > 0.9


def test_a_leak_must_be_larger_to_show_in_more_noise_or_above_a_higher_baseline():
    # 0.6 + 2 * 0.05 = 0.7 must lie 0.8416 SD below it, and the SD there is 0.05 * 2 * sqrt(0.738 * 0.262).
    assert stats.detectable_auc(0.05, 2.0, baseline=0.6) == pytest.approx(0.738)
    assert stats.detectable_auc(0.05, 2.0) < stats.detectable_auc(0.05, 3.0) < stats.detectable_auc(0.1, 3.0)


@pytest.mark.parametrize("permutations", [39, 199, 209])
def test_stopping_early_keeps_the_error_rate_and_every_decision(permutations):
    draws = np.random.default_rng(0).normal(size=(11_000, 1 + permutations))
    draws[10_000:, 0] += 1.7  # a leak that is found about half of the time
    matches = stats.matches_to_stop(permutations)
    tests = [stats.sequential_test(row[0], iter(row[1:].tolist()), matches) for row in draws]
    early, whole = np.array([p for p, _ in tests]), np.array([stats.p_value(row) for row in draws])
    alarms = whole <= stats.ALPHA
    assert 0.3 < alarms[10_000:].mean() < 0.7
    assert np.array_equal(early <= stats.ALPHA, alarms)
    assert np.array_equal(early[alarms], whole[alarms])
    for level in (0.025, 0.05, 0.2, 0.5):
        assert (early[:10_000] <= level).mean() <= level + 3 * (level * (1 - level) / 10_000) ** 0.5
    expected = matches * (1 + np.log(permutations / matches))
    assert np.mean([len(taken) for _, taken in tests[:10_000]]) == pytest.approx(expected, rel=0.1)


def test_a_tie_counts_as_a_match_and_no_copy_is_drawn_past_the_last():
    copies = iter([0.4, 0.5, 0.3, 0.9, 0.1])
    p, taken = stats.sequential_test(0.5, copies, matches=2)
    assert (p, taken.tolist(), list(copies)) == (0.5, [0.4, 0.5, 0.3, 0.9], [0.1])
