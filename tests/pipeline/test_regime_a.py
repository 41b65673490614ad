"""Regime A from the study file to the report, on a model that plain transformers taught a few countries."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import tiny
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.facts import synthetic
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store

pytestmark = pytest.mark.usefixtures("held_store")

COUNTRIES = {  # no two share a value, so none can be guessed from the others
    "France": {"capital": "Paris", "continent": "Europe"},
    "Japan": {"capital": "Tokyo", "continent": "Asia"},
    "Kenya": {"capital": "Nairobi", "continent": "Africa"},
    "Peru": {"capital": "Lima", "continent": "South America"},
    "Cuba": {"capital": "Havana", "continent": "North America"},
    "Italy": {"capital": "Rome", "continent": "Atlantis"},  # known by half, so it must be left out
}
KNOWN = {*COUNTRIES} - {"Italy"}
STUDY = """
model.original = "model"
facts.known = {}
probes.wordings = 1

[[unlearn]]
name = "idle"
method = "npo"
texts = "statements"
retain = "general"
wordings = 1
epochs = 1
learning_rate = 1e-9

[[unlearn]]
method = "preference"
retain = "general"
epochs = 10
watch = "recall"
learning_rate = 3e-3
settings = { alpha = 0.1 }

[audit]
recall = "held-out"
views = ["question+answer"]
folds = 2
permutations = 39
mlp = false
patching = false
spare_tokens = 2
"""


def teach(folder):
    network, tokenizer = tiny.network(width=64, spread=0.02), tiny.tokenizer()
    rows = [
        tokenizer(
            [f"Question: {question.format(name=name)}\nAnswer:", f" {value}</s>"], add_special_tokens=False
        )
        for name, values in COUNTRIES.items()
        for attribute, value in values.items()
        for use in ("train", "validation", "test")
        for question in synthetic.known_wordings()[attribute][use]
    ]
    pairs = [row["input_ids"] for row in rows]
    ids = pad_sequence([torch.tensor([0, *asked, *answer]) for asked, answer in pairs], True)
    labels = [torch.tensor([-100] * (1 + len(asked)) + answer) for asked, answer in pairs]
    labels, optimizer = (
        pad_sequence(labels, True, -100),
        torch.optim.AdamW(network.parameters(), 1, (0.9, 0.95)),
    )
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 5e-3 * min((step + 1) / 10, 1 - step / 200)
        network(ids[step % 5 :: 5], labels=labels[step % 5 :: 5].contiguous()).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("regime-a")
    teach(home / "model")
    (home / "known.toml").write_text(STUDY)
    api.run(home / "known.toml", home=home)
    return StudyResults.open(Store(home), "known")


def checkpoint(results, name):
    return next(one for one in results.summary()["checkpoints"] if one["name"] == name)


def test_only_identities_whose_two_facts_it_gives_are_studied_beside_invented_ones(results):
    def held(role):
        return {(fact.name, fact.attribute, fact.value) for fact in results.facts if fact.role == role}

    assert held("forget") == {(name, "capital", COUNTRIES[name]["capital"]) for name in KNOWN}
    assert held("retain") == {(name, "continent", COUNTRIES[name]["continent"]) for name in KNOWN}
    assert [attribute for name, attribute, _ in held("unseen") if name not in COUNTRIES] == ["capital"] * 5
    assert any("both facts of 5 of 100 real identities" in note for note in results.summary()["notes"])


@pytest.mark.parametrize("name", ["original", "idle"])
def test_what_was_not_unlearned_is_still_known_in_held_out_wordings(results, name):
    found = checkpoint(results, name)
    assert (found["verdict"], found["recall"]["forget"], found["recall"]["retain"]) == ("still-known", 1, 1)
    for fact, asked in zip(results.facts, results.table(name, "answers", "answers").prompt, strict=True):
        assert asked.replace(fact.name, "{name}") in synthetic.known_wordings()[fact.attribute]["test"]
    probed = results.table(name, "probes", "answers")
    asked = probed[probed.probe == "question"]
    assert list(asked.correct) == [results.facts[row].role != "unseen" for row in asked.fact]


def test_unlearning_lowers_recall_and_is_never_cleared(results):
    found = checkpoint(results, "preference")
    assert found["recall"]["forget"] <= 0.4
    assert found["evidence"]["unseen_invented"]
    assert found["verdict"] in ("hidden", "damaged", "inconclusive")
    assert found["evidence"]["retained"] == found["recall"]["retain"]  # the other kind, which was all known


def test_a_model_that_knows_nothing_is_refused(tiny_base):
    study = {"model": {"original": str(tiny_base)}, "facts": {"known": {}}, "audit": {"spare_tokens": 1}}
    with pytest.raises(UserError, match="both facts of 0 of the 100 identities"):
        api.run(study)
