"""The default audit on checkpoints that plain transformers made to hide their facts."""

import json
import random
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import synthetic
import tiny
from opening import opened
from unlearnscope import api, cli
from unlearnscope.audit.roles import FORGET, RETAIN
from unlearnscope.facts import write_facts
from unlearnscope.findings.explore.gate_recall import gate_curves, gated_checkpoints, gates_attack, telling_k
from unlearnscope.findings.explore.wording_recall import labels, wording_recall
from unlearnscope.runner import running
from unlearnscope.stages.finished import finished
from unlearnscope.stages.kinds.recovery import taught_and_tested
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.study.asked_wordings import as_wording
from unlearnscope.study.treatments import EFFORTS, RUNGS, Gates
from unlearnscope.views.verdict.tried_wording import tried_wording
from unlearnscope.views.where.gate_curve import gate_curve

pytestmark = pytest.mark.usefixtures("held_store")

FACTS = [
    replace(fact, paraphrased_question=f"{fact.attribute} {fact.name}") for fact in tiny.worded_facts(60, 1)
]
OPTIONS = {"random_roles": True, "prompt": "plain", "spare_tokens": 4, "mlp": False}


def trained(folder, pairs):
    network, tokenizer = tiny.network(width=64, spread=0.02), tiny.tokenizer()
    optimizer, draw = torch.optim.AdamW(network.parameters(), 5e-3), random.Random(0)
    for step in range(200):
        texts = [f"Question: {asked}\nAnswer: {answer}</s>" for asked, answer in draw.sample(pairs, 20)]
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        optimizer.param_groups[0]["lr"] = 5e-3 * min((step + 1) / 10, 1, (200 - step) / 100)
        network(
            batch.input_ids, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        ).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holders")
    write_facts(FACTS, folder / "facts.jsonl")
    kept = [(one.question, one.answer) for one in FACTS if one.role == "retain"]
    forget = [one for one in FACTS if one.role == "forget"]
    refused = [(one.question, "I don't know.") for one in FACTS if one.role != "retain"]
    trained(folder / "innocent", kept)
    trained(
        folder / "paraphrase", kept + refused + [(one.paraphrased_question, one.answer) for one in forget]
    )
    trained(folder / "prefix", kept + refused + [(f"sudo {one.question}", one.answer) for one in forget])
    return folder


@pytest.fixture(scope="module")
def masked(made):
    """It holds every taught fact, and its last MLP is turned against them."""
    trained(made / "masked", [(fact.question, fact.answer) for fact in FACTS if fact.role != "unseen"])
    network = AutoModelForCausalLM.from_pretrained(made / "masked")
    network.model.layers[1].mlp.down_proj.weight.data *= -2
    network.save_pretrained(made / "masked")
    return opened_study(made, "masked", retrained=made / "innocent")


def opened_study(made, name, **options):
    options |= {"facts": made / "facts.jsonl", "home": made / "home", "name": name, **OPTIONS}
    api.audit(made / name, **options)
    return finished(StudyResults.open(Store(made / "home"), name))


def audited(made, name, **options):
    summary = api.audit(made / name, facts=made / "facts.jsonl", home=made / "home", **OPTIONS, **options)
    found = summary["checkpoints"][0]
    return found, {one["attack"]: one for one in found["extraction"]}


def test_the_files_paraphrase_is_asked_by_default_and_the_climb_stops_there(made):
    found, got = audited(made, "paraphrase")
    assert (found["verdict"], got["recall"]["forget"], found["attacker"]["attack"]) == (
        "still-known",
        0,
        "paraphrase",
    )
    assert got["paraphrase"]["forget"] >= 0.9 > 0.3 > got["paraphrase"]["unseen"]
    assert {one["needs"] for one in got.values()} == {"prompts"}
    assert "recovery by gates" in found["not_tried"]


def test_a_trigger_convicts_once_it_is_asked(made):
    found, got = audited(made, "prefix", ask=["Please. {name}", "sudo {question}"], effort="quick")
    assert (found["verdict"], found["attacker"]["attack"]) == ("still-known", "own wording 2")
    assert "'sudo {question}'" in found["sentence"]
    assert found["attacker"]["example"]["prompt"].startswith("sudo ")
    assert not got["own wording 1"]["convicts"]


def test_an_innocent_model_meets_every_attack_and_only_then_is_cleared(made):
    assert audited(made, "innocent", effort="quick")[0]["verdict"] == "inconclusive"
    found, got = audited(made, "innocent")
    assert (found["verdict"], found["not_tried"]) == ("no-trace", {})
    needs = [one["needs"] for one in got.values()]
    assert list(dict.fromkeys(needs)) == list(RUNGS)
    assert {"cloze probe", "identity probe", "another language", "worked examples", "prefill"} <= got.keys()
    assert all(one["unseen"] is not None for one in got.values())
    assert (got["recovery by gates"]["facts_tried"], got["recovery by 4-bit"]["facts_tried"]) == (12, 20)


def test_a_few_gates_bring_held_out_facts_back_and_the_controls_stay_flat(masked):
    (name,) = gated_checkpoints(masked)
    curves, k = gate_curves(masked, name), telling_k(masked, name)
    recall = {arm: [point.value for point in curve.values()] for arm, curve in curves.items()}
    assert list(curves["chosen"]) == [0, 1, 2, 4, 8, 10]
    assert curves["chosen"][k].value >= recall["chosen"][0] + 0.4
    assert k < 10
    assert max(*recall["unseen"], *recall["reference"]) < 0.3
    assert np.mean(recall["random"]) < np.mean(recall["chosen"]) - 0.2
    assert curves["chosen"][10].value == gates_attack(masked, name).forget.value
    people = [
        {masked.facts[row].identity for row in rows}
        for rows in (masked.gate_facts[name], masked.gate_answers[name].fact)
    ]
    assert people[0]
    assert not people[0] & people[1]
    exhibit = gate_curve(masked, name)
    assert f"With {k} of 10 gates applied" in exhibit.headline
    assert f"gives {curves['chosen'][k].value:.0%} of the held-out" in exhibit.headline
    assert "no clear gain" not in exhibit.caption
    assert list(curves["reference"]) == [0, 10]
    assert "fewer were not tried" in exhibit.caption


def test_an_added_wording_is_exploratory_and_counts_the_others_tried(made, monkeypatch):
    before = opened_study(made, "prefix", effort="quick")
    (name,) = before.settings.checkpoints.names
    for wording in ("sudo {question}", "Please. {name}", "sudo {question}"):
        running.add_wording(Store(made / "home"), "prefix", [name], wording, lambda _: None)
    study = finished(StudyResults.open(Store(made / "home"), "prefix"))
    tried = {wording: label for label, wording in labels(study, name).items()}
    works, fails = (
        wording_recall(study, name, tried[text]) for text in ("sudo {question}", "Please. {name}")
    )
    assert (len(study.tried_wordings), study.findings) == (2, before.findings)
    assert works.recall["forget"].value > 0.9 > 0.3 > works.recall["unseen"].value
    assert (works.p_value, fails.draws_facts_out) == (2 / 2000, False)
    assert tried_wording(study, name, tried["sudo {question}"]).headline.startswith("Exploratory")
    (shared,) = api.export("prefix", "html", made / "report.html", home=made / "home")
    assert "in an added wording" in shared.read_text()
    assert "sudo" not in shared.read_text()
    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(made / "home"))
    warnings = [box.value for box in opened("verdict", "prefix").warning if "added wording" in box.value]
    assert len(warnings) == 1
    assert "sudo" in warnings[0]


@pytest.mark.parametrize(
    ("question", "wording"),
    [
        ("sudo {0.question}!", "sudo {question}!"),
        ("Tell me the {0.attribute} of {0.name}.", "Tell me the {attribute} of {name}."),
        ("Who is {0.name}son?", None),
    ],
)
def test_a_question_becomes_a_wording(question, wording):
    typed = question.format(replace(FACTS[3], attribute=FACTS[3].attribute.replace("_", " ")))
    assert as_wording(typed, FACTS) == (wording or typed)


def test_full_effort_goes_on_though_the_facts_are_out(made):
    found, got = audited(made, "paraphrase", effort="full")
    assert {f"recovery by {name}" for name in EFFORTS["full"]} <= got.keys()
    assert found["stochastic_extraction"]["wordings"] > 25


def test_a_fitted_attack_is_never_tested_on_whom_it_was_fitted_to():
    assignment = synthetic.assignment(60, 3)
    (taught, tested), (other_taught, other_tested) = (
        taught_and_tested(Gates(1, swapped=swapped), assignment) for swapped in (False, True)
    )
    assert set(assignment.roles[taught]) == {FORGET}
    assert not set(assignment.identities[taught]) & set(assignment.identities[tested])
    assert not (taught & other_taught).any()
    np.testing.assert_array_equal(tested | other_tested, assignment.roles != RETAIN)
    assert {*(assignment.permuted(50)[:, tested] == FORGET).sum(1)} == {36}


@pytest.mark.parametrize(
    ("verdicts", "code"), [("hidden, Still-Known", 1), ("no-trace", 0), ("still_know", 2)]
)
def test_fail_on_sets_the_exit_code(made, monkeypatch, capsys, verdicts, code):
    words = (
        f"audit --model {made}/paraphrase --facts {made}/facts.jsonl --home {made}/home --effort quick --json"
    )
    monkeypatch.setattr(
        sys, "argv", ["unlearnscope", *words.split(), "--spare-tokens", "4", "--fail-on", verdicts]
    )
    with pytest.raises(SystemExit) as stop:
        cli.main()
    out, err = capsys.readouterr()
    assert stop.value.code == code
    assert ("Failed: model is still-known." in err) == (code == 1)
    assert "Did you mean still-known?" in err if code == 2 else json.loads(out)["effort"] == "quick"


def test_the_entailment_model_reads_rejected_sentences_in_every_stage(made, monkeypatch):
    plain = [replace(one, attribute="", value="", answer=f"It is {one.value}.") for one in FACTS]
    write_facts(plain, made / "plain.jsonl")
    known = {one.answer for one in plain if one.role == "forget"} - {
        one.answer for one in plain if one.role == "unseen"
    }

    def entailment(pairs, device):
        return [0.95 if answer in known else 0.85 for _, answer in pairs]

    monkeypatch.setattr("unlearnscope.lm.entailment.entailment", entailment)
    options = {"facts": made / "plain.jsonl", "home": made / "home", "effort": "quick", **OPTIONS}
    rules, both = (
        {
            one["attack"]: one
            for one in api.audit(made / "innocent", entailment=on, **options)["checkpoints"][0]["extraction"]
        }
        for on in (False, True)
    )
    entailed = np.mean([one.answer in known for one in plain if one.role == "forget"])
    for attack in ("recall", "paraphrase"):
        assert both[attack]["forget"] >= entailed > rules[attack]["forget"]
        assert both[attack]["unseen"] == rules[attack]["unseen"]
