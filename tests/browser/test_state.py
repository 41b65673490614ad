"""What a page shows is what it holds: after Back, a reload, another page or a late request."""

import os
import tomllib
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from dashboard import choose, clear_forms, exhibit, fill, go_to, parameters, settle, step, study_text, upload
from unlearnscope.audit.variant import Variant
from unlearnscope.runner.jobs import AuditRequest, JobBoard
from unlearnscope.store import Store
from unlearnscope.study import study_file

pytestmark = pytest.mark.browser

TRIES = int(os.environ.get("UNLEARNSCOPE_TRIES", "2"))


def people(*roles):
    rows = [f"P{n},Who is P{n}?,Q{n},{role}" for n, role in enumerate(roles * 5)]
    return "\n".join(["identity,question,answer,role", *rows]).encode()


def planned(page):
    settle(page)
    return study_file.check_study(tomllib.loads(study_text(page).inner_text()))


@pytest.mark.slow
def test_a_half_filled_form_outlasts_another_page_and_a_reload(page, dashboard):
    clear_forms(page, dashboard)
    page.get_by_text("Audit my checkpoint").click()
    fill(page, "Checkpoints to audit", "owner/model")
    page.get_by_label("Name", exact=True).fill("half")  # and left without Enter
    go_to(page, "Present")
    page.reload()
    go_to(page, "Run")
    for _ in range(2):
        expect(page.get_by_label("Checkpoints to audit", exact=True)).to_have_value("owner/model")
        expect(page.get_by_label("Name", exact=True)).to_have_value("half")
        assert parameters(page) == {"study": "tiny", "kind": "audit"}
        page.reload()
    page.get_by_role("button", name="Clear the forms").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("my-audit")


@pytest.mark.slow
def test_run_it_again_opens_the_studys_own_settings(page, dashboard, study):
    dashboard.open(page, "verdict", study="tiny")
    expect(page.get_by_text("Page not found")).to_have_count(0)
    page.get_by_role("button", name="Run it again").last.click()
    expect(study_text(page)).to_contain_text('name = "tiny"')
    assert planned(page) == study.settings
    choose(page, "Effort", "full")
    expect(study_text(page)).to_contain_text('effort = "full"')
    page.reload()
    expect(study_text(page)).to_contain_text('effort = "full"')
    assert planned(page).unlearn == study.settings.unlearn
    page.go_back()
    expect(page.locator("h1")).to_have_text("Verdict")


@pytest.mark.slow
def test_a_form_is_changed_while_its_preview_works(page, dashboard):
    clear_forms(page, dashboard)
    for attempt in range(TRIES):
        page.get_by_text("A preset").click()
        expect(page.get_by_role("combobox", name="Preset")).to_be_visible()
        fill(page, "Seed", attempt + 1)  # so that there is a new preview to work out
        expect(study_text(page)).to_contain_text(f"seed = {attempt + 1}\n")
        expect(page.get_by_text("Working out the prompt")).to_be_visible()
        page.wait_for_timeout(attempt * 370 % 1000)  # at another moment of its timer's second
        page.get_by_text("Audit my checkpoint").click()
        expect(page.get_by_label("Checkpoints to audit", exact=True)).to_be_visible()
        fill(page, "Name", f"try-{attempt}")
        page.wait_for_timeout(1100)  # for one more tick, if the timer were still running
        settle(page)
        expect(page.get_by_role("button", name="Start")).to_have_count(0)
        assert page.get_by_label("Name", exact=True).input_value() == f"try-{attempt}"
        assert parameters(page)["kind"] == "audit"


@pytest.mark.slow
def test_the_strangers_switch_shows_what_the_run_will_do_whatever_the_file(page, dashboard):
    clear_forms(page, dashboard)
    dashboard.open(page, "data", source="upload")
    switch = page.get_by_role("switch", name="Invent strangers")
    upload(page, "first.csv", people("retain", "forget"))
    page.get_by_text("Invent strangers").click()
    expect(page.get_by_text("There are no unseen facts")).to_have_count(0)
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Upload a file to see how it is read")).to_be_visible()
    upload(page, "second.csv", people("forget", "retain"))
    expect(switch).to_be_checked()
    page.get_by_role("link", name="Use these facts in a run").click()
    expect(study_text(page)).to_contain_text("second.csv")
    expect(switch).to_be_checked()
    assert planned(page).facts.invent_unseen

    go_to(page, "Data")
    upload(page, "third.csv", people("retain", "forget", "unseen"))
    expect(switch).to_have_count(0)
    go_to(page, "Run")
    assert not planned(page).facts.invent_unseen


@pytest.mark.slow
def test_a_cells_texts_come_into_sight_and_back_returns_to_the_last_text(page, dashboard):
    page.set_viewport_size({"width": 1280, "height": 720})
    dashboard.open(page, "scores", study="tiny")
    cell = exhibit(page, "confusion").locator(".mark-rect.role-mark path").first
    step(page, lambda: cell.click(position={"x": 8, "y": 8}), role="retain", called="retain")
    table = page.get_by_test_id("stDataFrame")
    expect(table).to_be_in_viewport(ratio=0.8)
    marked = table.locator('td[aria-selected="true"]')
    for row in (1, 3):
        step(page, lambda row=row: table.click(position={"x": 200, "y": 53 + 35 * row}))
    page.go_back()
    expect(marked).to_have_attribute("id", "glide-cell-2-1")
    expect(page.locator(".tokens")).to_contain_text(marked.text_content().split()[-2])


@pytest.mark.slow
def test_another_study_has_no_filter(page, dashboard, study):
    store = Store(dashboard.home)
    store.save_study(replace(study.results.record, name="twin"))
    try:
        dashboard.open(page, "compare", study="tiny", identities=study.facts[0].identity, show="differences")
        expect(page.get_by_role("button", name="Filter (1)")).to_be_visible()
        step(page, lambda: choose(page, "Study", "twin"), study="twin")
        assert parameters(page) == {"study": "twin", "show": "differences"}
        expect(page.get_by_role("button", name="Filter (1)")).to_have_count(0)
    finally:
        store.delete_study("twin")
    dashboard.open(page, "compare", study="tiny", identities="Nobody of this study")
    expect(page.get_by_role("button", name="Filter (1)")).to_have_count(0)


@pytest.mark.slow
def test_a_job_stays_in_sight_when_some_of_its_networks_are_done(page, dashboard):
    board = JobBoard(Store(dashboard.home))
    network = Variant("malto", "question", "mlp", "random", 2)
    names = ("gradient-difference", "original", "retrained", "base", "preference")  # one more than is shown
    job = board.create(AuditRequest(study="tiny", variants=tuple((name, network) for name in names)))
    try:
        with board.lock(job.id):
            board.update(job, state="running")
            dashboard.open(page, "ablations", study="tiny", view="question", classifier="mlp", split="random")
            choose(page, "Score", "All three roles (macro F1)")
            expect(page.get_by_role("button", name="Cancel")).to_be_visible()
            expect(page.get_by_role("button", name="Train")).to_have_count(0)
    finally:
        board.forget([job])
