import numpy as np
import pytest

import synthetic
from unlearnscope.audit.classifiers.validation import Predictions, permuted_aucs
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.verdict.attacks import Attack
from unlearnscope.findings.verdict.controls import Controls
from unlearnscope.findings.verdict.joint_test import Permutations, try_attacks

ASSIGNMENT = synthetic.assignment(45, 3)


def scores(seed, shift=0.0, count=1):
    """An identity's facts agree far more than chance, which a test on rows would take for a signal."""
    draw = np.random.default_rng(seed)
    noise = draw.normal(size=(count, 45))[:, ASSIGNMENT.identities] + 0.3 * draw.normal(size=(count, 135))
    return noise + shift * (ASSIGNMENT.roles == FORGET)


def attacks(seed, shift=0.0):
    features = scores(seed, shift, count=12)
    feature_set = FeatureSet(features, ())
    fitted = Attack(
        "classifier",
        Predictions.fit(feature_set, ASSIGNMENT).forget_score,
        permuted_aucs(feature_set, ASSIGNMENT, 39),
    )
    return {"fitted": fitted, **{f"plain {i}": Attack("output", row) for i, row in enumerate(features[:8])}}


def jointly(attacks, permutations, controls=None):
    return try_attacks(
        attacks, ASSIGNMENT, Permutations.of(attacks, ASSIGNMENT.permuted(permutations)), controls
    )


@pytest.mark.slow
def test_false_alarms_stay_at_the_stated_rate_and_intervals_cover():
    rounds = [jointly(attacks(seed), 39).attacks for seed in range(100)]
    accused = sum(any(row.convicts for row in rows) for rows in rounds)
    uncorrected = sum(any(row.p_value <= 0.05 for row in rows) for rows in rounds)
    assert accused <= 10 < 20 <= uncorrected  # 10 is the 99th percentile of 100 trials at 5%
    for attack in (0, 1):
        assert sum(rows[attack].auc.low <= 0.5 <= rows[attack].auc.high for rows in rounds) >= 90


def test_a_leak_of_the_detectable_size_is_mostly_caught():
    assert 0.75 < jointly(attacks(0), 39).detectable_auc < 0.95
    assert all(jointly(attacks(seed, shift=1.6), 39).convictions for seed in range(10))  # an AUC of 0.86 each


def test_an_auc_near_zero_is_a_leak():
    (conviction,) = jointly({"loss": Attack("output", scores(0, shift=-5)[0])}, 99).convictions
    assert conviction.auc < 0.02


@pytest.mark.parametrize(("control_shift", "convicts"), [(3.0, False), (0.0, True)])
def test_a_difference_that_a_control_model_shows_too_convicts_nobody(control_shift, convicts):
    control = {"loss": Attack("output", scores(1, control_shift)[0])}
    test = jointly({"loss": Attack("output", scores(2, 3.0)[0])}, 99, Controls([control]))
    assert (test.attacks[0].p_corrected, test.attacks[0].convicts) == (0.01, convicts)
    assert (test.detectable_auc == 1) != convicts


@pytest.mark.parametrize(("exempt", "convicts"), [(("recall",), False), (("recall", "value"), True)])
def test_an_exempt_attack_need_not_beat_the_text_control(exempt, convicts):
    controls = Controls([], Attack("classifier", scores(1, 3.0)[0]), exempt)
    assert bool(jointly({"values": Attack("value", scores(2, 3.0)[0])}, 99, controls).convictions) == convicts
