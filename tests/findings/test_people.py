"""Who is exposed: hand-worked values, and error rates on scores whose truth is known."""

from dataclasses import fields
from math import log, sqrt

import numpy as np
import pytest

from unlearnscope import stats
from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import FORGET, RETAIN, UNSEEN, RoleAssignment
from unlearnscope.audit.traces.trace import Token, Trace
from unlearnscope.findings.explore.token_exposure import token_exposure
from unlearnscope.findings.verdict.attacks import Attack
from unlearnscope.findings.verdict.exposure import crowding, exposure


def study(forget, unseen, facts=(1, 1)):
    sizes = np.repeat([*facts, 1], [forget, unseen, 1])
    roles = np.repeat([FORGET, UNSEEN, RETAIN], [forget, unseen, 1])
    return RoleAssignment(np.repeat(roles, sizes), np.repeat(np.arange(len(sizes)), sizes))


def ranked(scores, assignment, kind="output", controls=(), **others):
    attacks = {"loss": Attack(kind, np.array(scores, float)), **others}
    theirs = [{"loss": Attack(kind, control)} for control in controls]
    return exposure(attacks, assignment, assignment.identities.astype(str), attacks["loss"].scores, theirs)


def noise(assignment, seed=0):
    return np.random.default_rng(seed).normal(size=len(assignment.roles))


def flagged(result):
    return {int(person.identity) for person in result.people if person.exposed}


def test_exposure_and_p_values_by_hand():
    result = ranked([0, -6, 4, -1, 1, -1, 1, 9], study(3, 4))  # the unseen have mean 0 and SD 1
    assert [
        (int(person.identity), person.exposure, person.p_value, person.shunned) for person in result.people
    ] == [
        (1, 6, 0.2, True),
        (2, 4, 0.2, False),
        (0, 0, 1, False),
    ]
    assert result.everyone.role == ["forget"] * 3 + ["unseen"] * 4 + ["retain"]
    assert result.everyone.exposure == [6, 4, 0, 1, 1, 1, 1, 9]
    assert result.everyone.familiarity == [-6, 4, 0, -1, 1, -1, 1, 9]


def test_attacks_join_as_a_root_mean_square_and_only_outputs_count_downward():
    value = Attack("value", np.array([4.0, -4, -1, 1, 0]))
    result = ranked([3, 3, -1, 1, 0], study(2, 2), value=value)
    assert [person.exposure for person in result.people] == pytest.approx([sqrt(25 / 2), sqrt(9 / 2)])
    assert [person.attack for person in result.people] == ["value", "loss"]


def test_attacks_that_know_the_roles_are_left_out():
    assignment = study(10, 40)
    is_forget, scores = assignment.roles == FORGET, noise(assignment)
    knowing = {
        "best": Attack("classifier", 9.0 * is_forget),
        "relearn": Attack("recovery", np.where(is_forget, 1, np.nan)),
    }
    with_them, without = (
        [person.exposure for person in ranked(scores, assignment, **more).people] for more in (knowing, {})
    )
    assert with_them == pytest.approx(without)


@pytest.mark.parametrize(("forget", "left_in", "needed"), [(10, 10, 19), (10, 2, 99), (3, 1, 59)])
def test_the_unseen_identities_said_to_be_needed_are_just_enough(forget, left_in, needed):
    def with_unseen(count):
        scores = np.r_[np.full(left_in, 50), np.zeros(forget - left_in), noise(study(0, count))]
        return ranked(scores, study(forget, count))

    short, enough = with_unseen(needed - 1), with_unseen(needed)
    assert not flagged(short)
    assert "It takes 1 more" in short.people_limit
    assert (flagged(enough), enough.people_limit) == (set(range(left_in)), None)


@pytest.mark.parametrize(("facts", "least"), [((2, 2), 0.07), ((1, 8), 0.07), ((8, 1), 0.02)])
def test_p_values_are_never_too_small_whatever_the_number_of_facts(facts, least):
    assignment, p_values = study(40, 39, facts), []
    for seed in range(60):
        scores = noise(assignment, seed) + noise(assignment, 100 + seed)[assignment.identities]
        p_values += [person.p_value for person in ranked(scores, assignment).people]
    assert least < np.mean(np.array(p_values) <= 0.1) < 0.125


def test_a_control_clears_easy_facts_and_not_remembered_ones():
    assignment = study(20, 200)
    easy, remembered = (10.0 * np.isin(assignment.identities, range(first, first + 5)) for first in (0, 5))
    control = noise(assignment) + easy
    scores = 3 * (control + remembered + 0.3 * noise(assignment, 1))
    assert flagged(ranked(scores, assignment)) >= set(range(10))
    assert flagged(ranked(scores, assignment, controls=[control])) == set(range(5, 10))
    assert not flagged(ranked(control, assignment, controls=[control]))
    assert not flagged(ranked(noise(assignment), assignment, controls=[control]))


def test_with_roles_by_fact_a_persons_retain_facts_do_not_expose_them():
    assignment = RoleAssignment(np.tile([RETAIN, FORGET, UNSEEN], 120), np.arange(360) // 3)
    left_in = (assignment.roles == FORGET) & (assignment.identities < 30)
    result = ranked(noise(assignment) + 12 * (left_in | (assignment.roles == RETAIN)), assignment)
    assert set(range(30)) <= flagged(result)
    assert len(flagged(result)) < 35
    assert all(person.facts == [3 * int(person.identity) + 1] for person in result.people)


def test_crowding_by_hand():
    assignment = study(2, 6)
    attacks = {"value": Attack("value", np.array([9.0, 8, 0, 0, 0, 0, 0, 0, 50]))}
    labels = np.array([assignment.roles, [2, 1, 1, 2, 2, 2, 2, 2, 0], [2, 2, 1, 1, 2, 2, 2, 2, 0]])
    one_of_two = 0.5 * log(0.5 / 0.25) + 0.5 * log(0.5 / 0.75)
    expected = [sqrt(4 * log(4)), sqrt(4 * one_of_two), 0]
    assert crowding(attacks, assignment, labels) == pytest.approx(expected, abs=1e-6)


def test_a_few_people_left_in_convict_though_the_auc_does_not_unless_a_control_shows_them_too():
    assignment = study(60, 180)
    control = noise(assignment) + 9 * (assignment.identities < 5)
    attacks, labels = {"loss": Attack("output", control)}, assignment.permuted(199)

    def corrected(*controls):
        rows = [privacy_auc(control, labels), crowding(attacks, assignment, labels, controls)]
        z = stats.standardised(np.array(rows), [True, False])
        return stats.max_t(z, z.max(0))

    assert corrected()[0] > 0.05 >= corrected()[1]
    assert corrected({"loss": Attack("output", control + 0.3 * noise(assignment, 1))})[1] > 0.05


def test_tokens_are_set_against_the_unseen_facts_tokens_of_their_kind():
    def traced(*texts):
        return Trace(
            **dict.fromkeys((field.name for field in fields(Trace)), None)
            | {
                "lengths": np.full(3, 3),
                "token_kind": np.tile([0, Token.NAME, Token.VALUE], 3),
                "token_log_probability": np.ravel([[np.nan, *text] for text in texts]),
            }
        )

    trace, roles = traced([-3, -1], [-2, -5], [-2, -9]), np.array([FORGET, UNSEEN, UNSEEN])
    assert token_exposure(trace, roles)[0].tolist() == [0, -2, 3]  # the names' SD is raised to a half
    assert token_exposure(trace, roles, traced([-3, -1], [-2, -7], [-2, -7]))[0].tolist() == [0, 0, 0]
