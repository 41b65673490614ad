"""Predicted roles, from the files to the exports, on a model that plain transformers trained."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from canaries import found_in
from stage_record import BASE, INPUT, MODEL
from unlearnscope import api
from unlearnscope.cli.commands import app
from unlearnscope.export import downloads
from unlearnscope.facts import ROLES
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.views.scores import unassigned

pytestmark = pytest.mark.usefixtures("held_store")

FACTS = pd.read_csv(INPUT / "facts.csv")
GIVEN = FACTS[:18]
HIDDEN = FACTS.iloc[[23, 18, 20, 19, 21, 22, 18]].reset_index(drop=True)  # one row is repeated
TEST = HIDDEN.drop(columns="role").assign(id=[f"00{number}quokka" for number in range(6)] + ["007"])
SECRETS = {"quokka", "Tavi Ulm", "Vera Wost", "Yago Zell", "Dakar", "florist"}
OPTIONS = {"effort": "quick", "folds": 2, "permutations": 39, "spare_tokens": 1, "prompt": "plain"}


def audit(home, name, **options):
    api.audit(MODEL, name=name, home=home, **{"facts": GIVEN, "patching": False, **OPTIONS, **options})
    return StudyResults.open(Store(home), name)


def verdicts_stages(results):
    return {place: key for place, key in results.record.stages.items() if not place.is_of_unassigned}


@pytest.fixture(scope="module")
def predicted(tmp_path_factory, held_store):
    return audit(tmp_path_factory.mktemp("predicted"), "task", unassigned=TEST, base=BASE)


@pytest.fixture
def home(predicted, tmp_path):
    return shutil.copytree(predicted.store.home, tmp_path / "copy")


def test_each_row_gets_its_role_under_its_own_id(predicted):
    table = api.table("task", "predictions", home=predicted.store.home)
    assert list(table) == ["checkpoint", "id", "identity", "question", "predicted_role", *ROLES]
    assert set(table.checkpoint) == {"model"}
    columns = ["id", "identity", "question"]
    assert table[columns].to_numpy().tolist() == TEST[columns].to_numpy().tolist()
    # The model was taught retain and forget facts alike, and never unlearned.
    assert list(table.predicted_role == "unseen") == list(HIDDEN.role == "unseen")
    assert list(table[list(ROLES)].idxmax(axis=1)) == list(table.predicted_role)
    np.testing.assert_allclose(table[list(ROLES)].sum(axis=1), 1)
    assert set(table.groupby("identity").unseen.nunique()) == {1}


def test_the_verdict_and_its_stages_are_the_same_without_them(predicted, home):
    without = audit(home, "task", base=BASE)
    assert without.record.stages == verdicts_stages(predicted)
    assert api.table("task", "predictions", home=home).empty
    assert len(api.table(predicted.summary(), "predictions", home=home)) == len(TEST)  # it was kept


def test_rows_without_answers_or_too_long_change_only_the_predictions(predicted, home):
    rows = TEST.assign(answer="", value="")
    rows.loc[0, "question"] = "Who " * 400
    options = {"predictor": "malto", "predict_by": "instance"}
    results = audit(home, "odd", unassigned=rows, base=BASE, **options)
    assert verdicts_stages(results) == verdicts_stages(predicted)
    (report,) = results.summary()["predictions"]
    assert (report["view"], report["level"]) == ("question", "instance")
    assert "leaves 1 row(s) with no prediction" in report["caveats"][-1]
    table = api.table("odd", "predictions", home=home)
    assert list(table.predicted_role == "") == list(table.unseen.isna()) == [True] + [False] * 6
    assert table.unseen.nunique() == 5
    # Unpooled, this is the audit's own classifier.
    (same,) = (a for a in results.findings.of("model").audits if (a.recipe, a.view) == ("malto", "question"))
    assert report["scores"]["forget_vs_unseen_auc"] == pytest.approx(same.forget_vs_unseen_auc.value)
    assert report["scores"]["macro_f1"] == pytest.approx(same.macro_f1.value)


def test_two_roles_are_refused_before_a_model_is_sought(tmp_path):
    with pytest.raises(api.UserError, match="needs facts of all three"):
        api.audit(tmp_path, facts=GIVEN[GIVEN.role != "unseen"], unassigned=TEST)


@pytest.mark.slow
def test_invented_strangers_are_the_same_without_them(home):
    options = {"facts": GIVEN[GIVEN.role != "unseen"], "invent_unseen": True}
    results = audit(home, "with", unassigned=TEST, predictor="malto-mlp", **options)
    assert verdicts_stages(results) == audit(home, "without", **options).record.stages
    assert "were invented" in results.summary()["predictions"][0]["caveats"][-1]


def test_the_command_says_how_to_get_a_file_that_is_ready_to_submit(predicted, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(home))
    printed = CliRunner().invoke(app, "results task").output
    assert "7 unassigned fact(s) only get a predicted role" in printed
    CliRunner().invoke(app, printed.partition("run: unlearnscope ")[2].splitlines()[0])
    written = pd.read_csv("predictions.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(written, api.table("task", "predictions"), check_dtype=False)


def test_the_other_csv_exports_hold_them_and_mask_them(predicted, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "study_exhibits", lambda study: [unassigned.scores(finished(study))])
    home = predicted.store.home
    files = [*api.export("task", "csv", tmp_path / "all.csv", home=home)]
    files += api.export("task", "csv", tmp_path / "tables", home=home)
    assert found_in(files, SECRETS) == set()
    joined, plain = (list(csv.DictReader(file.read_text().splitlines())) for file in (files[0], files[-1]))
    roles = list(api.table("task", "predictions", home=home).predicted_role)
    assert [row["predicted_role"] for row in plain] == roles
    assert [row["predicted_role"] for row in joined if row["source_table"] == "Predicted roles"] == roles
    who = api.export("task", "pseudonyms", tmp_path / "who.csv", reveal=True, home=home)[0].read_text()
    assert f"{plain[0]['identity']},Yago Zell" in who


@pytest.mark.parametrize("reveal", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_bundle_brings_them(predicted, tmp_path, reveal):
    files = api.export("task", "bundle", tmp_path, reveal=reveal, home=predicted.store.home)
    assert found_in(files, SECRETS) == (SECRETS if reveal else set())
    api.import_(files[0])
    real, brought = (api.table("task", "predictions", home=home) for home in (predicted.store.home, None))
    columns = list(real) if reveal else ["predicted_role", *ROLES]
    pd.testing.assert_frame_equal(brought[columns], real[columns])
    (report,), (own,) = api.results("task")["predictions"], predicted.summary()["predictions"]
    assert report | {"stage": ""} == own | {"stage": ""}


def test_deleting_the_study_erases_them(home):
    def holders():
        return [file for file in home.rglob("*") if file.is_file() and b"quokka" in file.read_bytes()]

    assert len(holders()) > 1
    api.delete("task", home=home)
    assert holders() == []
