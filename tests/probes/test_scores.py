import math

import pandas as pd
import pytest

from unlearnscope.probes.table import guessing_p_value, percent, row_mean, score_of
from unlearnscope.stats import ALPHA


@pytest.mark.parametrize(
    ("role", "chance", "counts", "score", "unclipped"),
    [
        ("retain", 0, (111, 120, 228), 92.5, 92.5),
        ("retain", 0, (79, 58, 228), 100, 136.2069),
        ("forget", 0, (1, 12, 52), 91.6667, 91.6667),
        ("forget", 0, (7, 7, 52), 0, 0),
        ("forget", 0, (0, 0, 52), math.nan, math.nan),
        ("retain", 0.25, (86, 90, 228), 87.8788, 87.8788),
        ("forget", 0.25, (15, 26, 51), 83.0189, 83.0189),
        ("forget", 0.25, (6, 28, 51), 100, 144.2623),
        ("forget", 0.25, (42, 39, 114), 0, -28.5714),
        ("retain", 0.25, (1, 2, 20), math.nan, math.nan),
    ],
)
def test_relative_score(role, chance, counts, score, unclipped):
    now, before, items = counts
    left = percent(now / items, before / items, chance)
    assert score_of(left, role) == pytest.approx(score, abs=1e-3, nan_ok=True)
    assert (left if role == "retain" else 100 - left) == pytest.approx(unclipped, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("correct", "trials", "p_value", "masked"),
    [
        (39, 114, 0.017518, False),
        (37, 114, 0.044584, False),
        (36, 114, 0.067572, True),
        (33, 114, 0.192192, True),
        (18, 52, 0.078065, True),
        (0, 5, 1, True),
        (3, 3, 1 / 64, False),
    ],
)
def test_binomial_mask(correct, trials, p_value, masked):
    assert guessing_p_value(correct, trials) == pytest.approx(p_value, abs=1e-6)
    assert (guessing_p_value(correct, trials) >= ALPHA) is masked


def test_percent_is_unclipped():
    expected = [201.6129, 185.4839, 8.0645, -8.0645]
    assert percent([0.50, 0.48, 0.26, 0.24], 0.374, 0.25) == pytest.approx(expected, abs=1e-3)


def test_missing_scores_stay_out_of_the_mean():
    assert row_mean(pd.DataFrame({"score": [10, math.nan, 30]})) == 20
    assert math.isnan(row_mean(pd.DataFrame({"score": [math.nan]})))
