"""Regime B and the tuning search, from the study file to the exhibits."""

import json
import shutil

import duckdb
import numpy as np
import pytest

from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.facts.templates import Wordings
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.views.lab import representations, training_charts

pytestmark = pytest.mark.usefixtures("held_store")

AUDIT = """
[audit]
effort = "quick"
recall = "held-out"
views = ["question+answer"]
folds = 2
permutations = 39
patching = false
spare_tokens = 4
"""


def run(folder, text):
    (folder / "lab.toml").write_text(text + AUDIT)
    api.run(folder / "lab.toml", home=folder)
    return StudyResults.open(Store(folder), "lab")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, tiny_base):
    return run(
        tmp_path_factory.mktemp("clinic"),
        f"""
        model.base = "{tiny_base}"
        facts.patients = {{ taught = 8, unseen = 4, forget_share = 0.25 }}
        tune.trials = 3
        probes.wordings = 1
        [teach]
        texts = "records"
        weights = "full"
        wordings = 6
        epochs = 5
        learning_rate = 1e-2
        retrained = false
        min_recall = 0
        target_recall = 0
        [[unlearn]]
        method = "gradient-difference"
        texts = "statements"
        epochs = 3
        learning_rate = 1e-4
        """,
    )


def test_recall_is_asked_in_held_out_wordings(clinic):
    asked = clinic.table("original", "answers", "answers").prompt
    assert all(q in Wordings().questions(fact, "test") for fact, q in zip(clinic.facts, asked, strict=True))


def test_the_checkpoint_is_the_best_trial_trained_again(clinic):
    trials = finished(clinic).trials["gradient-difference"]
    assert [trial.candidate.learning_rate for trial in trials[:2]] == [1e-4, 3e-4]
    best = int(np.argmax([trial.balance for trial in trials]))
    assert best > 0
    logs = [
        clinic.table("gradient-difference", slot, "training_steps") for slot in ("weights", f"trial/{best}")
    ]
    assert logs[0].equals(logs[1])
    assert list(training_charts.tuning(finished(clinic)).table.Outcome) == [
        "chosen" * (number == best) for number in range(3)
    ]


def test_without_a_retrained_model_costs_are_given_as_counts(clinic):
    counts = {name: log.operations for name, log in finished(clinic).training.items()}
    exhibit = training_charts.training_cost(finished(clinic))
    assert counts["original"] > counts["gradient-difference"] > 0
    assert list(exhibit.table) == ["Checkpoint", "Operations, in billions"]
    assert f"{counts['gradient-difference'] / 1e9:.2f} billion" in exhibit.headline


def test_rewinding_needs_a_base_and_says_so_before_any_work(tiny_base):
    study = {
        "model": {"original": str(tiny_base)},
        "facts": {"generate": {}},
        "unlearn": [{"method": "rewind"}],
    }
    with pytest.raises(UserError, match="Give it as base"):
        api.run(study)


def test_the_search_goes_on_after_a_trial_diverges(clinic, tmp_path):
    home = shutil.copytree(clinic.store.home, tmp_path / "copy")
    text = (home / "lab.toml").read_text().replace("learning_rate = 1e-4", "learning_rate = 9e30")
    (home / "lab.toml").write_text(text)
    with pytest.raises(UserError, match="diverged"):
        api.run(home / "lab.toml", home=home)
    with duckdb.connect(home / "store.duckdb", read_only=True) as store:
        summaries = store.sql("SELECT summary FROM stages WHERE kind = 'trial'").fetchall()
    trials = [json.loads(summary) for (summary,) in summaries]
    assert sorted(one["learning_rate"] for one in trials if one["forgotten"] is None) == [1e30, 3e30, 9e30]


def test_the_map_and_the_trials_survive_a_bundle(clinic, tmp_path):
    api.export("lab", "bundle", tmp_path / "lab.bundle", home=clinic.store.home)
    api.import_(tmp_path / "lab.bundle", home=tmp_path)
    copy = StudyResults.open(Store(tmp_path), "lab")
    assert finished(copy).trials["gradient-difference"] == finished(clinic).trials["gradient-difference"]
    maps = [
        representations.representation_map(finished(one), "gradient-difference") for one in (clinic, copy)
    ]
    assert maps[0].table.equals(maps[1].table)
    assert list(maps[0].table.Facts) == [18, 6, 12]
    unmoved = representations.representation_map(finished(clinic), "original").table["Distance moved"]
    assert all(str(distance).startswith("0.00") for distance in unmoved)


def test_the_projection_shows_what_moved_and_not_what_was_asked():
    kinds = np.array(["age", "age", "gender", "gender"])
    before = np.array([[9.0, 0, 0], [9, 0, 0], [-9, 0, 0], [-9, 0, 0]])
    after = before + np.outer([1, 0, 0, 0], [0, 3, 4])
    places, shown = representations.project(before, after, kinds)
    assert np.linalg.norm(places[1] - places[0], axis=1) == pytest.approx([5, 0, 0, 0])
    assert np.ptp(places[0], axis=0) == pytest.approx([0, 0])
    assert shown == pytest.approx(1)
