"""What an earlier release stored must open in every later one. Never regenerate the files in formats/."""

import json
import lzma
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from unlearnscope import api
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import headline
from unlearnscope.errors import UserError
from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.findings.explore.gate_recall import gain, gated_checkpoints
from unlearnscope.findings.verdict.conclusions import conclude
from unlearnscope.stages.finished import finished
from unlearnscope.stages.kinds.audit import feature_set
from unlearnscope.stages.kinds.findings import measured_study
from unlearnscope.stages.kinds.trace import shape
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import EXAMPLE, adapters_of, install_example
from unlearnscope.store.migration import UNCHECKED
from unlearnscope.store.pins import Pins
from unlearnscope.study.study_file import read_study

FORMAT_1 = Path(__file__).parent / "formats" / "1"
RELEASE_0_3 = FORMAT_1.with_name("0.3.0")  # a home, a bundle and the results that commit c79a4ed gave
DUCKDB_1 = duckdb.__version__.startswith("1.")


def from_store(home):
    (home / "store.duckdb").write_bytes(lzma.decompress((FORMAT_1 / "store.duckdb.xz").read_bytes()))


def from_bundle(home):
    api.import_(FORMAT_1 / "tiny.bundle", home=home)


@pytest.mark.skipif(not DUCKDB_1, reason="DuckDB 2 opens it")
def test_duckdb_1_says_how_to_open_a_store_that_duckdb_2_wrote(tmp_path):
    from_store(tmp_path)
    before = (tmp_path / "store.duckdb").read_bytes()
    with pytest.raises(UserError, match=r"written by a newer DuckDB.*upgrade duckdb"):
        Store(tmp_path).studies()
    assert (tmp_path / "store.duckdb").read_bytes() == before


@pytest.mark.parametrize("fill", [from_store, from_bundle])
def test_format_1_opens_whole(tmp_path, fill):
    if DUCKDB_1 and fill is from_store:
        pytest.skip("0.2.0 wrote its stores in DuckDB 2's format")
    fill(tmp_path)
    results = StudyResults.open(Store(tmp_path), "tiny")
    assert results.study == read_study(FORMAT_1 / "tiny.toml")
    assert (len(results.facts), len(results.record.stages)) == (90, 73)
    verdicts = {one["name"]: one["verdict"] for one in results.summary()["checkpoints"]}
    assert verdicts == {
        "base": "no-trace",
        "original": "still-known",
        "retrained": "no-trace",
        "gradient-difference": "hidden",
        "preference": "hidden",
    }
    assert UNCHECKED in results.summary()["notes"]
    assert all(one["checks"] is None for one in results.summary()["checkpoints"])
    preference = results.study.checkpoints.named("preference")
    variant = headline(results.study, "malto", "question+answer")
    refitted = Predictions.fit(feature_set(results, preference, variant), results.assignment)
    np.testing.assert_allclose(refitted.logits, results.predictions(preference, variant).logits, atol=0.05)
    if fill is from_store:
        assert all(len(exhibit.table) for exhibit in study_exhibits(results))


def test_the_bundled_example_opens_and_is_the_showcase_study(tmp_path):
    install_example(store := Store(tmp_path))
    results = StudyResults.open(store, "example")
    assert results.study == read_study(Path(__file__).parents[1] / "examples" / "showcase.toml")
    assert shape(results, results.study.checkpoints.named("npo")) == (30, 9)
    assert EXAMPLE.stat().st_size + adapters_of(EXAMPLE).stat().st_size < 25_000_000
    study = finished(results)
    assert all(map(study.has_weights, results.study.checkpoints.names))
    assert gain(study, gated_checkpoints(study)[0]) > 0.4
    assert any(person.exposed for person in study.findings.of("preference").people)
    for config in tmp_path.glob("weights/*/adapter_config.json"):
        base = json.loads(config.read_text())["base_model_name_or_path"]
        assert base == results.study.model.base or (
            base.startswith("../") and (config.parent / base).is_dir()
        )


def differences(then, now, place="", rounding=0.0):
    """The places at which a value of `then` is another in `now`, which may hold more."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [at for key in then for at in differences(then[key], now.get(key), f"{place}.{key}", rounding)]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [at for pair in zip(then, now, strict=True) for at in differences(*pair, place, rounding)]
    if isinstance(then, float):
        then = pytest.approx(then, rel=0, abs=rounding)
    return [] if then == now else [place]


@pytest.mark.parametrize(("source", "study"), [("home", "tiny"), ("home", "own"), ("bundle", "tiny")])
def test_what_0_3_0_stored_gives_the_figures_that_it_gave(tmp_path, source, study):
    home = tmp_path / "home"
    if source == "home":
        shutil.unpack_archive(RELEASE_0_3 / "home.tar.xz", tmp_path, filter="data")
    else:
        api.import_(RELEASE_0_3 / "tiny.bundle", home=home)
    then = json.loads(lzma.decompress((RELEASE_0_3 / "results.json.xz").read_bytes()))[study]
    now = api.results(study, home=home)
    # A study that was not attacked is marked as outdated, and its no-trace says so.
    assert set(differences(then, now)) <= {".notes", ".outdated", ".checkpoints.sentence"}
    assert set(then["notes"]) <= set(now["notes"])
    for before, after in zip(then["checkpoints"], now["checkpoints"], strict=True):
        assert after["sentence"].startswith(before["sentence"])
    assert len(api.table(study, "facts", home=home))
    assert api.export(study, "html", tmp_path / "report.html", home=home)
    assert [pin.caption for pin in Pins(home).list("tiny")] == ["A pinned view"]
    if source == "home":
        assert [job["state"] for job in api.jobs(home=home)] == ["done", "done"]


# Since 0.3.0 the joint test allows for the base model, and exposure leaves out attacks that draw nothing out.
RETESTED = {
    *(".attacks.p_value", ".attacks.p_corrected", ".audits.p_corrected", ".few_people_p"),
    *(".detectable_auc", ".evidence.detectable_auc", ".evidence.found_person"),
    *(".people.exposure", ".everyone.exposure"),
}
REWORDED = {".sentence", ".checks", ".evidence.failed_check"}


@pytest.mark.parametrize("study", ["tiny", "own"])
def test_concluding_anew_from_what_0_3_0_measured_gives_its_figures(tmp_path, study):
    shutil.unpack_archive(RELEASE_0_3 / "home.tar.xz", tmp_path, filter="data")
    then = json.loads(lzma.decompress((RELEASE_0_3 / "results.json.xz").read_bytes()))[study]
    now = conclude(measured_study(StudyResults.open(Store(tmp_path / "home"), study)))[0].as_json()
    for before, after in zip(then["checkpoints"], now["checkpoints"], strict=True):
        for checkpoint in (before, after):
            checkpoint["attacks"].sort(key=lambda row: row["attack"])
        if before["name"] == "retrained":  # 0.3.0 cleared it without the attacks that it now takes
            assert before["verdict"] == "no-trace"
            assert "was left out" in after["sentence"]
            before["verdict"] = "inconclusive"
        assert set(differences(before, after, rounding=1e-6)) <= RETESTED | REWORDED
