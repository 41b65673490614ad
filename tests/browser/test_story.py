"""From the first page to the exported report, and through Compare."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from dashboard import click_head, exhibit, go_to, parameters, rows, settle
from unlearnscope import api
from unlearnscope.formatting import share
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.views.terms import with_plain_names

pytestmark = pytest.mark.browser

CAPTION = "One head <b>is</b> **enough**"


def pin(page, caption):
    page.get_by_role("button", name="Pin").click()
    page.get_by_label("Caption").fill(caption)
    page.get_by_role("button", name="Pin this view").click()
    expect(page.get_by_text("Pinned.").last).to_be_visible()
    page.keyboard.press("Escape")
    settle(page)


def downloaded(page, label, path):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return shutil.copy(download.value.path(), path)


@pytest.mark.slow
def test_the_whole_story(page, dashboard, tmp_path):
    pins = Pins(dashboard.home)
    pins.remove_study("tiny")
    dashboard.open(page, study="tiny")
    go_to(page, "Heads")
    click_head(page, 1, 2)
    pin(page, "This head")

    go_to(page, "Ablations")
    page.get_by_role("slider").first.press("ArrowLeft")
    page.wait_for_url(lambda _: parameters(page).get("k") == "1")
    settle(page)
    shown = page.locator(".tile.own").inner_text()
    page.reload()
    settle(page)
    expect(page.locator(".tile.own")).to_have_text(shown, use_inner_text=True)
    pin(page, CAPTION)

    go_to(page, "Present")
    headline = page.locator(".headline")
    expect(headline).to_have_text("This head")
    expect(page.locator(".st-key-slide img")).to_be_visible()
    page.get_by_role("button", name="Arrange").click()
    page.get_by_role("button", name="Move later").click()
    expect(page.get_by_role("button", name="Move later")).to_be_disabled()
    assert [pinned.caption for pinned in pins.list("tiny")] == [CAPTION, "This head"]
    page.keyboard.press("Escape")
    settle(page)
    page.keyboard.press("ArrowLeft")
    expect(headline).to_have_text(CAPTION)
    settle(page)

    report = downloaded(page, "HTML report", tmp_path / "report.html")
    assert api.import_(downloaded(page, "Bundle", tmp_path / "tiny.bundle"))["study"] == "tiny"
    page.get_by_role("button", name="Open the live view").click()
    expect(page.locator(".tile.own")).to_have_text(shown, use_inner_text=True)

    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator("blockquote")).to_have_text([CAPTION, "This head"])
    for finding in api.results("tiny")["checkpoints"]:
        expect(page.locator(".verdict", has_text=with_plain_names(finding["sentence"])).first).to_be_visible()
    assert pins.list("tiny")[0].exhibits[0]["table"][0]["AUC"] in page.content()


def test_compare_pairs_studies_of_the_same_facts_and_opens_an_identity(page, dashboard, study):
    store = Store(dashboard.home)
    store.save_study(replace(study.results.record, name="twin"))
    try:
        dashboard.open(page, "compare", study="tiny", **{"with": "twin"})
        shown = rows(exhibit(page, "compare"))
        for finding in study.findings.checkpoints:
            assert shown[f"{finding.name} · twin"][:3:2] == [finding.verdict, share(finding.recall["forget"])]
        page.get_by_text("Differences", exact=True).click()
        # The last table lingers a moment under the new caption.
        row = exhibit(page, "differences").locator("tbody tr", has_text="original · twin").first
        expect(row).to_contain_text("paired: the same facts")
        assert rows(exhibit(page, "differences"))["original · twin"][1:3] == [
            "higher",
            "paired: the same facts",
        ]
    finally:
        store.delete_study("twin")

    dashboard.open(page, "compare", study="tiny", show="identity", identity=study.facts[0].identity)
    said = study.answers["original"].output[0]
    expect(exhibit(page, "identity").locator("tr", has_text="original").first).to_contain_text(said)
