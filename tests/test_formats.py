"""What an earlier release stored must open in every later one. Never regenerate the files in formats/."""

import lzma
from pathlib import Path

import duckdb
import numpy as np
import pytest

from unlearnscope import api
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.errors import UserError
from unlearnscope.stages.results import UNCHECKED, StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import EXAMPLE, install_example
from unlearnscope.study.study_file import read_study
from unlearnscope.views.catalog import study_exhibits

FORMAT_1 = Path(__file__).parent / "formats" / "1"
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
    variant = results.headline("malto", "question+answer")
    refitted = Predictions.fit(results.feature_set("preference", variant), results.assignment)
    np.testing.assert_allclose(refitted.logits, results.predictions("preference", variant).logits, atol=0.05)
    if fill is from_store:
        assert all(len(exhibit.table) for exhibit in study_exhibits(results))


def test_the_bundled_example_opens_and_is_the_showcase_study(tmp_path):
    install_example(store := Store(tmp_path))
    results = StudyResults.open(store, "example")
    assert results.study == read_study(Path(__file__).parents[1] / "examples" / "showcase.toml")
    assert results.shape("npo") == (30, 9)
    assert EXAMPLE.stat().st_size < 15_000_000
