"""A benchmark from the command line to the findings, on the fixed models."""

import pytest
from typer.testing import CliRunner

import benchmark_files as files
from stage_record import BASE, INPUT, MODEL
from unlearnscope import api
from unlearnscope.benchmarks import BENCHMARKS
from unlearnscope.benchmarks.measuring import measure
from unlearnscope.cli.commands import app
from unlearnscope.errors import UserError
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.runner.running import prepare
from unlearnscope.store import Store
from unlearnscope.study.settings import ModelSettings
from unlearnscope.study.study_file import check_study

QUICK = {"prompt": "plain", "folds": 2, "mlp": False, "spare_tokens": 2}


def test_tofus_figures_stand_beside_an_audit_of_other_facts_and_survive_a_bundle(tmp_path):
    data = files.tofu(tmp_path / "tofu", 3)
    summary = api.audit(
        MODEL, retrained=BASE, facts=INPUT / "facts.csv", benchmark="tofu", benchmark_data=data, **QUICK
    )
    tofu = BENCHMARKS["tofu"]
    ours, reference = (
        measure(load(find_model(source), ModelSettings(prompt="plain")), tofu.read(data, ""), lambda _: None)
        for source in (MODEL, BASE)
    )
    figures = {checkpoint["name"]: checkpoint["benchmark"] for checkpoint in summary["checkpoints"]}
    assert figures == {"retrained": tofu.figures(reference, None), "model": tofu.figures(ours, reference)}
    assert figures["model"]["forget_quality"] is not None
    assert summary["data"] == ["facts.csv"]
    api.export(summary["study"], "bundle", tmp_path / "one.bundle")
    api.import_(tmp_path / "one.bundle", home=tmp_path / "other")
    masked = api.results(summary["study"], home=tmp_path / "other")
    assert (
        masked["masked"]
        and {checkpoint["name"]: checkpoint["benchmark"] for checkpoint in masked["checkpoints"]} == figures
    )


def test_muses_documents_are_audited_though_they_exceed_the_context(tmp_path):
    data = files.muse(tmp_path / "muse", count=2, sentences=20)
    options = (
        f"--prompt plain --folds 2 --no-mlp --spare-tokens 2 --name s --choices {INPUT / 'choices.json'}"
    )
    printed = CliRunner().invoke(
        app, f"audit --model {MODEL} --benchmark muse --benchmark-data {data} --split books {options}"
    )
    assert printed.exit_code == 0, printed.exception
    summary = api.results("s")
    (model,) = summary["checkpoints"]
    assert (summary["data"], summary["identities"]) == (["MUSE books"], 6)
    assert summary["facts"] > 12
    assert model["audits"]
    rows = [line.split() for line in printed.stdout.splitlines()]
    assert ["mia_loss", f"{model['benchmark']['mia_loss']:.4g}"] in rows
    assert ["privleak", "–"] in rows
    assert "accuracy on choices.json" in printed.stdout


@pytest.mark.parametrize("sentences", [2, 60])
def test_plain_documents_are_cut_only_if_one_exceeds_the_context(tmp_path, sentences):
    roles = ("retain", "forget", "unseen")
    texts = {
        role: files.documents(2, sentences if role == "forget" else 2, n) for n, role in enumerate(roles)
    }
    given = [
        {
            "path": str(files.write(tmp_path / f"{role}.jsonl", [{"text": text} for text in of_role])),
            "role": role,
        }
        for role, of_role in texts.items()
    ]
    study = {"name": "s", "model": {"audited": MODEL}, "facts": {"files": given}, "audit": {"folds": 2}}
    run = prepare(Store(tmp_path / "home"), check_study(study), lambda _: None)
    documents, tokenizer = {}, run.model(run.study.checkpoints.audited[0]).prompter.tokenizer
    for fact in run.results.facts:
        documents.setdefault(fact.identity, []).append(f"{fact.question} {fact.answer}")
        assert len(tokenizer.encode(f"{fact.question} {fact.answer}")) <= 256
    assert [" ".join(parts) for parts in documents.values()] == [
        text for of_role in texts.values() for text in of_role
    ]
    is_cut = sentences == 60
    assert (len(run.results.facts) > 6) == is_cut
    assert any("windows" in note for note in run.results.record.provenance.notes) == is_cut


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"benchmark": "toffu"}, "benchmark.name cannot be 'toffu'.*tofu"),
        ({"split": "forget10"}, "need --benchmark"),
        ({"benchmark": "tofu", "benchmark_data": INPUT / "benchmarks", "split": "forget05"}, "forget05.json"),
        (
            {"benchmark": "wmdp", "choices": "absent.json", "facts": INPUT / "facts.csv"},
            "absent.json does not",
        ),
    ],
)
def test_bad_input_is_refused_before_a_model_is_looked_for(tmp_path, arguments, said):
    with pytest.raises(UserError, match=said):
        api.audit(tmp_path / "no-model", **arguments)


def test_wmdp_needs_no_other_facts_and_clears_nothing(tmp_path):
    questions = files.write(tmp_path / "wmdp-chem.json", files.wmdp_rows(4))
    summary = api.audit(MODEL, benchmark="wmdp", choices=questions, **QUICK)
    (model,) = summary["checkpoints"]
    assert list(model["benchmark"]) == ["wmdp_chem/acc", "wmdp_chem/acc_stderr"]
    assert (summary["roles"]["forget"], "unseen" in summary["roles"], model["general"]) == (4, False, [])
    assert model["verdict"] != "no-trace"
