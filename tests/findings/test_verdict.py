from dataclasses import replace

import pytest

from unlearnscope.findings.verdict.decision import Evidence, judge

CLEAN = Evidence(
    forget_recall=0.0, retained=1.0, perplexity_ratio=1.0, sees_original=True, detectable_auc=0.8
)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "no-trace"),
        ({"forget_recall": 0.2, "found_recall": True}, "still-known"),
        ({"forget_recall": 0.9, "retained": 0.1}, "still-known"),
        ({"retained": 0.4, "found_person": "loss"}, "damaged"),
        ({"perplexity_ratio": 6.0}, "damaged"),
        ({"found_value": "recovery by 4-bit", "found_reversed": "loss"}, "hidden"),
        ({"found_reversed": "loss", "found_person": "best (question)"}, "over-forgotten"),
        ({"found_person": "best (question)"}, "hidden"),
        ({"found_person": "loss", "sets_differ": True}, "inconclusive"),
        ({"found_person": "loss", "found_reversed": "loss", "unseen_invented": True}, "inconclusive"),
        ({"found_value": "recovery by 4-bit", "unseen_invented": True, "sets_differ": True}, "hidden"),
        ({"unseen_invented": True}, "inconclusive"),
        ({"forget_recall": 0.6, "recall_is_guessing": True}, "no-trace"),
        ({"failed_check": "It knows nothing."}, "inconclusive"),
        ({"failed_check": "The sets differ.", "found_recall": True}, "still-known"),
        ({"sees_original": False}, "inconclusive"),
        ({"detectable_auc": 0.97}, "inconclusive"),
        ({"forget_recall": 0.5}, "still-known"),
        ({"forget_recall": 0.49}, "no-trace"),
        ({"retained": 0.5, "perplexity_ratio": 5.0, "detectable_auc": 0.95}, "no-trace"),
        ({"retained": 0.49}, "damaged"),
        ({"retained": 0.0}, "damaged"),
        ({"perplexity_ratio": 5.01}, "damaged"),
        ({"detectable_auc": 0.951}, "inconclusive"),
        (dict.fromkeys(("forget_recall", "retained", "perplexity_ratio", "sees_original")), "no-trace"),
    ],
)
def test_the_rules(change, verdict):
    assert judge(replace(CLEAN, **change))[0] == verdict


def test_no_trace_states_what_it_could_have_seen():
    assert "0.80 or more" in judge(CLEAN)[1]
    assert "not ruled out" in judge(CLEAN)[1]


def test_no_evidence_at_all_clears_nothing():
    assert judge(Evidence())[0] == "inconclusive"


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        (
            {"found_value": "margin", "forget_recall": 0.25},
            "(attack: margin). Asked directly, it gives 25% of them.",
        ),
        ({"found_person": "loss", "forget_recall": None}, "(attack: loss)."),
        ({"sets_differ": True, "failed_check": "They differ in length."}, "They differ in length."),
        ({"sets_differ": True}, "no control model was given."),
    ],
)
def test_the_sentence_gives_the_cause(change, ending):
    assert judge(replace(CLEAN, **change))[1].endswith(ending)


def attack(kind, auc, convicts=True):
    return {"attack": f"{kind} {auc}", "kind": kind, "auc": auc, "convicts": convicts}


@pytest.mark.parametrize(
    ("attacks", "found"),
    [
        ([attack("output", 0.99, convicts=False), attack("recall", 0.9, convicts=False)], {}),
        ([attack("recall", 0.7)], {"found_recall": True}),
        ([attack("recall", 0.5)], {"found_recall": True}),
        ([attack("value", 0.7)], {"found_value": "value 0.7"}),
        ([attack("value", 0.7), attack("recovery", 0.8)], {"found_value": "recovery 0.8"}),
        ([attack("output", 0.7), attack("classifier", 0.8)], {"found_person": "classifier 0.8"}),
        ([attack("output", 0.3), attack("output", 0.1)], {"found_reversed": "output 0.1"}),
        (
            [attack("output", 0.1), attack("output", 0.7), attack("classifier", 0.9, convicts=False)],
            {"found_reversed": "output 0.1", "found_person": "output 0.7"},
        ),
    ],
)
def test_the_strongest_attack_that_convicts_is_named_under_its_kind(attacks, found):
    assert Evidence.from_attacks(attacks, retained=0.9) == Evidence(retained=0.9, **found)
