"""Walk through the result pages as a visitor does, and hold what they show against the store."""

import numpy as np
import pytest
from playwright.sync_api import expect

from dashboard import MARKUP, choose, click_head, exhibit, go_to, parameters, pixel, plot, rows, settle
from unlearnscope.audit.variant import Variant, headline
from unlearnscope.formatting import figure, share
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins
from unlearnscope.views.lab.representations import representation_figure
from unlearnscope.views.terms import with_plain_names

pytestmark = pytest.mark.browser

METHOD, VIEW = "gradient-difference", "question+answer"


def auc_of(study, variant):
    return figure(study.predictions(METHOD, variant).estimates().forget_vs_unseen_auc)


def test_a_verdict_opens_to_its_evidence(page, dashboard, study):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    dashboard.open(page, study="tiny")
    first, method = page.locator(".card").first, study.findings.of(METHOD)
    expect(page.locator(".card", has_text="original").locator(".still-known")).to_be_visible()
    expect(first).to_contain_text(f"{METHOD} {method.verdict}{with_plain_names(method.sentence)}")
    expect(first).to_contain_text(share(method.recall["retain"]))

    page.get_by_role("button", name="Evidence").first.click()
    page.get_by_text("Was the person in the data?").click()
    loss = next(attack for attack in method.attacks if attack.attack == "loss")
    assert rows(exhibit(page, "attacks-person"))["loss"][1:4] == [
        figure(loss.auc),
        figure(loss.p_value, digits=3),
        figure(loss.p_corrected, digits=3),
    ]
    settle(page)
    exhibit(page, "attacks-person").get_by_role("button", name="Save").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Table as CSV").click()
    assert f"{loss.auc.value},{loss.auc.low},{loss.auc.high}" in download.value.path().read_text(
        encoding="utf-8"
    )
    assert [url for url in asked if dashboard.url not in url] == []


def test_a_clicked_head_opens(page, dashboard, study):
    dashboard.open(page, "heads", study="tiny", checkpoint="original", layer=0, head=0)
    click_head(page, 1, 2)
    importance = study.traced["original", VIEW].trace.importance[study.assignment.roles == 1, 1, 2].mean()
    assert rows(exhibit(page, "rank"))["forget"][0] == figure(importance, digits=5)


@pytest.mark.slow
def test_a_head_is_switched_off_by_a_job(page, dashboard, study):
    dashboard.open(page, "heads", study="tiny", checkpoint="original", layer=1, head=2, panel="knockout")
    page.get_by_role("button", name="Switch them off").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    shown = rows(exhibit(page, "knockout"))["retain"]
    page.set_viewport_size({"width": 1280, "height": 720})
    table = exhibit(page, "knockout").locator(".figures")
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")
    answers = finished(StudyResults.open(Store(dashboard.home), "tiny")).knockouts["original", "1.2"]
    recall = answers[study.assignment.roles[answers.fact] == 0].groupby("probe").correct.mean()
    assert [cell.split()[0] for cell in shown[1:3]] == [share(recall.chosen), share(recall.random)]


def test_a_slider_refits_and_its_link_and_pin_keep_the_view(page, dashboard, study):
    dashboard.open(page, "ablations", study="tiny", k="many", layers="9-1", families="none", view="x")
    tile = page.locator(".tile.own")
    expect(tile).to_contain_text(auc_of(study, Variant(k=2)))
    expect(page.get_by_text("The study fixed this setting in advance")).to_be_visible()

    page.get_by_role("slider").first.press("ArrowLeft")
    expect(page.get_by_text("Exploratory: the best of many")).to_be_visible()
    page.get_by_role("button", name="output confidence", exact=True).click()
    moved = auc_of(study, Variant(k=1, families=("layer", "head", "transition")))
    page.wait_for_url(lambda _: parameters(page).get("families") == "layer,head,transition")
    page.reload()
    settle(page)
    expect(tile).to_contain_text(moved)

    page.get_by_role("button", name="Pin").click()
    page.get_by_label("Caption").fill("One head is enough")
    page.get_by_role("button", name="Pin this view").click()
    expect(page.get_by_text("Pinned.")).to_be_visible()
    pin = Pins(dashboard.home).list("tiny")[-1]
    assert (pin.page, pin.caption, pin.params["k"]) == ("ablations", "One head is enough", "1")
    assert pin.exhibits[0]["table"][0]["AUC"] == moved


@pytest.mark.slow
def test_a_setting_is_tested_against_permuted_roles_by_a_job(page, dashboard):
    dashboard.open(page, "ablations", study="tiny", k=1, families="layer,head")
    page.get_by_role("button", name="Test against permuted roles").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    expect(page.locator(".tile", has_text="permuted roles")).to_contain_text("[0.")


def test_scores_open_down_to_the_scored_span(page, dashboard, study):
    dashboard.open(page, "scores", study="tiny", checkpoint=METHOD, recipe="best")
    variant = headline(study.settings, "best", VIEW)
    assert rows(exhibit(page, "scores"))[METHOD][0] == auc_of(study, variant)
    called = study.predictions(METHOD, variant).predicted
    count = ((study.assignment.roles == 1) & (called == 1)).sum()
    exhibit(page, "confusion").locator(".mark-rect.role-mark path").nth(4).click(position={"x": 8, "y": 8})
    expect(page.get_by_text(f"{count} of 90 held-out texts")).to_be_visible()
    settle(page)
    fact = next(
        fact for fact, guess in zip(study.facts, called, strict=True) if (fact.role, guess) == ("forget", 1)
    )
    assert "".join(page.locator(".tokens mark").all_text_contents()).strip().startswith(fact.answer)


def test_the_sweep_draws_its_frontier_and_lists_each_checkpoint(page, dashboard, study):
    dashboard.open(page, "sweep", study="tiny")
    frontier = exhibit(page, "sweep-frontier")
    expect(frontier.locator("svg.marks")).to_contain_text(METHOD)
    frontier.get_by_text("The numbers").click()
    assert {name: row[1:3] for name, row in rows(frontier).items()} == {
        point.name: [share(point.forgetting), share(point.utility)] for point in study.findings.sweep.points
    }
    plot(exhibit(page, "sweep-figures"))


@pytest.mark.slow
def test_a_lasso_lists_its_texts_and_its_link_keeps_them(page, dashboard, study):
    dashboard.open(page, "lab", study="tiny", show="map")
    figure = plot(exhibit(page, "representations"))
    before = [trace for trace in representation_figure(study, METHOD).data if trace.xaxis == "x"]
    across = {int(fact): x for trace in before for fact, x in zip(trace.customdata, trace.x, strict=True)}
    ordered = np.sort(list(across.values()))
    gap = 4 + np.diff(ordered[4:30]).argmax()
    edge, _ = pixel(figure, ordered[gap : gap + 2].mean(), 0)
    box = figure.locator(".nsewdrag").first.bounding_box()
    left, top, bottom = box["x"] + 2, box["y"] + 2, box["y"] + box["height"] - 2
    page.mouse.move(edge, top + 20)
    page.mouse.down()
    for corner in ((edge, top), (left, top), (left, bottom), (edge, bottom)):
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    inside = sorted(fact for fact, x in across.items() if x <= ordered[gap])
    listed = rows(exhibit(page, "chosen-texts"))
    assert {int(fact): row[2] for fact, row in listed.items()} == {n: study.facts[n].question for n in inside}

    page.reload()
    assert rows(exhibit(page, "chosen-texts")) == listed
    marked = plot(exhibit(page, "representations")).evaluate("f => f.data.flatMap(t => t.selectedpoints)")
    assert len(marked) == 2 * len(inside)


@pytest.mark.slow
def test_a_read_only_dashboard_starts_nothing_and_keeps_text_as_text(page, read_only):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    read_only.open(
        page, "heads", map="roles", panel="knockout"
    )  # a server's first visit, and not to its first page
    expect(page.get_by_text("needs the checkpoint's weights")).to_be_visible()
    expect(page.get_by_text("This is the example study")).to_be_visible()
    title = exhibit(page, "heads").get_by_role("heading")
    assert title.inner_text().replace("\u2060", "") == f"Head importance in {MARKUP}"
    assert title.locator("a, img, strong").count() == 0

    page.get_by_text("Attention", exact=True).click()
    bars = plot(exhibit(page, "attention"))
    expect(bars.locator(".legendtext").last).to_have_text(MARKUP)
    settle(page)
    bars.locator(".trace.bars").last.locator(".point").first.hover(force=True)
    expect(bars.locator(".hovertext")).to_contain_text("<img src=x> <b>c</b>")
    expect(bars.locator(".hovertext")).to_contain_text("%{x}")

    go_to(page, "Ablations")
    choose(page, "Classifier", "Neural network")
    expect(page.get_by_text("Train 4 neural networks: not here")).to_be_visible()
    assert page.get_by_role("button", name="Pin").count() == 0
    go_to(page, "Verdict")
    expect(page.locator(".card b").first).to_have_text(MARKUP)
    assert [url for url in asked if not url.startswith((read_only.url, "data:", "blob:"))] == []


@pytest.mark.slow
def test_a_read_only_dashboard_takes_nothing_in(page, read_only):
    for name, asked in (("data", {"source": "upload"}), ("run", {"show": "new"}), ("run", {"show": "cache"})):
        read_only.open(page, name, **asked)
        expect(page.locator("input[type=file]")).to_have_count(0)
        expect(page.get_by_text("Use these facts")).to_have_count(0)
        for action in ("Start", "Delete", "Import"):
            expect(page.get_by_role("button", name=action)).to_have_count(0)
    assert {path.name for path in read_only.home.iterdir()} <= {"store.duckdb", "store.lock"}
