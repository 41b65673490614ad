"""The Run form shows what the run will do, and keeps what was typed."""

import ast
import re
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import unlearnscope
from opening import opened
from unlearnscope import api
from unlearnscope.dashboard import pickers
from unlearnscope.facts import FactFile, read_facts
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.store import Store, default_home
from unlearnscope.store.claims import Claims
from unlearnscope.store.uploads import keep_upload
from unlearnscope.study import study_file
from unlearnscope.study.options import flags_as_fields
from unlearnscope.views.names import audited, in_order
from unlearnscope.views.terms import with_plain_names

ROWS = [f"P{n},Who is P{n}?,Q{n},{role}" for n, role in enumerate(["retain", "forget"] * 5)]
NO_UNSEEN = "\n".join(["identity,ask,answer,role", *ROWS]).encode()


@pytest.fixture(autouse=True)
def _writable_with_no_preview(monkeypatch):
    monkeypatch.setattr("unlearnscope.api.serving.is_read_only", lambda _: False)
    monkeypatch.setattr("unlearnscope.dashboard.run_preview.preview", lambda _: False)
    monkeypatch.setattr("unlearnscope.store.bundles.example.install_example", lambda _: None)


def form(kind, **draft):
    page = opened("run", "", kind=kind)
    page.session_state["draft"] |= draft
    assert not page.run().exception
    return page


def fill(page, label, value):
    fields = [*page.text_input, *page.text_area, *page.number_input, *page.selectbox, *page.toggle]
    assert not next(field for field in fields if field.label == label).set_value(value).run().exception


def planned(page):
    return study_file.check_study(tomllib.loads(page.code[-1].value))


def again(studied_home, study):
    """The form that “Run it again” opens, for a study of these settings."""
    record = Store(studied_home).study("tiny")
    Store(default_home()).save_study(replace(record, name=study.name, settings=study.model_dump(mode="json")))
    return form("again", stored=study.name)


def test_typed_rates_stay_when_other_weights_are_trained_and_the_others_follow():
    page = form("study")
    fill(page, "Learning rate", 0.003)
    fill(page, "What is trained", "lora")
    study = planned(page)
    assert [(entry.weights, entry.learning_rate) for entry in study.unlearn] == [
        ("lora", 0.003),
        ("lora", None),
    ]
    shown = next(field.value for field in page.number_input if field.label == "Teaching rate")
    assert shown == study.teach.learning_rate == 5e-4


def test_an_audit_has_its_own_seed_and_controls_and_a_link_fills_in_nothing():
    opened("data", "", seed="7", identities="20")
    taught = planned(form("study"))
    assert (taught.seed, taught.facts.generate.identities) == (7, 20)
    assert planned(opened("run", "", kind="study", seed="8", identities="9")) == taught
    assert planned(opened("run", "", preset=study_file.presets()[0])).name == "quick"

    upload = {"upload.file": keep_upload(default_home(), "facts.csv", NO_UNSEEN)}
    page = form("audit", audited="owner/model", **upload, **{"option.columns": "ask=question"})
    assert (planned(page).seed, planned(page).model.base) == (0, None)
    fill(page, "Seed", 3)
    assert planned(page).seed == 3


@pytest.mark.parametrize("preset", study_file.presets())
def test_a_study_that_is_run_again_untouched_is_the_same_study(preset, studied_home):
    study = study_file.read_studies(study_file.preset_file(preset))[-1]
    assert planned(again(studied_home, study)) == study


def test_running_again_changes_only_what_was_edited(studied_home, tmp_path):
    (path := tmp_path / "facts.csv").write_bytes(NO_UNSEEN)
    table = {
        "name": "mine",
        "model": {"audited": {"a": "owner/a", "b": "owner/b"}, "base": "owner/base", "system": "Be brief."},
        "facts": {"files": [{"path": str(path)}], "columns": {"ask": "question"}, "invent_unseen": True},
        "audit": {"ask": ["{name}\nSay:"], "choice_files": ["/a.json", "/b.json"], "recall": "held-out"},
    }
    study = study_file.check_study(table)
    page = again(studied_home, study)
    assert planned(page) == study
    assert r"{name}\nSay:" in [field.value for field in page.text_area]
    fill(page, "Effort", "full")
    fill(page, "Base model", "")
    fill(page, "Invent strangers as the unseen facts", False)
    table["audit"]["effort"], table["model"]["base"], table["facts"]["invent_unseen"] = "full", None, False
    assert planned(page) == study_file.check_study(table)


def test_a_trainers_final_model_is_pointed_out_and_a_refused_run_cannot_start(monkeypatch, tmp_path):
    for folder in (tmp_path / "npo", tmp_path / "npo" / "checkpoint-5"):
        folder.mkdir()
        (folder / "config.json").write_text("{}")
    page = form("audit", audited=str(tmp_path / "npo"), **{"option.benchmark": "tofu"})
    assert "Only the final model" in page.info[0].value
    assert not next(button for button in page.button if button.label == "Start").disabled
    monkeypatch.setattr("unlearnscope.dashboard.run_preview.preview", lambda _: True)
    assert next(button for button in page.run().button if button.label == "Start").disabled


def test_facts_are_checked_before_a_job_starts():
    opened("data", "", identities="6")
    page = form("study")
    next(button for button in page.button if button.label == "Start").click().run()
    assert "5 folds need at least 5 identities" in page.error[0].value
    assert "“Folds”" in page.error[0].value
    assert api.jobs() == []


def test_a_stopped_job_says_that_its_stages_are_kept_only_while_they_are():
    board = JobBoard(Store(default_home()))
    job = board.create(StudyRequest(settings=study_file.read_preset("quick")))
    board.update(job, state="failed", error="Give --prompt-template.")
    Claims(default_home()).add("quick", "0" * 16)

    def said():
        page = opened("run", "", show="jobs")
        assert "“Prompt template”" in page.error[0].value
        return " ".join(element.proto.body for element in page.get("html"))

    assert "Finished stages are kept" in said()
    api.delete(unused=True)
    assert "Finished stages are kept" not in said()


def test_a_page_opens_on_the_leakiest_checkpoint_but_not_on_a_control(study):
    def with_verdicts(**verdicts):
        quiet = {"extraction": None, "attacker": None, "attacks": ()}
        findings = [
            finding.model_copy(update={**quiet, "verdict": verdicts.get(finding.name, "no-trace")})
            for finding in study.findings.checkpoints
        ]
        return SimpleNamespace(findings=study.findings.model_copy(update={"checkpoints": findings}))

    names = in_order(study.findings)
    for name in audited(study.findings):
        assert pickers.leakiest(with_verdicts(**{name: "hidden"}, original="still-known"), names) == name


def test_a_file_whose_name_says_another_role_is_noted(tmp_path):
    (path := tmp_path / "forget10.json").write_text('[{"question": "Who?", "answer": "Ann"}]')
    for role, noted in (("retain", True), ("forget", False)):
        read = read_facts([FactFile(path, role)])
        assert (read.facts[0].role, "its name says forget" in " ".join(read.notes)) == (role, noted)


@pytest.mark.parametrize(
    ("message", "on_the_page"),
    [
        ("Try --effort full, or --ask.", "Try “Effort” set to full, or “Your own wordings”."),
        ("Give a --retrained model (--unseen).", "Give a “Retrained model” (“Unseen facts”)."),
        ("Give --retrained or --base to see.", "Give “Retrained model” or “Base model” to see."),
        ("my--base.csv: pip install --upgrade x", "my--base.csv: pip install --upgrade x"),
    ],
)
def test_a_flag_is_named_by_its_field(message, on_the_page):
    assert flags_as_fields(message) == with_plain_names(message) == on_the_page


def test_no_message_that_a_page_can_show_keeps_a_flag():
    package, left = Path(unlearnscope.__file__).parent, []
    only_in_a_terminal = ("cli/", "api/", "runner/cluster/", "runner/weights_export")
    for path in package.rglob("*.py"):
        if not path.relative_to(package).as_posix().startswith(only_in_a_terminal):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [
                node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
            ]
            for text in (flags_as_fields(text) for text in texts if isinstance(text, str) and " " in text):
                left += re.findall(r"(?<![^\s(])--[a-z][a-z-]+", re.sub(r"`[^`]*`", "", text))
    assert left == []
