from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from unlearnscope.errors import UserError
from unlearnscope.runner.running import checked_facts
from unlearnscope.study.study_file import preset_file, presets, read_studies, read_study, study_toml

VALID = '[model]\nbase = "owner/model"\n[facts.generate]\n[teach]\n[[unlearn]]\nmethod = "npo"\n'


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    return read_study(tmp_path / "mine.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_survives_windows_and_a_round_trip(tmp_path, encoding):
    study = read(tmp_path, VALID.replace("\n", "\r\n"), encoding)
    assert (study.name, study.checkpoints.names) == ("mine", ["base", "original", "retrained", "npo"])
    assert read(tmp_path, study_toml(study)) == study


def test_lines_may_end_as_on_an_old_mac(tmp_path):
    assert read(tmp_path, VALID.replace("\n", "\r")) == read(tmp_path, VALID)


@pytest.mark.parametrize(
    ("text", "message"),
    [(f"```toml\n{VALID}```\n", "Markdown fences"), (VALID.replace(" = ", "\xa0=\xa0"), "no-break space")],
)
def test_what_pasting_added_is_pointed_out(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_name_is_stored_as_a_keyboard_types_it(tmp_path):
    assert read(tmp_path, f'name = "Mu\u0308ller\xa01"\n{VALID}').name == "Müller 1"


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(
    start=st.integers(0, len(VALID)),
    length=st.integers(0, 12),
    piece=st.sampled_from([*'"[]{}.=\n\\0', "\\u0000", "~x", "x" * 300, "\nx=1\n", ".a", "=[1]\n"]),
)
def test_a_damaged_study_is_read_or_refused(tmp_path, start, length, piece):
    with suppress(UserError):
        assert read(tmp_path, VALID[:start] + piece + VALID[start + length :]).checkpoints


def test_paths_count_from_the_studys_folder(tmp_path):
    (tmp_path / "weights").mkdir()
    study = read(
        tmp_path, '[model]\naudited = "weights"\nbase = "owner/model"\n[facts]\nfiles = [{path = "a.csv"}]'
    )
    assert (study.model.audited, study.model.base) == (str(tmp_path / "weights"), "owner/model")
    assert study.facts.files[0].path == str(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID + "epoch = 3", r"unlearn\[1\].epoch is not a setting. Did you mean epochs\?"),
        (VALID.replace("[model]", "[modle]"), r"Did you mean model\?"),
        (VALID.replace("generate]", "generate]\nidentites = 9"), r"Did you mean identities\?"),
        (VALID + "EPOCHS = 3", r"Did you mean epochs\?"),
        (VALID + "zzz = 3", "The choices are: weights, lora_rank, "),
        (VALID + "epochs = 0", "greater than or equal to 1"),
        (VALID + '[[unlearn]]\nmethod = "npo"', "two checkpoints would be called npo"),
        (VALID.replace("[teach]\n", ""), "needs an original"),
        ("format = 2\n" + VALID, "has format 2"),
        ("[model", "not valid TOML"),
        (VALID + 'weights = "LoRA"', r"weights cannot be 'LoRA'. Did you mean lora\?"),
        (VALID + "name = “mine”", "line 7.*straight quotation marks"),
        (VALID.replace("owner/model", r"C:\Users\me"), "Windows path in single quotes"),
        (VALID.replace("owner/model", "~nobody-at-all/model"), "no usable path"),
        pytest.param("#" * 1_000_001, "limit of 1,000,000 bytes", id="large"),
        pytest.param("a." * 40 + "a = 1", "32 parts in a dotted key", id="dotted"),
        pytest.param("a = " + "[" * 9999, "too deeply", id="nested"),
        pytest.param("seed = " + "9" * 9999, "not valid TOML", id="digits"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("name", presets())
def test_every_preset_passes_the_checks(name):
    for study in read_studies(preset_file(name)):
        assert set(checked_facts(study).role_counts()) == {"retain", "forget", "unseen"}


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "examples").glob("*.toml")), ids=lambda p: p.name
)
def test_every_example_passes_the_checks(path):
    study = read_study(path)
    if not all(Path(file.path).exists() for file in study.facts.files):
        pytest.skip("its data is not beside this checkout")
    assert set(checked_facts(study).role_counts()) == {"retain", "forget", "unseen"}
