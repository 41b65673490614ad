"""A job outlives its dashboard, and pages stay usable while it writes."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from dashboard import choose, fill, serving, settle, study_text
from unlearnscope import api
from unlearnscope.views.terms import with_plain_names

pytestmark = [pytest.mark.browser, pytest.mark.slow]

TABS = int(os.environ.get("UNLEARNSCOPE_TABS", "0"))
ACTIVE = ("starting", "running")
PAGES = ("", "scores", "heads", "lab")


def start_teaching(page, dashboard, base):
    dashboard.open(page, "data", identities=15, facts=1)
    page.get_by_role("link", name="Use these facts in a run").click()
    fill(page, "Base model", base)
    expect(study_text(page)).to_contain_text(f'base = "{base}"')
    page.get_by_role("button", name="Remove npo").click()
    expect(study_text(page)).not_to_contain_text("npo")
    page.get_by_text("Teaching", exact=True).click()
    choose(page, "What is trained", "All weights")
    page.get_by_text("Audit and machine").click()
    page.get_by_text("Train the MLP too").click()
    for label, key, value in [
        ("Teaching epochs", "epochs", 60),
        ("Teaching rate", "learning_rate", 0.01),
        ("Wordings", "wordings", 1),
        ("Permutations", "permutations", 39),
    ]:
        fill(page, label, value)
        expect(study_text(page)).to_contain_text(f"{key} = {value}\n")
    settle(page)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("progressbar")).to_be_visible()


@pytest.mark.skipif(not TABS, reason="takes minutes; UNLEARNSCOPE_TABS=10 runs it with ten tabs")
def test_a_teaching_run_goes_on_through_a_restart_beside_open_tabs(page, studied_home, tiny_base, tmp_path):
    shutil.copy(studied_home / "store.duckdb", tmp_path)
    with serving(tmp_path) as first:
        start_teaching(page, first, tiny_base)
    assert api.jobs(home=tmp_path)[0]["state"] in ACTIVE

    with serving(tmp_path) as second:
        second.open(page, "run", show="jobs")
        tabs = [page.context.new_page() for _ in range(TABS)]
        for number, tab in enumerate(tabs):
            tab.goto(f"{second.url}/{PAGES[number % len(PAGES)]}?study=tiny", wait_until="commit")
        assert api.jobs(home=tmp_path)[0]["state"] in ACTIVE
        for tab in tabs:
            settle(tab)
            expect(tab.locator(".card, [class*=st-key-exhibit-]").first).to_be_visible()
            expect(tab.get_by_test_id("stAlertContentError")).to_have_count(0)
            tab.close()
        expect(page.get_by_role("progressbar")).to_have_count(0, timeout=600_000)
        assert [(job["state"], job["error"]) for job in api.jobs(home=tmp_path)] == [("done", None)]
        page.get_by_role("link", name="See the results").click()
        findings = {each["name"]: each for each in api.results("my-study", home=tmp_path)["checkpoints"]}
        assert list(findings) == ["base", "original", "retrained", "gradient-difference"]
        expect(page.locator(".card").first).to_contain_text(
            with_plain_names(findings["gradient-difference"]["sentence"])
        )
