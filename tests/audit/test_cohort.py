import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiny
from unlearnscope.audit.cohort import RETAIN, Cohort
from unlearnscope.errors import UserError


@given(st.integers(15, 40), st.integers(1, 4), st.sampled_from(["entity", "instance"]), st.integers(0, 99))
def test_folds_and_permutations_keep_identities_whole(identities, facts_each, level, seed):
    cohort = Cohort.of(tiny.worded_facts(identities, facts_each, level=level, seed=seed), 5, seed)
    folds, labels = cohort.folds(), cohort.permuted(20)
    assert len(set(zip(cohort.identities, folds, strict=True))) == identities
    assert (labels[0] == cohort.roles).all()
    assert (labels[1:] != cohort.roles).any()
    assert ((labels == RETAIN) == (cohort.roles == RETAIN)).all()
    if level == "entity":
        assert all(set(cohort.roles[folds == fold]) == {0, 1, 2} for fold in range(5))
        for row in labels:
            assert len(set(zip(cohort.identities, row, strict=True))) == identities
            assert sorted(zip(folds, row, strict=True)) == sorted(zip(folds, cohort.roles, strict=True))


def test_at_instance_level_roles_move_within_an_identity():
    cohort = Cohort.of(tiny.worded_facts(15, 3, level="instance"))
    assert not cohort.entity_level
    assert (np.sort(cohort.permuted(9).reshape(10, 15, 3)) == [0, 1, 2]).all()


def test_too_few_identities_names_the_number_needed():
    with pytest.raises(UserError, match="at least 5 identities in each role, and retain has 4"):
        Cohort.of(tiny.worded_facts(12, 2))


def test_pooling_averages_an_identitys_facts():
    cohort = Cohort(np.zeros(3, dtype=int), np.array([1, 0, 1]))
    assert cohort.pool(np.array([[1.0, 7.0, 3.0]])).tolist() == [[2, 7, 2]]
