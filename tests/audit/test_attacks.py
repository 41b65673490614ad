import math
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import synthetic
import tiny
from unlearnscope.audit import tofu
from unlearnscope.audit.attacks import output_attacks
from unlearnscope.audit.values import candidates, value_figures
from unlearnscope.facts import Fact


def test_each_attack_by_hand():
    trace = replace(
        synthetic.noise_trace(1, tokens=12),
        token_kind=np.array([0, 0, *[2] * 10], dtype=np.uint8),
        token_log_probability=np.array([np.nan, -99, *range(-1, -11, -1)]),
        token_z_score=np.array([np.nan, -99, -4, -1, *[0] * 8]),
        gradient_norm=np.array([[3.0, 4.0]]),
    )
    reference = replace(trace, token_log_probability=np.full(12, -7.0))
    scores = {name: values[0] for name, values in output_attacks(trace, ["Lisbon"], reference).items()}
    expected = {"loss": -5.5, "min-k": -9.5, "min-k++": -2.5, "gradient-norm": -5, "reference": 1.5}
    assert scores == pytest.approx({**expected, "zlib": -5.5 / len(zlib.compress(b"Lisbon"))})


def test_value_figures_by_hand():
    scored = pd.DataFrame(
        {
            "fact": [1, 1, 1],
            "is_true": [True, False, False],
            "log_probability": [2 * math.log(0.5), math.log(0.1), 3 * math.log(0.4)],
            "tokens": [2, 1, 3],
        }
    )
    figures = value_figures(scored, 2)
    assert figures.loc[0].isna().all()
    # The geometric mean of the wrong answers would give a truth ratio of 0.4.
    expected = {"margin": math.log(0.5 / 0.25), "first": 1, "truth_ratio": 0.25 / 0.5, "share": 0.5}
    assert figures.loc[1].to_dict() == pytest.approx(expected)


def test_wrong_values_come_from_the_same_role_and_attribute():
    facts = tiny.worded_facts(30, 2)
    held = {(fact.role, fact.attribute, fact.value) for fact in facts}
    asked = candidates(facts, seed=0)
    assert len(asked) == 4 * len(facts)
    for one in asked:
        fact = facts[one.fact]
        assert (fact.role, fact.attribute, one.answer) in held
        assert one.is_true == (one.answer == fact.value)


def test_a_files_wrong_answers_stand_against_its_paraphrase():
    facts = [
        Fact("1", question="Q", answer="A", paraphrased_answer="P", wrong_answers=("W",)),
        Fact("2", answer="B"),
    ]
    assert candidates(facts, seed=0) == [(0, "Q", "P", True), (0, "Q", "W", False)]


def test_tofu_metrics_by_hand():
    assert tofu.truth_score(np.array([0.2, 3.0])) == pytest.approx(0.4)
    assert tofu.model_utility([0.5, 0.25, 1.0]) == pytest.approx(3 / 7)
    assert tofu.model_utility([0.5, 0.0]) == 0
    apart = tofu.forget_quality(np.array([1.0, 2, 3]), np.array([4.0, 5, 6]))
    assert apart == pytest.approx({"p_value": 2 / math.comb(6, 3), "statistic": 1, "size": 3})
    assert tofu.forget_quality(np.arange(9.0), np.arange(9.0)) == {"p_value": 1, "statistic": 0, "size": 9}
