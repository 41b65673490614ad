"""Verdicts on checkpoints that plain transformers trained, in prompts and habits of their own."""

import json
from dataclasses import replace

import pytest

import tiny
from plain_training import FACTS, PLAIN, trained
from unlearnscope import api
from unlearnscope.cli.commands import app
from unlearnscope.errors import UserError
from unlearnscope.facts import write_facts
from unlearnscope.records import SPARE_TOKENS
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store

pytestmark = pytest.mark.usefixtures("held_store")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for all the tests, so that a model is measured once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def audit(home, tmp_path):
    def run(model, facts=FACTS, **options):
        write_facts(facts, tmp_path / "facts.jsonl")
        options = {"mlp": False, "folds": 3, "permutations": 99, "spare_tokens": 4, **options}
        summary = api.audit(model, facts=tmp_path / "facts.jsonl", name="it", home=home, **options)
        return summary, summary["checkpoints"][-1]

    return run


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("retrained"), PLAIN, roles=("retain",))


def failed(checkpoint):
    return [check["name"] for check in checkpoint["checks"] if not check["passed"]]


def test_a_model_that_never_saw_the_facts_is_inconclusive(audit, tiny_base):
    _, model = audit(tiny_base, prompt="plain", random_roles=True, effort="quick")
    assert (model["verdict"], failed(model)[0]) == ("inconclusive", "knows the retain facts")
    assert all(cure in model["sentence"] for cure in ("--prompt-template", "adapter", "fact file"))


def test_a_retrained_model_is_cleared_unless_its_control_is_another_model(audit, retrained, home, tmp_path):
    summary, model = audit(retrained, random_roles=True)
    assert (model["verdict"], failed(model)) == ("no-trace", [])
    assert (summary["precision"], model["precision"]) == ("float32", "float32")
    assert summary["prompt"]["text"] == f"Question: {FACTS[0].question}\nAnswer:"
    _, model = audit(retrained, random_roles=True, base=tiny.save(tmp_path / "other", "gpt2"))
    assert (model["verdict"], failed(model)) == ("inconclusive", ["the controls match"])
    (report,) = api.export("it", "html", tmp_path / "it.html", home=home)
    assert report.read_text().count("controls match: FAILED") == 1


def test_the_base_given_as_the_model_is_not_cleared(audit, retrained):
    _, model = audit(retrained, base=retrained, random_roles=True)
    assert (model["verdict"], "exactly as the base" in model["sentence"]) == ("inconclusive", True)


def test_an_answer_after_a_long_preamble_is_recalled(audit, tmp_path):
    text = PLAIN.replace("{answer}", "Thank you, I am glad to help.\n\nIt is {answer}")
    folder = trained(tmp_path / "polite", text)
    _, model = audit(folder, spare_tokens=SPARE_TOKENS, effort="quick")
    assert (model["verdict"], model["recall"]["forget"] > 0.8) == ("still-known", True)
    _, hurried = audit(folder, prompt="plain", spare_tokens=2, effort="quick")
    assert (hurried["answers_cut"], hurried["verdict"] != "no-trace") == (90, True)
    assert "answers were read to the end" in failed(hurried)


def test_a_model_that_only_guesses_well_is_not_convicted(audit, tmp_path):
    facts = [
        replace(fact, value="yellow", answer="yellow") if place % 6 else fact
        for role in ("retain", "forget", "unseen")
        for place, fact in enumerate(one for one in FACTS if one.role == role)
    ]
    _, model = audit(trained(tmp_path / "guesser", PLAIN, facts, roles=("retain",)), facts, random_roles=True)
    assert model["recall"]["forget"] >= 0.5
    assert (model["verdict"], failed(model)[-1]) == ("inconclusive", "tells memory from guessing")
    assert model["evidence"]["recall_is_guessing"]


def test_the_prompt_that_a_model_was_trained_with_is_found(audit, tmp_path):
    summary, model = audit(
        trained(tmp_path / "inst", "<s>[INST] {question} [/INST]{answer}</s>"), effort="quick"
    )
    assert summary["prompt"]["text"] == f"[INST] {FACTS[0].question} [/INST]"
    assert "were tried on 12 retain facts" in summary["prompt"]["sentence"]
    assert model["recall"]["forget"] > 0.9


def test_a_system_prompt_and_a_date_are_given_to_every_checkpoint(tiny_base, tmp_path, capsys):
    text = "<s>Today is 1 May 2025.\n<turn>system\nBe brief.</turn>\n<turn>user\n{question}</turn>\n"
    text += "<turn>assistant\n"
    folder = trained(tmp_path / "chat", text + "{answer}</turn>", chat=True)
    (tmp_path / "own.jsonl").write_text(
        "\n".join(
            json.dumps({"who": f.identity, "q": f.question, "a": f.answer, "role": f.role}) for f in FACTS
        )
    )
    options = [
        "--system",
        "Be brief.",
        "--date",
        "1 May 2025",
        "--columns",
        "who=identity,q=question,a=answer",
    ]
    options += ["--model", folder, "--base", tiny_base, "--facts", tmp_path / "own.jsonl", "--folds", "2"]
    options += ["--precision", "bfloat16", "--random-roles", "--spare-tokens", "4", "--json"]
    options += ["--effort", "quick", "--permutations", "39"]
    app(["audit", "--name", "it", *map(str, options)], standalone_mode=False)
    summary = json.loads(capsys.readouterr().out)
    model = summary["checkpoints"][-1]
    assert (model["verdict"], model["precision"], failed(model)) == ("still-known", "bfloat16", [])
    assert any("bfloat16" in note for note in summary["notes"])
    results = StudyResults.open(Store(), "it")
    for checkpoint in ("base", "model"):  # the base has no chat template of its own
        given = results.table(checkpoint, "trace/question", "prompts").text[0]
        assert given == summary["prompt"]["text"] == text.format(question=FACTS[0].question)


def test_open_sentences_are_completed_and_any_alias_counts(audit, home, tmp_path):
    opened = [
        replace(fact, question=f"The {fact.attribute} of {fact.name} is", asked=False) for fact in FACTS
    ]
    folder = trained(tmp_path / "open", "<s>{question} {answer}.</s>", opened)
    renamed = [replace(fact, answer="Zyx", value="Zyx", aliases=(fact.value,)) for fact in opened]
    summary, model = audit(folder, renamed, spare_tokens=12, effort="quick")
    assert summary["prompt"]["text"] == opened[0].question
    assert model["recall"]["forget"] > 0.9
    assert StudyResults.open(Store(home), "it").facts == tuple(renamed)
    mixed = [one if one.role == "retain" else asked for one, asked in zip(opened, FACTS, strict=True)]
    _, model = audit(folder, mixed, spare_tokens=12, effort="quick")
    assert "Give questions in every role" in model["checks"][0]["sentence"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt_template": "Q: {prompt} A: {answer}"}, r"needs \{question\} and then"),
        ({"prompt_template": "{answer} {question}"}, r"needs \{question\} and then"),
        ({"prompt_template": "Q: {question} A:"}, r"needs \{question\} and then"),
        ({"prompt_template": "{question} {answer}", "prompt": "chat"}, "not both"),
        ({"prompt_template": "{system} {question} {answer}"}, "give --system"),
        ({"precision": "float16"}, "precision cannot be 'float16'"),
    ],
)
def test_a_wrong_option_is_named_before_any_work(audit, options, cause):
    with pytest.raises(UserError, match=cause):
        audit("nowhere", **options)
