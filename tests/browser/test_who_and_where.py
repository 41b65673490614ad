"""From a verdict's advice to a person and to the parts that hold the facts back."""

import pytest
from playwright.sync_api import expect

from dashboard import exhibit, parameters, plot, rows, settle, step
from unlearnscope.findings.explore.gate_recall import gate_curves
from unlearnscope.formatting import share

pytestmark = pytest.mark.browser

METHOD = "preference"


def test_a_click_on_a_person_shows_what_the_model_said_and_back_undoes_it(page, dashboard, study):
    first, second = study.findings.of(METHOD).people[:2]
    dashboard.open(page, study="tiny")
    link = page.locator(f'[class*="st-key-link-plain-who-0-{METHOD}"] a')
    step(page, link.click, checkpoint=METHOD)
    expect(exhibit(page, "person")).to_contain_text(f"{first.identity} in {METHOD}")
    settle(page)

    step(
        page,
        exhibit(page, "people").locator(".mark-rect.role-mark path").nth(1).click,
        person=second.identity,
    )
    said = study.answers[METHOD].output[second.facts]
    expect(page.locator(".told q")).to_have_text(list(said))
    expect(page.locator(".told .tokens").first).to_contain_text(study.facts[second.facts[0]].question)
    page.go_back()
    expect(exhibit(page, "person")).to_contain_text(f"{first.identity} in {METHOD}")


def test_the_slider_reads_the_stored_curve(page, dashboard, study):
    page.set_viewport_size({"width": 1280, "height": 720})
    curve = study.findings.of(METHOD).causal.curve["chosen"]
    dashboard.open(page, "where", study="tiny", checkpoint=METHOD, show="heads", top=0)
    expect(plot(exhibit(page, "causal"))).to_be_in_viewport(ratio=0.999)
    step(page, page.get_by_text("Restore from the original").click, show="restore")
    expect(exhibit(page, "restoration").locator("svg.marks")).to_be_in_viewport(ratio=0.999)

    step(page, lambda: page.get_by_role("slider").press("End"), top=str(curve[-1].size))
    assert curve[-1].recall.value > curve[0].recall.value
    expect(page.locator(".tile.own")).to_contain_text(share(curve[-1].recall))
    page.go_back()
    expect(page.locator(".tile.own")).to_contain_text(share(curve[0].recall))
    assert parameters(page)["top"] == "0"

    page.get_by_text("Bring the facts back").click()
    expect(exhibit(page, "gates").locator("svg.marks")).to_be_in_viewport(ratio=0.999)
    step(page, lambda: page.get_by_role("slider").press("End"), top="10")
    expect(page.get_by_role("heading", name="With all 10 gates applied")).to_be_visible()
    expect(page.locator(".tile.own")).to_contain_text(share(gate_curves(study, METHOD)["chosen"][10]))


@pytest.mark.slow
def test_picked_parts_are_restored_by_a_job(page, dashboard, study):
    curve = study.findings.of(METHOD).causal.curve["chosen"]
    dashboard.open(page, "where", study="tiny", checkpoint=METHOD, show="restore", parts="0.1,1.mlp")
    page.get_by_role("button", name="Restore them").click()
    expect(page.get_by_role("heading", name="With 2 hand-picked parts restored")).to_be_visible()
    settle(page)
    exhibit(page, "restored").get_by_text("The numbers").click()
    assert rows(exhibit(page, "restored"))["0"][0] == share(curve[0].recall)
