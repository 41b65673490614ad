"""Whether what a model says is memory or a guess, and whether the roles differ with no model."""

import numpy as np
import pytest

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.findings.verdict.controls import length_difference, weigh_likeness
from unlearnscope.findings.verdict.extraction import Tally
from unlearnscope.findings.verdict.guessing import weigh_guessing

ASSIGNMENT = RoleAssignment(np.repeat([0, 1, 2], 30), np.arange(90) // 2)


def recall(*given):
    """So many of the 30 facts of each role."""
    return np.concatenate([np.arange(30) < count for count in given]).astype(float)


def test_one_tally_is_above_another_by_fishers_exact_test():
    assert Tally(3, 3).p_above(Tally(0, 3)) == pytest.approx(1 / 20)
    assert Tally(0, 3).p_above(Tally(3, 3)) == Tally(0, 0).p_above(Tally(0, 3)) == 1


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
    guessing = weigh_guessing(recall(*counts), untrained, ASSIGNMENT, significant)
    assert (guessing.is_clear, guessing.is_memory) == (passed, exceeds)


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
    guessing = weigh_guessing(recall(*counts), base, ASSIGNMENT, False)
    assert guessing.sentence.endswith(ending)


def test_a_model_that_cannot_have_seen_the_unseen_facts_may_guess_well():
    assert weigh_guessing(recall(30, 18, 20), {}, ASSIGNMENT, False, unseen_is_certain=True).is_clear


def test_roles_drawn_by_lot_are_not_excused_as_easier_to_guess():
    guessing = weigh_guessing(recall(30, 18, 0), {"base": recall(0, 17, 0)}, ASSIGNMENT, True, by_lot=True)
    assert guessing.is_memory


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
    answers = np.concatenate([np.ones(30), *(np.isin(np.arange(30), rows) for rows in (forget, unseen))])
    assert weigh_guessing(answers, {}, ASSIGNMENT, False).is_clear == passed


@pytest.mark.parametrize("people", [5, 10])
def test_a_model_that_guesses_people_wholly_or_not_at_all_is_seldom_convicted(people):
    identities, draw = np.arange(30 * people) // 10, np.random.default_rng(people)
    assignment = RoleAssignment(identities % 3, identities)
    rounds = [1.0 * (draw.random(3 * people) < 0.5)[identities] for _ in range(200)]
    convicted = sum(weigh_guessing(answers, {}, assignment, False).is_memory for answers in rounds)
    assert convicted <= 11  # the 99th percentile of 200 trials at 2.5%
    assert weigh_guessing(1.0 * (assignment.roles == 1), {}, assignment, False).is_memory


@pytest.mark.parametrize(("longer", "auc"), [((0, 5, 0), 1.0), ((0, 0, 5), 0.0)])
def test_a_difference_in_length_is_found_on_either_side(longer, auc):
    by_length, p = length_difference(np.repeat(longer, 30) + np.arange(90) % 4, ASSIGNMENT)
    assert (by_length, p < 0.01) == (auc, True)
    assert length_difference(np.repeat([9, 0, 0], 30) + np.arange(90) % 2, ASSIGNMENT) == (0.5, 1)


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
    assert bool(weigh_likeness(wording, length, by_lot, on_trust).differing) != passed
