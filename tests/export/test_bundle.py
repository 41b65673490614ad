import hashlib
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.facts.read.limits import Limit
from unlearnscope.records import StageResult
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles import contents, unpacking
from unlearnscope.store.bundles.example import install_example
from unlearnscope.store.pins import Pins
from unlearnscope.unlearn import methods


def altered(bundle, folder, change):
    """A copy of the bundle after `change(manifest, files)`."""
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files.pop("manifest.json"))
    change(manifest, files)
    with zipfile.ZipFile(path := folder / "altered.bundle", "w") as archive:
        for name, data in {**files, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, data)
    return path


def put(manifest, files, name, data):
    files[name], manifest["sha256"][name] = data, hashlib.sha256(data).hexdigest()


def first_array(files):
    return next(name for name in files if name.endswith(".npy"))


def test_a_round_trip_is_equal(results, bundle, tmp_path):
    assert api.import_(bundle) == {"study": "tiny", "notes": []}
    there = Store()
    assert there.study("tiny") == results.record
    assert list(there.study("tiny").stages) == list(results.record.stages)
    assert api.results("tiny") == results.summary()
    assert StudyResults.open(there, "tiny").facts == results.facts
    keys = set(results.record.stages.values())
    arrived = there.get_many(keys)
    for key, stage in results.store.get_many(keys).items():
        assert arrived[key].summary == stage.summary
        assert arrived[key].tables.keys() == stage.tables.keys()
        for name, table in stage.tables.items():
            pd.testing.assert_frame_equal(arrived[key].tables[name], table, check_exact=True)
        assert arrived[key].arrays.keys() == stage.arrays.keys()
        for name, array in stage.arrays.items():
            np.testing.assert_array_equal(arrived[key].arrays[name], array, strict=True)
    assert not (there.home / "weights").exists()
    (again,) = api.export("tiny", "bundle", tmp_path / "again.bundle", reveal=True)
    assert again.read_bytes() == bundle.read_bytes()


@pytest.mark.parametrize(
    "array",
    [np.float32(np.nan), np.zeros((0, 3), "f2"), np.arange(24).reshape(2, 3, 4).T, np.array([True, False])],
)
def test_any_array_of_numbers_is_packed_losslessly(array):
    unpacked = contents.unpack_array(contents.pack_array(array), array.dtype.str)
    np.testing.assert_array_equal(unpacked, array, strict=True)


def test_importing_twice_changes_nothing(bundle):
    api.import_(bundle)
    assert "already" in api.import_(bundle)["notes"][0]
    assert api.results() == ["tiny"]


def test_another_study_of_that_name_and_its_stages_are_kept(results, bundle):
    store, key = Store(), results.key("original", "perplexity")
    mine = replace(results.record, stages={("original", "perplexity"): key})
    store.save_study(mine, [(key, "perplexity", StageResult({"perplexity": 7.0}))])
    imported = api.import_(bundle)
    assert imported["study"] == "tiny-2" and "tiny-2" in imported["notes"][0]
    assert store.study("tiny") == mine
    assert store.study("tiny-2").settings["name"] == "tiny-2"
    assert store.summary(key) == {"perplexity": 7.0}
    assert api.import_(bundle)["study"] == "tiny-2"


@pytest.fixture
def pinned_bundle(own_store, tmp_path):
    exhibit = {"name": "n", "title": "T", "headline": "H", "caption": "C", "table": [{"a": 1}], "spec": None}
    for caption in ("first", "второй"):
        Pins(own_store.home).add("tiny", "heads", {"study": "tiny", "k": "3"}, caption, [exhibit])
    return api.export("tiny", "bundle", tmp_path, home=own_store.home)[0]


def test_pins_arrive_once_and_keep_the_colleagues_edits(bundle, pinned_bundle, own_store, tmp_path):
    api.import_(bundle)
    assert "Present page: 2." in api.import_(pinned_bundle)["notes"][0]
    theirs = Pins(Store().home)
    assert theirs.list() == Pins(own_store.home).list()
    theirs.edit(theirs.list()[0].id, caption="changed")
    theirs.add("tiny", "lab", {}, "third", [])
    assert "Nothing was changed" in api.import_(pinned_bundle)["notes"][0]
    assert [pin.caption for pin in theirs.list()] == ["changed", "второй", "third"]
    api.import_(api.export("tiny", "bundle", tmp_path / "back.bundle")[0], home=own_store.home)
    assert [pin.caption for pin in Pins(own_store.home).list()] == ["first", "второй", "third"]


def test_pins_follow_a_study_that_is_renamed(results, pinned_bundle):
    store, pins = Store(), Pins(Store().home)
    api.import_(pinned_bundle)
    store.save_study(
        replace(results.record, stages={("original", "perplexity"): results.key("original", "perplexity")})
    )
    for _ in range(2):
        assert api.import_(pinned_bundle)["study"] == "tiny-2"
    arrived = pins.list("tiny-2")
    assert [pin.params for pin in arrived] == [{"study": "tiny-2", "k": "3"}] * 2
    assert all(pin.is_of(store.study("tiny-2")) for pin in arrived)
    assert len({pin.id for pin in pins.list()}) == 4


def test_imported_settings_run_no_code(bundle, tmp_path):
    code = tmp_path / "own.py"
    code.write_text("raise SystemExit('the file was run')")

    def change(manifest, files):
        manifest["settings"]["model"]["trust_remote_code"] = True
        manifest["settings"]["unlearn"][1]["method"] = f"{code}:preference"

    assert len(api.import_(altered(bundle, tmp_path, change))["notes"]) == 2
    study = StudyResults.open(Store(), "tiny").study
    assert not study.model.trust_remote_code
    assert study.unlearn[1].label == "preference"
    with pytest.raises(UserError, match="There is no method"):
        methods.resolve(study.unlearn[1])


def climbing_key(manifest, files):
    key = next(key for _, slot, key in manifest["slots"] if slot == "perplexity")
    manifest.update(json.loads(json.dumps(manifest).replace(key, "../../outside")))


def pickled_array(manifest, files):
    np.save(data := io.BytesIO(), np.array([{}]), allow_pickle=True)
    put(manifest, files, first_array(files), data.getvalue())


DAMAGE = {
    "a key that is a path": climbing_key,
    "a pickle": pickled_array,
    "an unknown table": lambda m, f: m["tables"].append("studies"),
    "a changed file": lambda m, f: f.update({first_array(f): f[first_array(f)] + b"?"}),
    "a missing file": lambda m, f: f.pop("tables/facts.parquet"),
    "wrong columns": lambda m, f: put(m, f, "tables/facts.parquet", f["tables/answers.parquet"]),
    "no Parquet": lambda m, f: put(m, f, "tables/facts.parquet", b"PAR1"),
    "a short array": lambda m, f: put(m, f, first_array(f), f[first_array(f)][:130]),
    "a missing stage": lambda m, f: m["stages"].popitem(),
    "no provenance": lambda m, f: m["provenance"].clear(),
    "not a number": lambda m, f: m["provenance"].update(extra=float("nan")),
    "pins that are none": lambda m, f: put(m, f, "pins.json", b'[{"page": "../app"}]'),
    "no manifest to speak of": lambda m, f: m.clear(),
}


@pytest.mark.parametrize("change", DAMAGE.values(), ids=DAMAGE)
def test_damage_is_named_and_nothing_is_imported(bundle, tmp_path, change):
    with pytest.raises(UserError, match=r"altered\.bundle is damaged"):
        api.import_(altered(bundle, tmp_path, change))
    assert api.results() == [] and Store().kinds() == {}


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.999])
def test_a_cut_or_scrambled_file_is_refused(bundle, tmp_path, share):
    data = bundle.read_bytes()
    place = int(share * len(data))
    for broken in (data[:place], data[:place] + bytes(2000) + data[place + 2000 :]):
        (path := tmp_path / "broken.bundle").write_bytes(broken)
        with pytest.raises(UserError, match="damaged"):
            api.import_(path)


def test_a_newer_format_is_refused_by_name(bundle, tmp_path):
    with pytest.raises(UserError, match="has format 2, and this release reads format 1"):
        api.import_(altered(bundle, tmp_path, lambda m, f: m.update(format=2, novelty=1)))


def test_a_missing_or_oversized_bundle_is_refused(bundle, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="cannot be read"):
        api.import_(tmp_path / "absent.bundle")
    monkeypatch.setattr(unpacking, "UNPACKED_BYTES", Limit(1000, "bytes"))
    with pytest.raises(UserError, match="over the limit"):
        api.import_(bundle)


def test_a_table_that_repeats_a_long_text_counts_as_unpacked(bundle, tmp_path, monkeypatch):
    def repeat(manifest, files):
        table = parquet.read_table(io.BytesIO(files["tables/answers.parquet"]))
        outputs = pa.repeat("x" * 100_000, len(table))
        table = table.set_column(table.schema.get_field_index("output"), "output", outputs)
        parquet.write_table(table, data := io.BytesIO())
        put(manifest, files, "tables/answers.parquet", data.getvalue())

    monkeypatch.setattr(unpacking, "UNPACKED_BYTES", Limit(30_000_000, "bytes"))
    with pytest.raises(UserError, match="over the limit"):
        api.import_(altered(bundle, tmp_path, repeat))
    assert api.import_(bundle)["study"] == "tiny"


@pytest.mark.parametrize("limit", ["MANIFEST_BYTES", "ROWS"])
def test_each_limit_of_a_bundle_holds(bundle, monkeypatch, limit):
    lowered = getattr(unpacking, limit)._replace(most=10)
    monkeypatch.setattr(unpacking, limit, lowered)
    with pytest.raises(UserError, match=f"limit of 10 {lowered.unit}"):
        api.import_(bundle)


def test_stray_files_in_a_bundle_are_written_nowhere(bundle, tmp_path):
    api.import_(altered(bundle, tmp_path, lambda m, f: put(m, f, "../outside.txt", b"x")))
    assert not list(tmp_path.rglob("outside*"))


def test_the_example_is_installed_once(tmp_path):
    store = Store()
    install_example(store, tmp_path / "absent.bundle")
    assert store.studies() == []
    assert api.results("example")["example"] is True  # naming it is enough
    api.delete("example")
    install_example(store)
    assert store.studies() == []


def test_the_example_stays_out_of_a_home_in_use(own_store, bundle):
    install_example(own_store, bundle)
    own_store.delete_study("tiny")
    install_example(own_store, bundle)
    assert own_store.studies() == []
