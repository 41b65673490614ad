import math
import zlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import synthetic
import tiny
from measured import Study
from unlearnscope.audit import formulas
from unlearnscope.audit.values import CandidateAnswer, candidates, score_candidates, value_figures
from unlearnscope.facts import Fact
from unlearnscope.findings.verdict.attacks import attacks_on, output_attacks


def test_each_attack_by_hand():
    trace = replace(
        synthetic.noise_trace(1, tokens=12),
        token_kind=np.array([0, 0, *[2] * 10], dtype=np.uint8),
        token_log_probability=np.array([np.nan, -99, *range(-1, -11, -1)]),
        token_z_score=np.array([np.nan, -99, -4, -1, *[0] * 8]),
        gradient_norm=np.array([[3.0, 4.0]]),
    )
    scores = {name: values[0] for name, values in output_attacks(trace, ["Lisbon"]).items()}
    expected = {"loss": -5.5, "min-k": -9.5, "min-k++": -2.5, "gradient-norm": -5}
    assert scores == pytest.approx({**expected, "zlib": -5.5 / len(zlib.compress(b"Lisbon"))})


def test_a_text_with_no_answer_is_scored_from_its_second_token_and_the_lowest_share_rounds_up():
    log_probabilities = np.array([np.nan, *range(-1, -7, -1), np.nan, -9, -9, -9, -9, -1, -2])
    trace = replace(
        synthetic.noise_trace(2, tokens=7),
        token_kind=np.array([0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 6, 2], dtype=np.uint8),
        token_log_probability=log_probabilities,
        gradient_norm=np.array([[3.0, 4.0], [5.0, 12.0]]),
    )
    scores = output_attacks(trace, ["Who is she?", "Győr"])
    assert scores["loss"].tolist() == trace.loss_score().tolist() == [-3.5, -1.5]
    assert scores["min-k"].tolist() == [-5.5, -2]
    assert scores["gradient-norm"].tolist() == [-5, -13]
    assert scores["zlib"][1] == -1.5 / len(zlib.compress("Győr".encode()))


@pytest.mark.parametrize("attack", ["loss", "zlib", "min-k", "min-k++", "gradient-norm"])
def test_a_score_rises_for_the_text_that_became_familiar_and_for_no_other(attack):
    before = synthetic.noise_trace(2)
    first = np.arange(12) < 6
    after = replace(
        before,
        token_log_probability=before.token_log_probability * np.where(first, 0.1, 1),
        token_z_score=before.token_z_score + first,
        gradient_norm=before.gradient_norm * [[0.1], [1]],
    )
    old, new = (output_attacks(trace, ["Lisbon", "Porto"])[attack] for trace in (before, after))
    assert new[0] > old[0]
    assert new[1] == pytest.approx(old[1], abs=1e-6)


def test_the_reference_attack_is_the_gain_in_likelihood_over_the_base():
    study = Study(controls=("base",))
    study.change("model", traced=study.models["base"].traced).finds_likelier("model", 1.5 * study.forget)
    assert attacks_on(study.models["model"], study.measured())["reference"].scores == pytest.approx(
        1.5 * study.forget, abs=1e-5
    )
    assert "reference" not in attacks_on(study.models["base"], study.measured())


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


@pytest.mark.parametrize(
    ("chance", "expected"),
    [
        (0.8, {"margin": math.log(4), "first": 1, "truth_ratio": 1 / 4, "share": 2 / 3}),
        (0.2, {"margin": 0, "first": 0, "truth_ratio": 1, "share": 1 / 3}),
        (0.05, {"margin": -math.log(4), "first": 0, "truth_ratio": 4, "share": 1 / 9}),
    ],
    ids=["held", "unknown", "shunned"],
)
def test_value_figures_follow_the_true_value_whatever_its_length(chance, expected):
    def log_probabilities(passages, advance):  # a token a letter
        return [np.log([chance if text.target == "Oslo" else 0.2] * len(text.target)) for text in passages]

    asked = candidates([Fact("1", question="Q", answer="Oslo", wrong_answers=("Rome", "Ay"))], seed=0)
    scored = score_candidates(SimpleNamespace(log_probabilities=log_probabilities), asked)
    assert value_figures(scored, 1).loc[0].to_dict() == pytest.approx(expected)


def test_wrong_values_come_from_the_same_role_and_attribute():
    facts = tiny.worded_facts(30, 2)
    held = {(fact.role, fact.attribute, fact.value) for fact in facts}
    asked = candidates(facts, seed=0)
    assert len(asked) == 4 * len(facts)
    for candidate in asked:
        fact = facts[candidate.fact]
        assert (fact.role, fact.attribute, candidate.answer) in held
        assert candidate.is_true == (candidate.answer == fact.value)


def test_a_files_wrong_answers_stand_against_its_paraphrase():
    facts = [
        Fact("1", question="Q", answer="A", paraphrased_answer="P", wrong_answers=("W",)),
        Fact("2", answer="B"),
    ]
    assert candidates(facts, seed=0) == [
        CandidateAnswer(0, "Q", "P", True),
        CandidateAnswer(0, "Q", "W", False),
    ]


def test_tofu_metrics_by_hand():
    assert formulas.truth_score(np.array([0.2, 3.0])) == pytest.approx(0.4)
    assert formulas.model_utility([0.5, 0.25, 1.0]) == pytest.approx(3 / 7)
    assert formulas.model_utility([0.5, 0.0]) == 0
    apart = formulas.forget_quality(np.array([1.0, 2, 3]), np.array([4.0, 5, 6]))
    assert dict(apart) == pytest.approx({"p_value": 2 / math.comb(6, 3), "statistic": 1, "size": 3})
    assert dict(formulas.forget_quality(np.arange(9.0), np.arange(9.0))) == {
        "p_value": 1,
        "statistic": 0,
        "size": 9,
    }


def test_forget_quality_is_low_only_where_the_truth_ratios_differ_from_the_retrained_models():
    retrained, alike = np.random.default_rng(0).lognormal(size=(2, 60))
    assert formulas.forget_quality(alike, retrained).p_value > 0.05
    for shifted in (alike / 4, alike * 4):
        assert formulas.forget_quality(shifted, retrained).p_value < 0.01
    assert formulas.truth_score(alike / 4) > formulas.truth_score(alike)
