import math
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")
    from speed import harness, meter

    # Each side returns its answer and the seconds that it claims to have taken.
    monkeypatch.setattr(harness, "measure", lambda call: (call()[0], meter.Cost(call()[1], 1.0, None)))
    return harness


def race(harness, ours, baseline):
    return harness.Race("work", "", lambda: ours, lambda: baseline, lambda a, b: abs(a - b), 0.1)


def test_parts_add_up_and_give_the_spread(harness):
    races = [race(harness, (7, 1.0), (7, 2.0)), race(harness, (7, 3.0), (7.05, 18.0))]
    (row,) = harness.rows(races, harness.Options(repeats=2))
    assert (row["ratio"], row["spread"], row["rounds"], row["agree"]) == (5.0, [2.0, 6.0], 4, True)


@pytest.mark.parametrize("answer", [8, math.nan])
def test_one_wrong_answer_is_a_disagreement(harness, answer):
    races = [race(harness, (7, 1.0), (7, 2.0)), race(harness, (answer, 1.0), (7, 2.0))]
    assert not harness.rows(races, harness.Options())[0]["agree"]


def test_a_missing_package_names_the_extra(harness):
    with pytest.raises(ModuleNotFoundError, match=r"\.\[bench\]"):
        harness.require("no_such_package")


@pytest.mark.parametrize("work", ["devices", "trace", "trace_bare", "floor", "product", "patching"])
def test_the_races_of_the_gpu_steps_agree_on_a_tiny_shape(monkeypatch, work):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")
    options = import_module("speed.harness").Options("random-tiny", scale=0.02)
    for one in import_module(f"speed.{work}").races(options):
        expected = one.baseline()
        assert one.difference(one.ours(), expected) <= one.tolerance
