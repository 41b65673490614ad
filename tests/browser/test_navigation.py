"""One action is one step for Back, an address is its view, and the main pictures fit a laptop's screen."""

import pytest
from playwright.sync_api import expect

from dashboard import choose, click_head, entries, exhibit, fill, go_to, parameters, pixel, plot, settle, step

pytestmark = pytest.mark.browser

PICTURE = ".js-plotly-plot, [data-testid=stVegaLiteChart] :is(svg.marks, canvas)"


def click(page, text):
    return page.get_by_text(text, exact=True).first.click


def marked_heads(page):
    return plot(exhibit(page, "heads")).evaluate("f => f.data.flatMap(t => t.selectedpoints ?? [])")


@pytest.mark.slow
def test_back_returns_to_the_head_that_was_clicked_before(page, empty):
    empty.open(page, "heads", study="example")
    figure = plot(exhibit(page, "heads"))
    page.mouse.move(*pixel(figure, 12, 0))
    page.mouse.down()
    page.mouse.move(*pixel(figure, 26, 7), steps=3)
    page.mouse.up()
    step(page, lambda: click_head(page, 17, 3), layer="17", head="3")
    step(page, lambda: click_head(page, 22, 2), layer="22", head="2")
    assert figure.evaluate("f => f.layout.xaxis.range") == pytest.approx([12, 26], abs=0.2)

    page.go_back()
    expect(page.get_by_role("heading", name="Layer 17, head 3", exact=True)).to_be_visible()
    settle(page)
    assert set(marked_heads(page)) == {17 * 9 + 3}
    page.go_forward()
    expect(page.get_by_role("heading", name="Layer 22, head 2", exact=True)).to_be_visible()


@pytest.mark.slow
def test_each_kind_of_action_is_one_step_back(page, dashboard):
    dashboard.open(page, "data")  # the menu returns to where an earlier test left this page
    count = entries(page)
    dashboard.open(page)
    assert (entries(page), parameters(page)) == (count + 1, {})
    evidence = page.get_by_role("button", name="Evidence")
    step(page, evidence.first.click, study="tiny", evidence="gradient-difference")
    step(page, click(page, "Checks"), panel="checks")
    step(page, evidence.nth(1).click, evidence="preference")
    assert "panel" not in parameters(page)

    step(page, lambda: go_to(page, "Scores"), study="tiny")
    step(page, lambda: choose(page, "Checkpoint", "original"), checkpoint="original")
    expect(exhibit(page, "confusion-original")).to_be_visible()
    cell = exhibit(page, "confusion").locator(".mark-rect.role-mark path").nth(5)
    step(page, lambda: cell.click(position={"x": 8, "y": 8}), role="forget", called="unseen")

    step(page, lambda: go_to(page, "Ablations"), checkpoint="original")
    expect(page.get_by_test_id("stSliderThumbValue").first).to_have_text("2")
    step(page, lambda: page.get_by_role("slider").first.press("ArrowLeft"), k="1")
    step(page, click(page, "state change"), families="layer,head,logit")

    step(page, lambda: go_to(page, "Lab"))
    expect(exhibit(page, "forgetting").locator(".mark-line path")).to_have_count(2)
    step(page, click(page, "Score for each probe"), show="scores")
    cell = page.locator('.mark-rect [aria-label*="label: preference; column: cloze: retain"]')
    step(page, lambda: cell.click(position={"x": 6, "y": 6}), checkpoint="preference", probe="cloze")
    answers = "preference answers to the cloze probe, on retain"
    expect(page.get_by_role("heading", name=answers)).to_be_visible()
    link = page.url

    step(page, lambda: go_to(page, "Data"))
    step(page, lambda: fill(page, "Identities", 21), identities="21")
    step(page, page.get_by_role("link", name="Use these facts in a run").click, kind="study")
    expect(page.get_by_text("21 invented identities")).to_be_visible()
    for identities in ("21", "60"):
        settle(page)
        page.go_back()
        expect(page.get_by_label("Identities", exact=True)).to_have_value(identities)
    page.go_back()
    expect(page.get_by_role("heading", name=answers)).to_be_visible()
    assert page.url == link
    with page.context.new_page() as tab:
        tab.goto(link)
        expect(tab.get_by_role("heading", name=answers)).to_be_visible()


def test_the_staircase_is_whole_on_a_laptop_and_back_returns_to_the_last_checkpoint(page, dashboard):
    page.set_viewport_size({"width": 1280, "height": 720})
    dashboard.open(page, study="tiny", attacked="gradient-difference")
    expect(exhibit(page, "staircase-gradient-difference").locator(PICTURE)).to_be_in_viewport(ratio=0.999)
    expect(page.locator(".attacker")).to_contain_text("Stochastic extraction rate")
    step(page, page.get_by_text("preference: ").click, attacked="preference")
    expect(exhibit(page, "staircase-preference")).to_be_visible()
    page.go_back()
    expect(exhibit(page, "staircase-gradient-difference")).to_be_visible()


@pytest.mark.slow
def test_each_page_s_main_picture_is_whole_at_1280_by_720(page, empty):
    page.set_viewport_size({"width": 1280, "height": 720})
    empty.open(page, study="example")
    pictures = {"Verdict": "staircase", "People": "people", "Where": "gates", "Sweep": "sweep-frontier"}
    pictures |= {"Heads": "heads", "Ablations": "controls", "Scores": "f1"}
    for name, first in (pictures | {"Compare": "compare", "Lab": "forgetting"}).items():
        go_to(page, name)
        picture = exhibit(page, first).locator(PICTURE).first
        expect(picture).to_be_in_viewport(ratio=0.999)
        assert picture.bounding_box()["height"] > 150, name
