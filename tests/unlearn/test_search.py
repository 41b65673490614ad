import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.search import Candidate, Trial, best_trial, next_candidate

START = Candidate(1e-4, {"alpha": 1.0, "beta": 0.1})


@pytest.mark.parametrize(
    ("forgotten", "retained", "rate", "alpha"),
    [
        (0.1, 1.0, 3e-4, 1),
        (0.6, 0.95, 2e-4, 1),
        (0.6, 0.8, 1e-4, 3),
        (1.0, 0.95, 1e-4, 3),
        (None, None, 3.33e-5, 1),
    ],
)
def test_the_next_trial_mends_what_the_last_one_missed(forgotten, retained, rate, alpha):
    expected = Candidate(rate, {"alpha": alpha, "beta": 0.1})
    assert next_candidate([Trial(START, forgotten, retained)]) == expected


def test_with_no_retain_term_the_rate_settles_between_too_little_and_too_much():
    trials = [Trial(Candidate(1e-4, {}), 0.5, 1.0), Trial(Candidate(2e-4, {}), 1.0, 0.2)]
    assert next_candidate(trials) == Candidate(1.41e-4, {})


def test_the_best_trial_weighs_both_aims_and_earns_nothing_by_better_retention():
    readings = [(None, None), (1.0, 0.5), (0.6, 1.4), (0.9, 0.8), (0.0, 0.0)]
    assert best_trial([Trial(START, *pair) for pair in readings]).forgotten == 0.9


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(0, 2)) | st.just((None, None)), max_size=15))
def test_no_candidate_is_tried_twice(readings):
    for settings in (START.settings, {}):
        trials = [Trial(Candidate(1e-4, settings), 0.5, 1.0)]
        for pair in readings:
            trials.append(Trial(next_candidate(trials), *pair))
        assert len({repr(trial.candidate) for trial in trials}) == len(trials)


@pytest.mark.parametrize("name", METHODS)
def test_the_manual_gives_each_methods_defaults(name):
    manual = (Path(__file__).parents[2] / "docs" / "forget.md").read_text()
    settings, rate = re.search(rf"^\| `{name}` \|(.*)\| (\S+) \|$", manual, re.MULTILINE).groups()
    listed = {key: float(value) for key, value in re.findall(r"`(\w+)` ([\d.]+)", settings)}
    inherited = METHODS["conrep"].settings if "those" in settings else {}
    assert (float(rate), inherited | listed) == (METHODS[name].learning_rate, METHODS[name].settings)
