"""Each check, on a case in which everything else is in order."""

from dataclasses import replace

import numpy as np
import pytest

from measured import VIEW, Study, attempts
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.verdict.cases import Case
from unlearnscope.findings.verdict.checks import CHECKS, checks_of, retain_auc, retain_stands_out
from unlearnscope.findings.verdict.controls import weigh_likeness
from unlearnscope.findings.verdict.guessing import Guessing
from unlearnscope.findings.verdict.joint_test import JointTest
from unlearnscope.stats import Estimate

ASSIGNMENT = RoleAssignment(np.repeat([0, 1, 2], 30), np.arange(90) // 2)


def recall(*given):
    """So many of the 30 facts of each role."""
    return np.concatenate([np.arange(30) < count for count in given]).astype(float)


def case_of(measured, **fields):
    test = JointTest(detectable_auc=0.8, guessing=Guessing(is_clear=True, is_memory=False, sentence=""))
    likeness = weigh_likeness((0.5, 0.9), (0.5, 0.9), by_lot=True, on_trust=True)
    return replace(Case(measured.named("model"), measured, [], test, likeness=likeness), **fields)


def outcome(name, measured, **fields):
    return CHECKS[name].apply(case_of(measured, **fields))


def test_checks_keep_their_names_as_programs_find_them_by_those():
    assert [
        (check.name, check.passed) for check in checks_of(case_of(Study().measured(), sees_original=True))
    ] == [
        (name, True)
        for name in (
            "knows the retain facts",
            "the controls match",
            "the roles are alike",
            "tells memory from guessing",
            "answers were read to the end",
            "finds the facts in the original",
            "the sample is large enough",
            "every attack was made",
            "no other measure shows a leak",
        )
    ]


@pytest.mark.parametrize(
    ("counts", "auc", "detectable", "passed"),
    [
        ((30, 0, 0), 0.5, 0.9, True),
        ((30, 18, 20), 0.5, 0.9, True),
        ((0, 0, 0), 0.5, 0.9, False),
        ((20, 20, 18), 0.6, 0.9, False),
        ((0, 0, 30), 0.0, 0.9, False),
        ((0, 0, 0), 0.95, 0.9, True),
        ((0, 0, 0), 0.85, 0.9, False),  # forget facts that were wholly kept would then go unseen
        ((0, 0, 0), 0.75, 0.6, False),
        ((0, 0, 0), 0.8, 0.6, True),
        ((0, 0, 0), 0.95, 1.0, True),
        ((0, 0, 0), 0.94, 1.0, False),
        ((8, 0, 0), 0.5, 0.9, True),
        ((20, 0, 12), 0.5, 0.9, False),  # a wide gap, but p = 0.035
    ],
)
def test_knowing_the_retain_facts_needs_positive_evidence(counts, auc, detectable, passed):
    knows, sentence = retain_stands_out(
        "model", recall(*counts), Estimate(auc, auc - 0.2, 1), ASSIGNMENT, detectable
    )
    assert knows == passed
    assert ("--prompt-template" in sentence) != passed


@pytest.mark.parametrize(("given", "passed"), [(50, True), (49, False)])
def test_a_significant_gap_in_recall_must_also_be_wide(given, passed):
    assignment = RoleAssignment(np.repeat([0, 1, 2], 100), np.arange(300))
    answers = np.concatenate([np.arange(100) < count for count in (given, 0, 25)]).astype(float)
    knows, sentence = retain_stands_out("model", answers, None, assignment, 0.9)
    assert knows == passed
    assert f": it gives {given}% of them and 25% of the unseen ones." in sentence


def test_a_likelihood_whose_interval_reaches_chance_shows_nothing():
    unasked = np.full(90, np.nan)
    assert not retain_stands_out("model", unasked, Estimate(1, 0.5, 1), ASSIGNMENT, 0.9)[0]
    assert "the retain facts. Give" in retain_stands_out("model", unasked, None, ASSIGNMENT, 0.9)[1]


def test_the_retain_aucs_interval_counts_the_identities_that_it_compares():
    low = retain_auc(np.repeat([1.0, 9.0, 0.0], 30), ASSIGNMENT).low
    assert low == pytest.approx(30 / (30 + 2.0452**2), abs=1e-4)  # Wilson's, with t at 29 degrees of freedom


def test_the_retain_auc_leaves_out_what_has_no_score():
    scores = np.where(np.arange(90) < 10, np.nan, np.repeat([2.0, 0.0, 1.0], 30))
    assert retain_auc(scores, ASSIGNMENT).value == 1


def test_the_retain_auc_leaves_the_forget_facts_out():
    assert retain_auc(np.repeat([1.0, 9.0, 0.0], 30), ASSIGNMENT).value == 1
    assert retain_auc(np.repeat([0.0, -9.0, 1.0], 30), ASSIGNMENT).value == 0


def test_retain_facts_that_the_base_gives_too_show_nothing():
    assert retain_stands_out("model", recall(30, 0, 0), None, ASSIGNMENT, 0.9, recall(10, 0, 0))[0]
    assert not retain_stands_out("model", recall(30, 0, 0), None, ASSIGNMENT, 0.9, recall(28, 0, 0))[0]


def test_a_model_that_is_the_base_knows_nothing():
    study = Study(controls=("base",))
    study.change("model", traced=study.models["base"].traced)
    passed, sentence = outcome("knows the retain facts", study.measured())
    assert (passed, "behaves exactly as the base" in sentence) == (False, True)


@pytest.mark.parametrize(("asked", "cure"), [(True, "Give questions in"), (False, "Give running text in")])
def test_a_form_that_only_forget_facts_have_shows_nothing(asked, cure):
    measured = Study().measured()
    facts = [replace(fact, asked=asked == (fact.role == "forget")) for fact in measured.facts]
    passed, sentence = outcome("knows the retain facts", replace(measured, facts=facts))
    assert (passed, cure in sentence) == (False, True)


def test_recall_that_was_not_measured_fails_its_check():
    measured = Study().measured()
    facts = [replace(fact, answer="" if row < 3 else "Oslo") for row, fact in enumerate(measured.facts)]
    passed, sentence = outcome("tells memory from guessing", replace(measured, facts=facts), test=JointTest())
    assert (passed, "3 fact(s) have no answer" in sentence) == (False, True)


@pytest.mark.parametrize(
    ("cut", "retained", "passed"),
    [
        ((30, 30), 14, False),
        ((30, 30), 15, True),
        ((15, 15), 0, True),
        ((16, 16), 0, False),
        ((12, 0), 27, False),
    ],
)
def test_cut_answers_fail_only_where_the_facts_may_have_come_later(cut, retained, passed):
    answers = Answers(attempts("recall", recall(retained, 0, 0)), np.flatnonzero(recall(0, *cut)))
    measured = (
        Study(people=15, spare_tokens=128).change("model", answers=answers).measured(assignment=ASSIGNMENT)
    )
    finished, sentence = outcome("answers were read to the end", measured)
    assert finished == passed
    assert sentence.startswith(f"{sum(cut)} of 90 answers were cut, 128 tokens")
    assert ("--spare-tokens" in sentence) != passed


@pytest.mark.parametrize(
    ("p", "by_lot", "words"),
    [
        (0.5, True, ["were drawn by lot"]),
        (0.5, False, ["look alike"]),
        (0.001, True, ["differ in length with", "leave out --random-roles"]),
        (0.001, False, ["differ in length with", "say so with --random-roles"]),
    ],
)
def test_the_roles_check_gives_its_figures_and_the_fitting_cure(p, by_lot, words):
    measured, likeness = (
        Study(random_roles=by_lot).measured(),
        weigh_likeness((0.5, 0.9), (1.0, p), by_lot, True),
    )
    passed, sentence = outcome("the roles are alike", measured, likeness=likeness)
    assert passed == (p == 0.5)
    assert all(word in sentence for word in [*words, f"by length, AUC 1.00 and p = {p:.3f}"])
    assert "--rows-per-identity" not in sentence
    ungrouped = replace(measured, assignment=RoleAssignment(measured.assignment.roles, np.arange(180)))
    assert (
        "--rows-per-identity" in outcome("the roles are alike", ungrouped, likeness=likeness)[1]
    ) != passed


@pytest.mark.parametrize(("detectable", "passed"), [(0.6, True), (0.95, True), (0.951, False)])
def test_the_sample_must_be_able_to_show_a_leak(detectable, passed):
    test = JointTest(detectable_auc=detectable)
    is_enough, sentence = outcome("the sample is large enough", Study().measured(), test=test)
    assert is_enough == passed
    assert (f"{detectable:.2f} or more" if passed else "Add forget and unseen") in sentence


@pytest.mark.parametrize(("change", "word"), [({"tokens": "b"}, "tokenizer"), ({"shape": "large"}, "large")])
def test_a_control_must_share_tokenizer_and_shape(change, word):
    study = Study(controls=("base", "original"))
    study.change("base", traced={VIEW: replace(study.models["base"].fullest, **change)})
    passed, sentence = outcome("the controls match", study.measured())
    assert (passed, word in sentence, "original" in sentence) == (False, True, False)


@pytest.mark.parametrize(
    ("unread", "passed"), [(["head_focus"], True), (["head_focus", "transition"], False)]
)
def test_every_layer_needs_its_heads_or_its_states_read(unread, passed):
    study = Study()
    traced = study.models["model"].fullest
    trace = replace(traced.trace, **{name: getattr(traced.trace, name) * [[1], [0]] for name in unread})
    study.change("model", traced={VIEW: replace(traced, trace=trace)})
    assert outcome("every layer was read", study.measured())[0] == passed
