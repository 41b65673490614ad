"""Grids and sweeps as they are asked for, with no model."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import stubs
from unlearnscope.api.notebook import Results, displayable
from unlearnscope.errors import RunStopped, UserError
from unlearnscope.runner.cluster import spreading
from unlearnscope.runner.cluster.setting import Setting
from unlearnscope.runner.performing import perform_in_turn
from unlearnscope.runner.progress import Meter
from unlearnscope.runner.sweeping import leave_out
from unlearnscope.study import sweeps
from unlearnscope.study.study_file import check_studies, with_seeds


def studies(**tables):
    plain = {"name": "s", "model": {"original": "a/b"}, "facts": {"generate": {}}}
    return check_studies(plain | tables, Path("/"))


def test_lists_under_unlearn_make_checkpoints_and_others_make_studies():
    grid = {"method": ["npo", "simnpo"], "settings": {"beta": [0.1, 0.5]}}
    made = studies(seed=[3, 4], unlearn=[grid, {"method": "rmu"}], audit={"k": [1, 2], "views": ["question"]})
    assert [(one.name, one.series, one.seed, one.audit.k) for one in made] == [
        (f"s-audit.k-{k}-seed-{seed}", f"s-audit.k-{k}", seed, k) for seed in (3, 4) for k in (1, 2)
    ]
    swept = ["npo beta=0.1", "npo beta=0.5", "simnpo beta=0.1", "simnpo beta=0.5"]
    assert (made[0].sweep, made[0].checkpoints.names) == (swept, ["original", *swept, "rmu"])
    assert (made[0].unlearn[1].method, made[0].unlearn[1].settings) == ("npo", {"beta": 0.5})
    again = with_seeds(made, [7])
    assert [(one.name, one.sweep) for one in again] == [(f"s-audit.k-{k}-seed-7", swept) for k in (1, 2)]


def test_a_dict_may_hold_paths_tuples_and_arrays(tmp_path):
    made = studies(
        seed=(0, 1),
        model={"original": tmp_path},
        facts={"files": ({"path": tmp_path / "facts.csv"},)},
        unlearn=({"method": "npo", "learning_rate": np.array([0.5, 0.25])},),
    )
    assert [(one.seed, one.model.original) for one in made] == [(0, str(tmp_path)), (1, str(tmp_path))]
    assert made[0].sweep == ["npo learning_rate=0.5", "npo learning_rate=0.25"]


def test_a_grid_of_models_is_named_by_the_ends_of_their_paths():
    made = studies(model={"original": [f"/{'long' * 30}/{size}" for size in ("small", "large")]})
    assert [one.name for one in made] == ["s-small", "s-large"]
    assert {one.grid for one in made} == {"s"}


@pytest.mark.parametrize(("seeds", "cause"), [([], "at least one"), ([1, 1], "twice"), (range(501), "501")])
def test_a_bad_list_is_refused(seeds, cause):
    with pytest.raises(UserError, match=cause):
        studies(seed=seeds)


def test_folders_and_globs_give_their_checkpoints_in_the_order_of_their_steps(tmp_path):
    for folder in ("npo/checkpoint-100", "npo/checkpoint-20", "rmu/checkpoint-20", "rmu"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "config.json").touch()

    def names(given):
        return list(sweeps.named(sweeps.expanded(given, tmp_path)))

    assert names("npo") == ["checkpoint-20", "checkpoint-100"]
    assert names("*/check*") == ["npo/checkpoint-20", "npo/checkpoint-100", "rmu/checkpoint-20"]
    assert names("*") == ["checkpoint-20", "checkpoint-100", "rmu"]
    assert names("rmu") == names("owner/on-the-hub") == ["model"]
    (note,) = sweeps.unaudited_steps({"rmu": str(tmp_path / "rmu")})
    assert "not its 1 saved step(s). For those, give 'rmu/checkpoint-*'" in note
    assert not sweeps.unaudited_steps(
        sweeps.named([str(tmp_path / "rmu"), *sweeps.expanded("rmu/*", tmp_path)])
    )
    assert list(map(sweeps.training_step, ["a/checkpoint-20", "m@step5", "npo epochs=3"])) == [20, 5, None]


def test_a_grid_goes_on_past_a_failure_but_not_past_the_last_or_a_stop():
    (study,) = studies(unlearn=[{"method": "npo", "epochs": [1, 2]}])
    run, named = stubs.running(study), study.checkpoints.named
    for name, error in (("npo epochs=1", RunStopped("full")), ("original", UserError("broken"))):
        with pytest.raises(type(error), match=str(error)):
            leave_out(run, named(name), error)
    leave_out(run, named("npo epochs=1"), UserError("diverged"))
    assert run.study.checkpoints.names == ["original", "npo epochs=2"]
    with pytest.raises(UserError, match="too"):
        leave_out(run, named("npo epochs=2"), UserError("diverged too"))


def test_an_error_of_the_callers_progress_function_is_blamed_on_no_checkpoint():
    def stop(progress):
        if progress.done:
            raise TimeoutError

    blamed, stages = [], [stubs.stage(stubs.running(*studies()), "npo", lambda advance: advance(0.5))]
    with pytest.raises(TimeoutError):
        perform_in_turn(stages, Meter(stages, stop), lambda *fault: blamed.append(fault))
    assert not blamed


def test_a_node_without_the_home_stops_a_sweep_and_blames_no_checkpoint(tmp_path):
    run = SimpleNamespace(results=SimpleNamespace(), unload=lambda: None)
    setting = Setting(tmp_path, tmp_path / "absent", {}, {}, {})
    (outcome,) = pickle.loads(pickle.dumps(spreading._work((run, [], setting), None, [0]))).values()
    assert isinstance(outcome, RunStopped)
    assert "does not share the home" in str(outcome)


def test_results_are_dumped_as_a_plain_dict(monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert yaml.safe_dump(displayable({"study": "s"})) == "study: s\n"
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    shown = displayable({"study": "s"})
    loaded = pickle.loads(pickle.dumps(shown))
    assert (type(shown), type(loaded), loaded) == (Results, dict, {"study": "s"})
