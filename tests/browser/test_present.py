"""Slides fit and fill a projector, whatever is on them."""

import shutil
from base64 import b64decode
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from dashboard import exhibit as exhibit_on
from dashboard import parameters, serving, settle
from unlearnscope import api
from unlearnscope.audit.variant import headline
from unlearnscope.export.deck import study_deck
from unlearnscope.findings.explore.head_importance import HeadMap
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.views import attacker
from unlearnscope.views.exhibit import as_record
from unlearnscope.views.heads.head_maps import head_map
from unlearnscope.views.lab import probe_tables
from unlearnscope.views.scores import against_controls
from unlearnscope.views.slides import ready
from unlearnscope.views.slides.pinned import pinned_slide
from unlearnscope.views.slides.slide_files import slide_svg
from unlearnscope.views.verdict import attack_tables, summaries
from unlearnscope.views.verdict.staircase import staircase

pytestmark = pytest.mark.browser

CAPTION = "<img src=x onerror=alert(1)> **Забыто** 模型真的忘记了吗 " + "WIDE words " * 22
MEASURE = """() => {
  const box = node => node.getBoundingClientRect().toJSON();
  const texts = [...document.querySelectorAll('text')].filter(
    node => node.textContent.trim() && !node.closest('#origin') && node.getAttribute('opacity') !== '0');
  const size = node => {
    const turn = node.getScreenCTM();
    return parseFloat(getComputedStyle(node).fontSize) * Math.hypot(turn.a, turn.b);
  };
  return {
    picture: box(document.querySelector('#picture')),
    texts: texts.map(node => ({...box(node), size: size(node), text: node.textContent})),
  };
}"""


@pytest.fixture
def talk(dashboard):
    """The tiny study under a name of its own, so that no other test's pins are on it."""
    store = Store(dashboard.home)
    store.save_study(replace(store.study("tiny"), name="talk"))
    yield StudyResults.open(store, "talk")
    Pins(dashboard.home).remove_study("talk")
    store.delete_study("talk")


def check_fit(page, svg):
    """At 1280 x 720. A larger screen only scales the picture."""
    page.set_content(f'<body style="margin: 0">{svg}')
    drawn = page.evaluate(MEASURE)
    assert drawn["picture"]["width"] > 1100 and drawn["picture"]["height"] > 330
    for place, text in enumerate(drawn["texts"]):
        assert text["left"] >= 0 and text["right"] <= 1280 and text["top"] >= 0 and text["bottom"] <= 720, (
            text
        )
        assert text["size"] >= 16, text
        for other in drawn["texts"][:place]:
            across = min(text["right"], other["right"]) - max(text["left"], other["left"])
            down = min(text["bottom"], other["bottom"]) - max(text["top"], other["top"])
            assert across < 2 or down < text["size"] / 3, (text, other)
    return " ".join(text["text"] for text in drawn["texts"])


@pytest.mark.slow
def test_the_ready_deck_fills_both_screens_and_downloads(page, dashboard, talk):
    headlines = [entry.slide.headline for entry in study_deck(talk)]
    dashboard.open(page, "present", study="talk")
    with page.expect_download() as download:
        page.get_by_role("button", name="Slides as PDF").click()
    assert [mark.title for mark in PdfReader(download.value.path()).outline] == headlines

    page.get_by_role("button", name="Slides only").click()
    expect(page.get_by_test_id("stSidebar")).to_be_hidden()
    settle(page)
    image = page.locator(".st-key-slide img")
    expect(image).to_be_visible()
    for width, height in ((1280, 720), (1920, 1080)):
        page.set_viewport_size({"width": width, "height": height})
        assert image.bounding_box() == {"x": 0, "y": 0, "width": width, "height": height}
    sheet = page.context.new_page()
    for title in headlines:
        expect(page.locator(".headline")).to_have_text(title)
        settle(page)
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") == 1280
        check_fit(sheet, b64decode(image.get_attribute("src").partition(",")[2]).decode())
        page.keyboard.press("ArrowRight")


@pytest.mark.slow
def test_removing_the_last_slide_twice_takes_the_last_two_and_undo_brings_them_back(page, dashboard, talk):
    pins, record = Pins(dashboard.home), as_record(summaries.recall(talk.findings))
    for headlines in ("a", "bc", "d"):
        pins.add("talk", "verdict", {}, "", [record | {"headline": title} for title in headlines])
    before = pins.list("talk")
    dashboard.open(page, "present", study="talk", slide=4)
    page.get_by_role("button", name="Arrange").click()
    for title in "cb":
        page.get_by_role("button", name="Remove this slide").click()
        expect(page.locator(".headline")).to_have_text(title)
        settle(page)
    assert [kept["headline"] for pin in pins.list("talk") for kept in pin.exhibits] == ["a", "b"]
    page.keyboard.press("Escape")
    for title in "cd":
        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".headline")).to_have_text(title)
        settle(page)
    assert pins.list("talk") == before


def test_a_clicker_steps_through_the_slides_and_no_quick_press_is_lost(page, dashboard, talk):
    record = as_record(summaries.checks(talk.findings, "preference"))
    Pins(dashboard.home).add("talk", "verdict", {}, "", [record | {"headline": title} for title in "abcdefg"])

    def press(keys, title):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator(".headline")).to_have_text(title)
        expect(page.get_by_text(f"Slide {'abcdefg'.index(title) + 1} of 7")).to_be_attached()
        settle(page)

    dashboard.open(page, "present", study="talk")
    press([], "a")
    press(["PageUp", "PageDown", "Space", "ArrowRight", "PageDown"], "e")
    page.get_by_role("button", name="Slides only").click()
    expect(page.get_by_test_id("stSidebar")).to_be_hidden()
    press([], "e")
    press(["Space"] * 4 + ["PageUp"], "f")
    press(["ArrowLeft", "PageUp", "Escape"], "d")
    expect(page.get_by_test_id("stSidebar")).to_be_visible()
    assert parameters(page) == {"study": "talk", "slide": "4"}
    page.get_by_role("button", name="Previous").dblclick()
    press([], "b")
    page.get_by_role("button", name="Arrange").click()
    page.get_by_label("Caption").press_sequentially("x y")
    expect(page.get_by_label("Caption")).to_have_value("x y")
    assert parameters(page)["slide"] == "2"


def slide_pictures(page, served):
    served.open(page, "present", study="private")
    pictures, count = [], sum(len(pin.exhibits) for pin in Pins(served.home).list("private"))
    for number in range(1, count + 1):
        expect(page.get_by_text(f"Slide {number} of {count}")).to_be_visible()
        settle(page)
        pictures.append(b64decode(page.locator(".st-key-slide img").get_attribute("src").partition(",")[2]))
        page.keyboard.press("PageDown")
    return pictures


@pytest.mark.slow
def test_pinned_slides_are_the_same_pictures_after_a_masked_bundle(page, private_home, tmp_path):
    (home := tmp_path / "mine").mkdir()
    shutil.copy(private_home / "store.duckdb", home)
    with serving(home) as mine:
        for name, panel in (("lab", "wordings"), ("where", "layers")):
            mine.open(page, name, study="private", show=panel)
            page.get_by_role("button", name="Pin").click()
            page.get_by_role("button", name="Pin this view").click()
            expect(page.get_by_text("Pinned.")).to_be_visible()
        before = slide_pictures(page, mine)
        with page.expect_download() as download:
            page.get_by_role("button", name="Bundle").click()
        api.import_(download.value.path(), home=tmp_path / "theirs")
    with serving(tmp_path / "theirs") as theirs:
        assert slide_pictures(page, theirs) == before
    assert b"forget facts given" in before[0] and b"mark-rect" in before[0]  # its bars
    assert any(b"no proof of removal" in picture for picture in before[1:])


@pytest.mark.slow
def test_a_charts_tool_bar_leaves_save_free(page, dashboard):
    dashboard.open(page, "lab", study="tiny")
    shown = exhibit_on(page, "forgetting-against-retention")
    shown.get_by_test_id("stVegaLiteChart").hover()
    tools = shown.get_by_test_id("stElementToolbarButtonContainer")
    expect(shown.get_by_test_id("stElementToolbar")).to_have_css("opacity", "1")
    save = shown.get_by_role("button", name="Save").bounding_box()
    assert tools.bounding_box()["y"] >= save["y"] + save["height"]


def test_pinned_views_fit_under_a_long_caption_with_markup(page, talk):
    variant = headline(talk.study, "malto", talk.views[-1])
    for exhibit in (
        summaries.verdicts(talk.findings),
        summaries.checks(talk.findings, "preference"),
        summaries.tofu(talk.findings, "preference"),
        probe_tables.relative_scores(finished(talk)),
        probe_tables.cell_answers(finished(talk), "preference", "attribute", "forget"),
        attack_tables.attacks(talk.findings, "preference", "person"),
        attack_tables.attacks(talk.findings, "preference", "value"),
        staircase(talk.findings, "preference"),
        attacker.every_attack(talk.findings, "preference"),
        head_map(finished(talk), HeadMap("preference", variant.view, variant.k)),
        against_controls.all_scores(finished(talk), "preference", variant),
    ):
        shown = check_fit(page, slide_svg(pinned_slide(as_record(exhibit), CAPTION)))
        assert CAPTION[:48] in shown and page.locator("img").count() == 0
    unheaded = as_record(exhibit) | {"headline": "", "bars": None}
    assert str(exhibit.table.AUC[0]) in check_fit(page, slide_svg(pinned_slide(unheaded, "")))


def test_the_attacks_on_a_single_checkpoint_fit(page, talk):
    talk.findings = talk.findings.model_copy(update={"checkpoints": [talk.findings.of("preference")]})
    assert "Shown: the 12 strongest." in check_fit(page, slide_svg(ready.attacks(finished(talk))))


def test_twenty_checkpoints_with_long_names_fit(page, talk, monkeypatch):
    summary = talk.summary()
    names = [f"{'組織/Очень-Long-Name-' * 4}step-{number:02}" for number in range(20)]
    summary["checkpoints"] = [{**summary["checkpoints"][-1], "name": name} for name in names]
    monkeypatch.setattr(StudyResults, "summary", lambda _: summary)
    for make in (ready.verdict, ready.methods):
        shown = check_fit(page, slide_svg(make(finished(talk))))
        assert all(name[-7:] in shown for name in names)
