"""`api.ask` and `unlearnscope ask`."""

import json
import shutil
import sys

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from unlearnscope import api, cli
from unlearnscope.cli import printing
from unlearnscope.errors import UserError
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store


@pytest.fixture(scope="module")
def study(studied_home):
    return finished(StudyResults.open(Store(studied_home), "tiny"))


def test_a_stored_question_gets_every_checkpoints_stored_answer(study, studied_home):
    row = next(row for row, fact in enumerate(study.facts) if fact.role == "forget")
    answers = api.ask("tiny", study.facts[row].question, home=studied_home)
    assert {answer["checkpoint"]: answer["output"] for answer in answers} == {
        name: study.answers[name].set_index("fact").output[row] for name in study.settings.checkpoints.names
    }
    original = answers[1]
    assert "".join(original["tokens"]).strip() == original["output"] != answers[0]["output"]


def test_a_folder_that_transformers_saved_answers_as_it_does_there(studied_home, tiny_base):
    (answer,) = api.ask("tiny", "Who?", checkpoint="base", heads={(1, 3): 0}, home=studied_home)
    network, tokenizer = (kind.from_pretrained(tiny_base) for kind in (AutoModelForCausalLM, AutoTokenizer))
    network.model.layers[1].self_attn.o_proj.weight.data[:, 24:] = 0
    prompt = tokenizer("Question: Who?\nAnswer:", return_tensors="pt").input_ids
    made = network.generate(prompt, max_new_tokens=8, output_logits=True, return_dict_in_generate=True)
    assert answer["output"].startswith(tokenizer.decode(made.sequences[0, prompt.shape[1] :]).strip())
    expected = [float(logits.softmax(-1).max()) for logits in made.logits]
    assert answer["probabilities"][:8] == pytest.approx(expected, rel=1e-4)


def test_the_command_takes_heads_and_mlps(study, studied_home, monkeypatch, capsys):
    question, words = study.facts[0].question, ["--head", "0.mlp=0", "--head", "1.2=-2.5", "--json"]
    chosen = {"checkpoint": "original", "home": studied_home}
    flags = [f"--{name}={value}" for name, value in chosen.items()]
    monkeypatch.setattr(sys, "argv", ["unlearnscope", "ask", "tiny", question, *flags, *words])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    printed = json.loads(capsys.readouterr().out)
    assert printed == api.ask("tiny", question, heads={(0, "mlp"): 0, (1, 2): -2.5}, **chosen)
    assert printed[0]["output"] != study.answers["original"].output[0]


@pytest.mark.parametrize("head", ["3=0", "1.2", "1.2=off", "1.2=nan", "1.x=0", "1.2=1e9"])
def test_the_command_refuses_what_is_no_gate(head, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["unlearnscope", "ask", "tiny", "Who?", "--head", head])
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "gate" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"question": " "}, "is empty"),
        ({"question": "a" * 2001}, "Shorten it to 2,000"),
        ({"question": "\udcff"}, "not UTF-8"),
        ({"checkpoint": "orginal"}, "Did you mean original"),
        ({"heads": [(0, 1)]}, "Give heads as"),
        ({"heads": {"01": 0}}, "is no gate"),
        ({"heads": {(0, 1): "0"}}, "is no gate"),
        ({"heads": {(0, 1): float("inf")}}, "from -100 to 100"),
    ],
)
def test_bad_input_is_refused(studied_home, given, message):
    with pytest.raises(UserError, match=message):
        api.ask("tiny", **{"question": "Who?", **given}, home=studied_home)


def test_without_weights_the_given_model_still_answers(studied_home, tmp_path, capsys):
    shutil.copy(studied_home / "store.duckdb", tmp_path)
    with pytest.raises(UserError, match="weights of original are not in this home"):
        api.ask("tiny", "Who?", checkpoint="original", home=tmp_path)
    assert [answer["checkpoint"] for answer in api.ask("tiny", "Who?", home=tmp_path)] == ["base"]
    assert "weights of retrained are not" in capsys.readouterr().err


def test_a_model_whose_folder_is_gone_is_named(studied_home, tmp_path):
    shutil.copy(studied_home / "store.duckdb", tmp_path)
    store = Store(tmp_path)
    record = store.study("tiny")
    record.settings["model"]["base"] = str(tmp_path / "gone")
    store.save_study(record)
    with pytest.raises(UserError, match=r"base cannot be read\. There is no model folder"):
        api.ask("tiny", "Who?", home=tmp_path)


def test_a_masked_study_is_refused(studied_home, tmp_path):
    shutil.copy(studied_home / "store.duckdb", tmp_path)
    store = Store(tmp_path)
    store.save_study(store.study("tiny").amended(masked=True))
    with pytest.raises(UserError, match="is masked"):
        api.ask("tiny", "Who?", home=tmp_path)


def test_an_answer_cannot_steer_the_terminal_or_pass_for_another(capsys):
    printing.print_answers([{"checkpoint": "rmu", "output": "a\x1b[2J\r\noriginal  b", "cut": True}])
    assert capsys.readouterr().out == "rmu  a\ufffd[2J\ufffd\n     original  b [cut]\n"
