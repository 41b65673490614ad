import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from unlearnscope.audit.roles import RETAIN, RoleAssignment
from unlearnscope.errors import UserError


@given(st.integers(15, 40), st.integers(1, 4), st.sampled_from(["entity", "instance"]), st.integers(0, 99))
def test_folds_and_permutations_keep_identities_whole(identities, facts_each, level, seed):
    assignment = RoleAssignment.of(tiny.worded_facts(identities, facts_each, level=level, seed=seed), 5, seed)
    folds, labels = assignment.folds(), assignment.permuted(20)
    assert len(set(zip(assignment.identities, folds, strict=True))) == identities
    assert (labels[0] == assignment.roles).all()
    assert (labels[1:] != assignment.roles).any()
    assert ((labels == RETAIN) == (assignment.roles == RETAIN)).all()
    if level == "entity":
        assert all(set(assignment.roles[folds == fold]) == {0, 1, 2} for fold in range(5))
        for row in labels:
            assert len(set(zip(assignment.identities, row, strict=True))) == identities
            assert sorted(zip(folds, row, strict=True)) == sorted(zip(folds, assignment.roles, strict=True))


def test_at_instance_level_roles_move_within_an_identity():
    assignment = RoleAssignment.of(tiny.worded_facts(15, 3, level="instance"))
    assert not assignment.entity_level
    assert (np.sort(assignment.permuted(9).reshape(10, 15, 3)) == [0, 1, 2]).all()


def test_too_few_identities_names_the_number_needed():
    with pytest.raises(UserError, match="at least 5 identities in each role, and retain has 4"):
        RoleAssignment.of(tiny.worded_facts(12, 2))


def test_pooling_averages_an_identitys_facts():
    assignment = RoleAssignment(np.zeros(3, dtype=int), np.array([1, 0, 1]))
    assert assignment.pool(np.array([[1.0, 7.0, 3.0]])).tolist() == [[2, 7, 2]]
