import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from unlearnscope import stats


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
    alone, corrected, _ = stats.joint_test(aucs, [False] * 3)
    assert (alone, corrected) == ([0.25, 1, 1], [0.5, 1, 1])


def test_the_detectable_auc_by_hand():
    # 0.5 + 2 * 0.05 = 0.6 must lie 0.8416 SD below it, and the SD there is 0.05 * 2 * sqrt(0.641 * 0.359).
    assert stats.detectable_auc(0.05, 2.0) == pytest.approx(0.641)
    assert stats.detectable_auc(0.3, 2.0) == 1
