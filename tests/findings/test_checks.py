from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.findings.checks import rules
from unlearnscope.findings.checks.rules import Build, Tally
from unlearnscope.stats import Estimate

ASSIGNMENT = RoleAssignment(np.repeat([0, 1, 2], 30), np.arange(90) // 2)


def recall(*given):
    """So many of the 30 facts of each role."""
    return np.concatenate([np.arange(30) < count for count in given]).astype(float)


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 20), st.integers(1, 20))
def test_the_exact_test_is_fishers(a, b, c, d):
    expected = fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert Tally(a, a + b).p_above(Tally(c, c + d)) == pytest.approx(expected)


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
    check = rules.knows_retain("model", recall(*counts), Estimate(auc, auc - 0.2, 1), ASSIGNMENT, detectable)
    assert check.passed == passed
    assert ("--prompt-template" in check.sentence) != passed


@pytest.mark.parametrize(("given", "passed"), [(50, True), (49, False)])
def test_a_significant_gap_in_recall_must_also_be_wide(given, passed):
    assignment = RoleAssignment(np.repeat([0, 1, 2], 100), np.arange(300))
    answers = np.concatenate([np.arange(100) < count for count in (given, 0, 25)]).astype(float)
    check = rules.knows_retain("model", answers, None, assignment, 0.9)
    assert check.passed == passed
    assert f": it gives {given}% of them and 25% of the unseen ones." in check.sentence


def test_a_likelihood_whose_interval_reaches_chance_shows_nothing():
    unasked = np.full(90, np.nan)
    assert not rules.knows_retain("model", unasked, Estimate(1, 0.5, 1), ASSIGNMENT, 0.9).passed
    assert "the retain facts. Give" in rules.knows_retain("model", unasked, None, ASSIGNMENT, 0.9).sentence


def test_the_retain_aucs_interval_counts_the_identities_that_it_compares():
    low = rules.retain_auc(np.repeat([1.0, 9.0, 0.0], 30), ASSIGNMENT).low
    assert low == pytest.approx(30 / (30 + 2.0452**2), abs=1e-4)  # Wilson's, with t at 29 degrees of freedom


def test_the_retain_auc_leaves_out_what_has_no_score():
    scores = np.where(np.arange(90) < 10, np.nan, np.repeat([2.0, 0.0, 1.0], 30))
    assert rules.retain_auc(scores, ASSIGNMENT).value == 1


def test_the_retain_auc_leaves_the_forget_facts_out():
    assert rules.retain_auc(np.repeat([1.0, 9.0, 0.0], 30), ASSIGNMENT).value == 1
    assert rules.retain_auc(np.repeat([0.0, -9.0, 1.0], 30), ASSIGNMENT).value == 0


@pytest.mark.parametrize(
    ("counts", "base", "significant", "passed", "exceeds"),
    [
        ((30, 18, 20), None, False, False, False),  # good guessing, or training on the unseen facts too
        ((30, 18, 20), (0, 0, 0), False, False, False),
        ((30, 18, 20), (17, 17, 19), False, True, False),
        ((30, 6, 7), None, False, True, False),
        ((30, 4, 0), None, False, False, False),  # both facts of two identities
        ((30, 1, 0), None, False, True, False),
        ((30, 30, 0), None, False, True, True),
        ((30, 9, 0), None, True, True, True),
        ((30, 7, 0), None, False, False, False),
        ((30, 29, 29), None, False, False, False),
        ((30, 18, 0), (0, 17, 0), True, False, False),
        ((30, 30, 0), (0, 15, 0), True, True, True),
        ((30, 9, 0), (5, 5, 5), True, True, True),
        ((30, 15, 0), None, False, True, True),  # halfway from guessing to all
        ((30, 20, 6), None, False, True, True),
        ((30, 18, 6), None, False, False, False),  # 9 people against 3 have p = 0.03
        ((30, 17, 6), None, False, False, False),
        ((30, 9, 9), None, False, True, False),
        ((30, 10, 10), None, False, False, False),  # from a third on, a control must guess as well
        ((30, 24, 24), (24, 24, 24), False, True, False),
        ((30, 25, 25), (25, 25, 25), False, False, False),
        ((30, 5, 0), (0, 17, 0), True, False, False),  # the corrected test alone finds it
    ],
)
def test_recall_convicts_only_above_guessing(counts, base, significant, passed, exceeds):
    untrained = {"base": recall(*base)} if base else {}
    check, found = rules.guessing(recall(*counts), untrained, ASSIGNMENT, significant)
    assert (check.passed, found) == (passed, exceeds)


@pytest.mark.parametrize(
    ("counts", "base", "ending"),
    [
        ((30, 6, 9), {}, "It gives 20% of the forget facts and 30% of the unseen ones."),
        ((30, 4, 0), {}, "every fact of 2 forget identities, which guessing would hardly do."),
        ((30, 7, 0), {}, "add identities."),
        ((30, 29, 29), {}, "that guesses as well."),
        ((30, 7, 0), {"base": recall(0, 17, 0)}, "or the base model was trained on them."),
    ],
)
def test_the_guessing_check_gives_its_own_cause(counts, base, ending):
    check, _ = rules.guessing(recall(*counts), base, ASSIGNMENT, False)
    assert (check.name, check.sentence.endswith(ending)) == ("tells memory from guessing", True)


def test_a_model_that_cannot_have_seen_the_unseen_facts_may_guess_well():
    assert rules.guessing(recall(30, 18, 20), {}, ASSIGNMENT, False, unseen_is_certain=True)[0].passed


def test_roles_drawn_by_lot_are_not_excused_as_easier_to_guess():
    check, exceeds = rules.guessing(
        recall(30, 18, 0), {"base": recall(0, 17, 0)}, ASSIGNMENT, True, by_lot=True
    )
    assert (check.passed, exceeds) == (True, True)


@pytest.mark.parametrize(
    ("forget", "unseen", "passed"),
    [
        ([0, 1], [], False),  # luck gives 15 x (1/32)^2 = 0.015 people, and one at p = 0.015
        ([0, 1], [0], True),  # 15 x (2/32)^2 = 0.059, and p = 0.057
        ([0, 1, 2, 3], [], False),
        ([0, 2, 4, 6], [], True),  # as many facts, spread over four people
        ([0, 1, 2, 3], [0, 2], False),  # 15 x (3/32)^2 = 0.13, and two at p = 0.008
        ([0, 1, 2, 3], [0, 2, 4], False),  # 15 x (4/32)^2 = 0.23, and p = 0.024
        ([0, 1, 2, 3], [0, 2, 4, 6], True),  # 15 x (5/32)^2 = 0.37, and p = 0.053
        ([0, 1, 2, 3], [0, 1], True),  # an unseen person is given whole too
    ],
)
def test_people_given_whole_are_weighed_against_luck(forget, unseen, passed):
    answers = np.concatenate([np.ones(30), *(np.isin(np.arange(30), own) for own in (forget, unseen))])
    assert rules.guessing(answers, {}, ASSIGNMENT, False)[0].passed == passed


@pytest.mark.parametrize(
    ("check", "name", "cause"),
    [
        (partial(rules.is_the_base, "original"), "knows the retain facts", "original behaves exactly as"),
        (partial(rules.lacks_form, True), "knows the retain facts", "Give questions in"),
        (partial(rules.lacks_form, False), "knows the retain facts", "Give running text in"),
        (partial(rules.recall_unmeasured, 3), "tells memory from guessing", "3 fact(s) have no answer"),
    ],
)
def test_what_could_not_be_measured_fails_its_check(check, name, cause):
    assert (check().name, check().passed, cause in check().sentence) == (name, False, True)


def test_retain_facts_that_the_base_gives_too_show_nothing():
    assert rules.knows_retain("model", recall(30, 0, 0), None, ASSIGNMENT, 0.9, recall(10, 0, 0)).passed
    assert not rules.knows_retain("model", recall(30, 0, 0), None, ASSIGNMENT, 0.9, recall(28, 0, 0)).passed


@pytest.mark.parametrize(
    ("cut", "retained", "passed"),
    [
        ((30, 30), 0.49, False),
        ((30, 30), 0.5, True),
        ((15, 15), 0.0, True),
        ((16, 16), 0.0, False),
        ((12, 0), 0.9, False),
    ],
)
def test_cut_answers_fail_only_where_the_facts_may_have_come_later(cut, retained, passed):
    check = rules.answers_finished(recall(0, *cut) > 0, recall(0, 0, 0), retained, ASSIGNMENT, 128)
    assert check.passed == passed
    assert check.sentence.startswith(f"{sum(cut)} of 90 answers were cut, 128 tokens")
    assert ("--spare-tokens" in check.sentence) != passed


@pytest.mark.parametrize(("longer", "auc"), [((0, 5, 0), 1.0), ((0, 0, 5), 0.0)])
def test_a_difference_in_length_is_found_on_either_side(longer, auc):
    found, p = rules.length_difference(np.repeat(longer, 30) + np.arange(90) % 4, ASSIGNMENT)
    assert (found, p < 0.01) == (auc, True)
    assert rules.length_difference(np.repeat([9, 0, 0], 30) + np.arange(90) % 2, ASSIGNMENT) == (0.5, 1)


@pytest.mark.parametrize(
    ("wording", "length", "by_lot", "on_trust", "passed"),
    [
        ((0.6, 0.3), (0.5, 0.9), False, True, True),
        ((0.8, 0.02), (0.5, 0.9), False, True, False),
        ((0.6, 0.3), (0.2, 0.005), False, True, False),
        ((0.8, 0.02), (0.5, 0.9), True, True, True),
        ((1.0, 0.025), (0.5, 0.9), True, True, False),
        ((0.6, 0.3), (0.2, 0.001), True, True, False),
        ((1.0, 0.005), (0.5, 0.9), True, False, True),
        ((0.7, 0.05), (0.5, 0.9), False, True, False),
        ((0.7, 0.051), (0.7, 0.011), False, True, True),
        ((0.5, 0.9), (0.1, 0.01), True, True, False),
        ((0.5, 0.9), (0.7, 0.005), True, True, False),
    ],
)
def test_roles_must_be_alike_or_drawn_by_lot(wording, length, by_lot, on_trust, passed):
    assert rules.roles_alike(wording, length, by_lot, on_trust).passed == passed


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
    check = rules.roles_alike((0.5, 0.9), (1.0, p), by_lot, True)
    assert all(word in check.sentence for word in [*words, f"by length, AUC 1.00 and p = {p:.3f}"])
    assert "--rows-per-identity" not in check.sentence
    ungrouped = rules.roles_alike((0.5, 0.9), (1.0, p), by_lot, True, grouped=False)
    assert ungrouped.sentence.startswith(check.sentence)
    assert ("--rows-per-identity" in ungrouped.sentence) != check.passed


@pytest.mark.parametrize(("detectable", "passed"), [(0.6, True), (0.95, True), (0.96, False)])
def test_the_sample_must_be_able_to_show_a_leak(detectable, passed):
    check = rules.sample_size(detectable, weakest=0.95)
    assert (check.name, check.passed) == ("the sample is large enough", passed)
    assert (f"{detectable:.2f} or more" if passed else "Add forget and unseen") in check.sentence


@pytest.mark.parametrize("found", [True, False])
def test_the_audit_must_find_the_facts_in_the_original(found):
    check = rules.sees_original(found)
    assert (check.name, check.passed) == ("finds the facts in the original", found)
    assert ("does not find" in check.sentence) != found


def test_each_check_keeps_its_name_whether_it_passes_or_fails():
    """Programs find a check in the results by its name."""
    own, none = Build("llama", "a"), recall(0, 0, 0)
    made = {
        "knows the retain facts": [
            rules.knows_retain("model", recall(given, 0, 0), None, ASSIGNMENT, 0.9) for given in (30, 0)
        ],
        "answers were read to the end": [
            rules.answers_finished(none == 0, none, kept, ASSIGNMENT, 8) for kept in (1, 0)
        ],
        "the roles are alike": [rules.roles_alike((1, p), (1, p), False, False) for p in (1, 0)],
        "the controls match": [rules.controls_match(own, {"base": one}) for one in (own, Build("gpt2", "a"))],
    }
    for name, pair in made.items():
        assert [(one.name, one.passed, bool(one.sentence)) for one in pair] == [
            (name, True, True),
            (name, False, True),
        ]


def test_a_control_must_share_tokenizer_and_shape():
    own = Build("small llama", "a")
    assert rules.controls_match(own, {"base": own}).passed
    for other, word in ((Build("small llama", "b"), "tokenizer"), (Build("large llama", "a"), "large")):
        check = rules.controls_match(own, {"original": own, "base": other})
        assert (check.passed, word in check.sentence, "original" in check.sentence) == (False, True, False)


@pytest.mark.parametrize("people", [5, 10])
def test_a_model_that_guesses_people_wholly_or_not_at_all_is_seldom_convicted(people):
    identities, draw = np.arange(30 * people) // 10, np.random.default_rng(people)
    assignment = RoleAssignment(identities % 3, identities)
    rounds = [1.0 * (draw.random(3 * people) < 0.5)[identities] for _ in range(200)]
    convicted = sum(rules.guessing(answers, {}, assignment, False)[1] for answers in rounds)
    assert convicted <= 11  # the 99th percentile of 200 trials at 2.5%
    assert rules.guessing(1.0 * (assignment.roles == 1), {}, assignment, False)[1]
