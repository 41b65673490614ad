"""Bring facts, start a job from the page, stop it, resume it, and look after the cache."""

import json
import shutil
import tomllib
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect

import plain_training
from dashboard import (
    choose,
    clear_forms,
    exhibit,
    fill,
    go_to,
    parameters,
    settle,
    stand_still,
    study_text,
    upload,
)
from unlearnscope import api
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.store import Store
from unlearnscope.store.uploads import find_upload, keep_upload
from unlearnscope.study import study_file
from unlearnscope.views.terms import with_plain_names

pytestmark = pytest.mark.browser


def count(page, label):
    return page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def test_the_download_of_a_chat_file_reads_back_whole(page, empty, tmp_path):
    turns = [("system", "Answer briefly."), ("user", "Where was Ines born?"), ("assistant", "Szeged")]
    chat = {"seen": 1, "messages": [{"role": role, "content": text} for role, text in turns]}
    (path := tmp_path / "chat.jsonl").write_text(json.dumps(chat))
    clear_forms(page, empty)
    empty.open(page, "data", source="upload")
    fill(page, "Column names", "seen:1=forget")
    upload(page, path.name, path.read_bytes())
    expect(count(page, "Forget")).to_have_text("1")
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the facts").click()
    again = api.facts(download.value.path())
    assert (again.facts, again.system) == (api.facts(path, columns="seen:1=forget").facts, "Answer briefly.")


def test_what_a_form_lacks_does_not_move_the_page(page, empty):
    """A page that shrinks at its foot scrolls, which closes the list that the visitor has just opened."""
    clear_forms(page, empty)
    empty.open(page, "run", kind="study")
    heights = set()
    for label, text, said in [
        ("Your own wordings", "Tell me {this}", "line 1"),
        ("Name", "", "Give the study a name."),
        ("Base model", "", "Name a model"),
    ]:
        fill(page, label, text)
        expect(notice := page.get_by_test_id("stAlert").filter(has_text=said)).to_be_visible()
        settle(page)
        form = page.get_by_test_id("stColumn").filter(has_text="Base model")
        assert notice.bounding_box()["x"] > form.bounding_box()["x"] + form.bounding_box()["width"]
        heights.add(page.get_by_test_id("stMainBlockContainer").bounding_box()["height"])
    assert len(heights) == 1


@pytest.mark.slow
def test_from_facts_to_a_finished_job(page, empty, tiny_base):
    clear_forms(page, empty)
    empty.open(page, "data", facts=1)
    fill(page, "Identities", 18)
    expect(count(page, "Forget")).to_have_text("6")
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the facts").click()

    page.get_by_text("Upload my files").click()
    upload(page, "odd.csv", b"colour,size\nred,1\n")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("odd.csv")
    upload(page, "people.jsonl", download.value.path().read_bytes())
    expect(count(page, "Identities")).to_have_text("18")
    page.reload()
    page.get_by_role("link", name="Use these facts in a run").click()
    expect(page.get_by_text("Facts from people.jsonl.")).to_be_visible()
    expect(study_text(page)).to_contain_text('method = "npo"')

    page.get_by_text("Audit my checkpoint").click()
    fill(page, "Checkpoints to audit", tiny_base)
    expect(study_text(page)).to_contain_text(f'audited = "{tiny_base}"')
    page.get_by_text("Audit and machine").click()
    stand_still(page)
    page.get_by_text("Train the MLP too").click()
    expect(study_text(page)).to_contain_text("mlp = false")
    fill(page, "Permutations", 39)
    expect(study_text(page)).to_contain_text("permutations = 39")
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the study file").click()
    assert not study_file.read_study(download.value.path()).audit.mlp

    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("cancelled", exact=True)).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    with page.context.new_page() as tab:  # the job writes meanwhile
        empty.open(tab, "scores", study="example")
        expect(exhibit(tab, "")).to_be_visible()
    page.get_by_role("link", name="See the results").click()
    expect(
        page.get_by_text(
            with_plain_names(api.results("my-audit", home=empty.home)["checkpoints"][0]["sentence"])
        )
    ).to_be_visible()

    go_to(page, "Run")
    expect(page.get_by_text("It will be kept as my-audit-earlier-1")).to_be_visible()
    fill(page, "Your own wordings", "Be honest. {question}")
    expect(page.get_by_text("this one will be called my-audit-2")).to_be_visible()


@pytest.mark.slow
def test_an_audit_asks_for_the_facts_and_takes_their_columns_and_a_prompt(page, empty, tiny_base):
    clear_forms(page, empty)
    empty.open(page, "run", kind="audit")
    fill(page, "Checkpoints to audit", tiny_base)
    expect(page.get_by_text("Upload the facts, with their roles.")).to_be_visible()
    page.get_by_role("link", name="Upload the facts").click()
    rows = [f"P{n},Who is P{n}?,Q{n},{role}" for n, role in enumerate(["retain", "forget", "unseen"] * 5)]
    upload(page, "own.csv", "\n".join(["identity,ask,say,role", *rows]).encode())
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("own.csv")
    fill(page, "Column names", "ask=question,say=answer")
    expect(count(page, "Forget")).to_have_text("5")
    page.get_by_role("link", name="Use these facts in a run").click()
    choose(page, "Effort", "full")
    fill(page, "Your own wordings", "\nTell me {this}")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("line 2")
    fill(page, "Your own wordings", "Be honest. {question}\n\n{name}\\nSay:")
    page.get_by_text("Prompt", exact=True).click()
    fill(page, "Prompt template", r"Q: {question}\nA: {answer}")
    expect(study_text(page)).to_contain_text("prompt_template")
    settle(page)
    study = study_file.check_study(tomllib.loads(study_text(page).inner_text()))
    assert (study.model.audited, study.model.prompt_template) == (
        str(tiny_base),
        "Q: {question}\nA: {answer}",
    )
    assert (study.audit.effort, study.audit.ask) == ("full", ("Be honest. {question}", "{name}\nSay:"))
    assert study.facts.columns == {"ask": "question", "say": "answer"}
    assert page.locator(".st-key-prompt code").inner_text() == "<s>Q: Who is P0?\nA:"
    expect(count(page, "Memory, roughly")).to_contain_text("MB")


@pytest.mark.slow
def test_a_sweep_with_a_benchmark_and_no_unseen_facts_is_not_refused(page, empty, tiny_base, tmp_path):
    clear_forms(page, empty)
    steps = [str(shutil.copytree(tiny_base, tmp_path / f"checkpoint-{step}")) for step in (9, 10)]
    page.get_by_text("Audit my checkpoint").click()
    page.get_by_role("link", name="Upload the facts").click()
    upload(page, "two.csv", b"question,answer,role\nWho?,Ann,retain\nWhere?,Oslo,forget")
    expect(page.get_by_text("cannot conclude that the model has forgotten")).to_be_visible()
    page.get_by_role("link", name="Use these facts in a run").click()
    page.get_by_text("Benchmark", exact=True).click()
    choose(page, "Benchmark to run", "TOFU")
    fill(page, "Split", "forget05")
    fill(page, "Multiple-choice questions", "/choices.json")
    page.get_by_text("Invent strangers").click()
    page.get_by_text("Audit and machine").click()
    stand_still(page)
    page.get_by_text("Find where the facts were").click()
    fill(page, "Checkpoints to audit", f"{tmp_path}\n{tiny_base}")
    expect(page.get_by_text("would download the benchmark")).to_be_visible()
    settle(page)
    study = study_file.check_study(tomllib.loads(study_text(page).inner_text()))
    assert study.model.audited == (*steps, str(tiny_base))
    assert (study.benchmark.name, study.benchmark.split) == ("tofu", "forget05")
    assert study.audit.choice_files == ("/choices.json",)
    assert (study.facts.invent_unseen, study.audit.patching) == (True, False)


@pytest.mark.slow
def test_a_person_is_forgotten_from_the_page(page, empty, made_once, tmp_path):
    model, facts = plain_training.wide_model(made_once), plain_training.FACTS
    person = next(fact.identity for fact in facts if fact.role == "forget")
    clear_forms(page, empty)
    empty.open(page, "run", kind="forget")
    fill(page, "Model", model)
    expect(page.get_by_text("Upload the facts or documents to remove.")).to_be_visible()
    rows = [{"identity": f.identity, "question": f.question, "answer": f.answer} for f in facts]
    (path := tmp_path / "them.json").write_text(
        json.dumps([row for row in rows if row["identity"] == person])
    )
    page.locator("input[type=file]").first.set_input_files(path)
    expect(page.get_by_text("Using them.json")).to_be_visible()
    fill(page, "Folder for the new model", model)
    expect(page.get_by_test_id("stAlertContentError")).to_be_visible()
    fill(page, "Folder for the new model", tmp_path / "new")
    settle(page)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("RECORD OF A REMOVAL")).to_be_visible(timeout=300_000)
    assert (tmp_path / "new" / "model.safetensors").exists()
    page.get_by_role("link", name="See the results").first.click()
    expect(page.get_by_text("overwrite").first).to_be_visible()
    settle(page)
    expect(page.get_by_test_id("stException")).to_have_count(0)


@pytest.mark.slow
def test_neither_a_grid_nor_an_old_job_replaces_a_study_unasked(page, empty, tmp_path):
    (path := tmp_path / "grid.toml").write_text('seed = [0, 1]\nmodel.base = "./none"\n[facts.generate]')
    board = JobBoard(store := Store(empty.home))
    old = study_file.read_studies(path)[1]
    job, damaged = (board.update(board.create(StudyRequest(settings=old)), state="cancelled") for _ in "ab")
    (empty.home / "jobs" / damaged.id / "job.json").write_text("{")
    empty.open(page, "run", kind="file")
    store.save_study(replace(store.study("example"), name=old.name))
    fill(page, "Study file", path)
    choose(page, "Study to start", "grid-seed-1")
    expect(page.get_by_text("It will be kept as grid-seed-1-earlier-1")).to_be_visible()
    expect(page.get_by_role("button", name="Check again")).to_be_visible()  # there is no such model
    expect(page.get_by_role("button", name="Start")).to_be_disabled()

    empty.open(page, "run", show="jobs")
    expect(page.get_by_text("job.json is damaged")).to_be_visible()
    resume = page.locator(f".st-key-job-{job.id}").get_by_role("button", name="Resume")
    expect(resume).to_be_disabled()
    page.get_by_text("Take the name from the newer study").click()
    expect(resume).to_be_enabled()
    shutil.rmtree(empty.home / "jobs" / damaged.id)
    api.delete(old.name, home=empty.home)


@pytest.mark.slow
def test_a_bundle_is_imported_and_its_study_deleted(page, empty, studied_home, tmp_path):
    (bundle,) = api.export("tiny", "bundle", tmp_path, home=studied_home)
    empty.open(page, "run", show="cache")
    upload(page, "tiny.bundle", bundle.read_bytes())
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_text("Imported tiny.")).to_be_visible()
    settle(page)
    assert parameters(page)["study"] == "tiny"

    page.get_by_role("combobox", name="Study to delete").click()
    page.get_by_role("option", name="tiny").click()
    page.get_by_role("button", name="Delete the study").click()
    expect(page.get_by_text("Deleted tiny.")).to_be_visible()
    assert "tiny" not in api.results(home=empty.home)

    key = keep_upload(empty.home, "previewed.csv", b"question")
    empty.open(page, "run", show="cache")
    page.get_by_role("button", name="Delete what no study uses").click()
    expect(page.get_by_role("dialog")).to_contain_text("previewed.csv")
    page.get_by_role("button", name="Keep them").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert find_upload(empty.home, key)
    page.get_by_role("button", name="Delete what no study uses").click()
    page.get_by_role("button", name="Delete them").click()
    expect(page.get_by_text("Deleted 0 stages and")).to_be_visible()
    assert find_upload(empty.home, key) is None


def test_the_dashboard_listens_on_loopback_and_is_read_only_under_another_name(page, empty):
    sockets = psutil.Process(empty.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    # Chromium itself resolves every name under localhost to loopback.
    page.goto(f"{empty.url.replace('127.0.0.1', 'elsewhere.localhost')}/run?show=new")
    settle(page)
    expect(page.get_by_text("Read-only: this dashboard starts no jobs")).to_be_visible()
    expect(page.get_by_role("button", name="Start")).to_have_count(0)
