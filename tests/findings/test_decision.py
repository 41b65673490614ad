"""From evidence and checks to a word and a sentence."""

from dataclasses import replace

import pytest

from measured import Study
from unlearnscope.findings.results import Check, Evidence
from unlearnscope.findings.verdict.cases import Case
from unlearnscope.findings.verdict.controls import Likeness
from unlearnscope.findings.verdict.decision import decide, judge
from unlearnscope.findings.verdict.joint_test import Conviction

CLEAN = Evidence(forget_recall=0.0, retained=1.0, perplexity_ratio=1.0, detectable_auc=0.8)
PASSED = [Check("first", True, "It is in order.")]
FAILED = [*PASSED, Check("second", False, "They differ in length."), Check("third", False, "Add people.")]


@pytest.mark.parametrize(
    ("change", "checks", "verdict"),
    [
        ({}, PASSED, "no-trace"),
        ({}, FAILED, "inconclusive"),
        ({}, [], "inconclusive"),
        ({"found_recall": True}, FAILED, "still-known"),
        ({"found_recall": True, "retained": 0.1}, PASSED, "still-known"),
        ({"forget_recall": 0.6}, PASSED, "no-trace"),  # it guesses as well
        ({"retained": 0.49, "found_person": "loss"}, PASSED, "damaged"),
        ({"retained": 0.0}, PASSED, "damaged"),
        ({"perplexity_ratio": 5.01}, PASSED, "damaged"),
        ({"retained": 0.5, "perplexity_ratio": 5.0}, PASSED, "no-trace"),
        ({"found_value": "recovery by 4-bit", "found_reversed": "loss"}, PASSED, "hidden"),
        ({"found_reversed": "loss", "found_person": "best (question)"}, PASSED, "over-forgotten"),
        ({"found_person": "best (question)"}, FAILED, "hidden"),
        ({"found_few": True}, PASSED, "hidden"),
        ({"found_value": "margin", "sets_differ": True}, FAILED, "inconclusive"),
        ({"found_person": "loss", "found_reversed": "loss", "unseen_invented": True}, PASSED, "inconclusive"),
        ({"found_value": "margin", "unseen_invented": True, "sets_differ": True}, FAILED, "hidden"),
        ({"unseen_invented": True}, PASSED, "inconclusive"),
        (dict.fromkeys(("forget_recall", "retained", "perplexity_ratio")), PASSED, "no-trace"),
    ],
)
def test_the_rules(change, checks, verdict):
    assert judge(replace(CLEAN, **change), checks)[0] == verdict


@pytest.mark.parametrize(
    ("change", "checks", "words"),
    [
        ({}, PASSED, "0.80 or more would probably have shown; a smaller one is not ruled out."),
        (
            {"found_value": "margin", "forget_recall": 0.25},
            PASSED,
            "margin). Asked directly, it gives 25% of",
        ),
        ({"found_person": "loss", "forget_recall": None}, PASSED, "(attack: loss)."),
        ({}, FAILED, "They differ in length."),
        ({}, [], "No check was made"),
    ],
)
def test_the_sentence_gives_the_cause(change, checks, words):
    assert words in judge(replace(CLEAN, **change), checks)[1]


@pytest.mark.parametrize(
    ("convicting", "named"),
    [
        ([], {}),
        ([("recall", 0.5)], {"found_recall": True}),
        ([("value", 0.48)], {"found_value": "value 0.48"}),
        ([("classifier", 0.48)], {"found_person": "classifier 0.48"}),
        ([("value", 0.9), ("recovery", 0.48)], {"found_value": "recovery 0.48"}),
        ([("output", 0.7), ("classifier", 0.8)], {"found_person": "classifier 0.8"}),
        ([("output", 0.3), ("output", 0.1)], {"found_reversed": "output 0.1"}),
        ([("output", 0.1), ("output", 0.7)], {"found_reversed": "output 0.1", "found_person": "output 0.7"}),
    ],
)
def test_the_strongest_attack_that_convicts_is_named_under_its_kind(convicting, named):
    study, convictions = (
        Study().measured(),
        [Conviction(f"{kind} {auc}", kind, auc) for kind, auc in convicting],
    )
    evidence = decide(Case(study.named("model"), study, convictions, likeness=Likeness({}, []))).evidence
    assert {field: value for field, value in vars(evidence).items() if "found" in field and value} == named
