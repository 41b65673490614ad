"""`forget`, on a checkpoint that plain transformers trained."""

import hashlib
import json
import re
import shutil
from dataclasses import asdict

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import plain_training
from unlearnscope import api, cli
from unlearnscope.errors import NotForgotten, UserError
from unlearnscope.runner.forgetting.earlier import recorded_weights

FACTS = plain_training.FACTS
QUICK = {"effort": "standard", "prompt": "plain", "spare_tokens": 4}


def people(role):
    return list(dict.fromkeys(fact.identity for fact in FACTS if fact.role == role))


def rows(identities):
    keys = ("identity", "question", "answer")
    return [{key: asdict(fact)[key] for key in keys} for fact in FACTS if fact.identity in identities]


def given(folder, identities):
    """How many of their facts plain transformers gets."""
    network, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    count = 0
    for row in rows(identities):
        ids = torch.tensor([tokenizer(f"Question: {row['question']}\nAnswer:")["input_ids"]])
        output = network.generate(ids, max_new_tokens=12, do_sample=False)[0, ids.shape[1] :]
        count += tokenizer.decode(output, skip_special_tokens=True).strip() == row["answer"]
    return count


@pytest.fixture(scope="module")
def model(made_once):
    return plain_training.wide_model(made_once)


@pytest.fixture(scope="module")
def first(made_once, model):
    """One person is removed, with no base model and no unseen facts."""

    def fill(folder):
        request = {"forget": rows(people("forget")[:1]), "retain": rows(people("retain"))}
        api.forget(model, **request, output=folder / "new", home=folder / "home", **QUICK)

    return made_once("first-request", fill)


def record(folder):
    return json.loads((folder / "removal-record.json").read_text())


def test_one_person_is_gone_and_the_others_stay(model, first):
    person = people("forget")[:1]
    assert (given(model, person), given(first / "new", person)) == (2, 0)
    assert given(first / "new", people("retain")) >= 0.95 * given(model, people("retain"))
    assert record(first / "new")["side_effects"]["held_out"]["facts"] == 8  # 4 of 15 people


def test_the_record_is_one_page_that_names_the_weights_and_nobody(model, first):
    page = (first / "new" / "removal-record.txt").read_text()
    for folder in (model, first / "new"):
        assert hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest() in page
    assert len(page.splitlines()) <= 50
    for said in ("earlier weights", "secret trigger", "some of the items again", "too few people"):
        assert said in page
    written = page + (first / "new" / "removal-record.json").read_text()
    assert not [text for row in rows(people("forget")[:1]) for text in row.values() if text in written]
    assert str(first) not in written


def test_a_later_request_checks_the_earlier_people(first, tmp_path):
    home, moved = (
        shutil.copytree(first / "home", tmp_path / "h"),
        shutil.copytree(first / "new", tmp_path / "m"),
    )
    request = {"forget": rows(people("forget")[1:2]), "output": tmp_path / "out", "home": home, **QUICK}
    with pytest.raises(UserError, match=r"2 fact\(s\) that the request forget removed"):
        api.forget(moved, retain=rows([*people("retain"), people("forget")[0]]), **request)
    removal = api.forget(moved, retain=rows(people("retain")), reveal=True, **request)["removal"]
    assert (removal["earlier_checked"], removal["earlier_weights"]) == (1, [record(moved)["weights_after"]])
    assert removal["request"]["names"] == people("forget")[1:2]
    assert given(tmp_path / "out", people("forget")[:2]) == 0


def test_earlier_people_who_are_back_stop_a_request(model, first, tmp_path, monkeypatch):
    """The first model, with the record of its successor, stands for one that has learnt them again."""
    monkeypatch.setattr("unlearnscope.runner.forgetting.attempts.TRIALS", 1)
    home, back = shutil.copytree(first / "home", tmp_path / "h"), shutil.copytree(model, tmp_path / "m")
    shutil.copy(first / "new" / "removal-record.json", back)
    request = {"forget": rows(people("forget")[1:2]), "retain": rows(people("retain")), "method": "overwrite"}
    with pytest.raises(NotForgotten, match="earlier request forget are back"):
        api.forget(back, **request, output=tmp_path / "out", home=home, **QUICK)
    assert not (tmp_path / "out").exists()


def test_a_damaged_record_is_not_taken_for_none(tmp_path):
    file = tmp_path / "removal-record.json"
    assert recorded_weights(file) == []
    file.write_text('{"weights_after": "b", "earlier_weights": ["a"]}', encoding="utf-8-sig")
    assert recorded_weights(file) == ["b", "a"]
    file.write_text('{"weights_after": "b"')
    with pytest.raises(UserError, match="cannot be read as a record"):
        recorded_weights(file)


def test_a_method_that_forgets_nothing_exits_with_1_and_writes_nothing(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("unlearnscope.runner.forgetting.attempts.TRIALS", 1)
    (own := tmp_path / "own.py").write_text(
        "def idle(step):\n    return 0 * step.score(step.forget)[0].nll()"
    )
    words = ["forget", "--model", model, "--method", f"{own}:idle", "-o", tmp_path / "out"]
    for role, identities in (("forget", people("forget")[:1]), ("retain", people("retain"))):
        (tmp_path / f"{role}.json").write_text(json.dumps(rows(identities)))
        words += [f"--{role}", tmp_path / f"{role}.json"]
    monkeypatch.setattr("sys.argv", ["unlearnscope", *map(str, words), "--prompt", "plain"])
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert re.search(
        r"(?s)no weights were written.*idle at a rate of [^:]*: .* gets 100% of the forget facts",
        capsys.readouterr().err,
    )
    assert not (tmp_path / "out").exists()


def test_with_nothing_to_keep_it_says_that_losses_are_unmeasured(model, tmp_path):
    api.forget(model, forget=rows(people("forget")[:1]), output=tmp_path / "out", **QUICK)
    assert given(tmp_path / "out", people("forget")[:1]) == 0
    assert "No items could be set aside" in (tmp_path / "out" / "removal-record.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "rewind"}, "whatever is not in the retain file is lost"),
        ({"retain_is_whole": True}, "speaks of a retain file"),
        ({"method": "overwrit"}, "Did you mean overwrite"),
        ({"effort": "quick"}, "never clear"),
        ({"output": __file__}, "in the way|exists"),
    ],
)
def test_refusals_come_before_any_model_is_read(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        api.forget("./none", forget=rows(people("forget")[:1]), **{"output": tmp_path / "out", **options})
