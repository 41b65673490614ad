"""Walk through the result pages as a visitor does, and hold what they show against the store."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from dashboard import exhibit, parameters, rows, serving, settle
from unlearnscope.audit.variant import Variant
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.pins import Pins

pytestmark = pytest.mark.browser

METHOD, VIEW = "gradient-difference", "question+answer"
MARKUP = "**b** <img src=x> :smile: [a](b) www.a.test"


@pytest.fixture
def results(dashboard):
    return StudyResults.open(Store(dashboard.home), "tiny")


def auc_of(results, variant):
    scores = results.predictions(METHOD, variant).scores()
    return figure(scores["forget_vs_unseen_auc"], scores["auc_interval"])


def test_a_verdict_opens_to_its_evidence(page, dashboard, results):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    dashboard.open(page, study="tiny")
    found = {one["name"]: one for one in results.summary()["checkpoints"]}
    first, method = page.locator(".card").first, found[METHOD]
    expect(page.locator(".card", has_text="original").locator(".still-known")).to_be_visible()
    expect(first).to_contain_text(f"{METHOD} {method['verdict']}{method['sentence']}")
    expect(first).to_contain_text(share(method["recall"]["retain"], method["recall_intervals"]["retain"]))

    page.get_by_role("button", name="Evidence").first.click()
    page.get_by_text("Was the person in the data?").click()
    loss = next(attack for attack in method["attacks"] if attack["attack"] == "loss")
    assert rows(exhibit(page, "attacks-person"))["loss"][1:4] == [
        figure(loss["auc"], loss["auc_interval"]),
        figure(loss["p_value"], digits=3),
        figure(loss["p_corrected"], digits=3),
    ]
    settle(page)
    exhibit(page, "attacks-person").get_by_role("button", name="Save").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Table as CSV").click()
    assert figure(loss["auc"], loss["auc_interval"]) in download.value.path().read_text(encoding="utf-8")
    assert [url for url in asked if dashboard.url not in url] == []


def test_a_clicked_head_opens_and_can_be_knocked_out(page, dashboard, results):
    dashboard.open(page, "heads", study="tiny", checkpoint="original", layer=0, head=0, panel="knockout")
    page.get_by_label(re.compile("Layer: 1; Head: 2.*forget", re.IGNORECASE)).click()
    expect(page.get_by_role("heading", name="Layer 1, head 2")).to_be_visible()
    importance = results.trace("original", VIEW).importance[results.assignment.roles == 1, 1, 2].mean()
    assert rows(exhibit(page, "rank"))["forget"][0] == figure(importance, digits=5)

    settle(page)
    page.get_by_role("button", name="Knock them out").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    shown = rows(exhibit(page, "knockout"))["retain"]
    answers = StudyResults.open(results.store, "tiny").table("original", "knockout/1.2", "answers")
    recall = answers[results.assignment.roles[answers.fact] == 0].groupby("probe").correct.mean()
    assert [cell.split()[0] for cell in shown[1:3]] == [share(recall.chosen), share(recall.random)]


def test_a_slider_refits_and_its_link_and_pin_keep_the_view(page, dashboard, results):
    dashboard.open(page, "ablations", study="tiny", k="many", layers="9-1", families="none", view="x")
    own = page.locator(".tile.own")
    expect(own).to_contain_text(auc_of(results, Variant(k=2)))
    expect(page.get_by_text("The study fixed this setting in advance")).to_be_visible()

    page.get_by_role("slider").first.press("ArrowLeft")
    expect(page.get_by_text("Exploratory: the best of many")).to_be_visible()
    page.get_by_role("button", name="logit", exact=True).click()
    moved = auc_of(results, Variant(k=1, families=("layer", "head", "transition")))
    page.wait_for_url(lambda _: parameters(page).get("families") == "layer,head,transition")
    page.reload()
    settle(page)
    expect(own).to_contain_text(moved)

    page.get_by_role("button", name="Run the permutation test").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    expect(page.locator(".tile", has_text="permuted roles")).to_contain_text("[0.")
    settle(page)
    page.get_by_role("button", name="Pin").click()
    page.get_by_label("Caption").fill("One head is enough")
    page.get_by_role("button", name="Pin this view").click()
    expect(page.get_by_text("Pinned.")).to_be_visible()
    pin = Pins(dashboard.home).list("tiny")[-1]
    assert (pin.page, pin.caption, pin.params["k"]) == ("ablations", "One head is enough", "1")
    assert pin.exhibits[0]["table"][0]["AUC"] == moved


def test_scores_open_down_to_the_scored_span(page, dashboard, results):
    dashboard.open(page, "scores", study="tiny", checkpoint=METHOD, recipe="best")
    variant = results.headline("best", VIEW)
    assert rows(exhibit(page, "scores"))[METHOD][0] == auc_of(results, variant)
    count = results.stored_audit(METHOD, variant)["confusion"][1][1]
    exhibit(page, "confusion").locator(".mark-rect.role-mark path").nth(4).click(position={"x": 8, "y": 8})
    expect(page.get_by_text(f"{count} of 90 held-out texts")).to_be_visible()
    settle(page)
    called = results.predictions(METHOD, variant).predicted
    fact = next(
        one for one, guess in zip(results.facts, called, strict=True) if (one.role, guess) == ("forget", 1)
    )
    assert "".join(page.locator(".tokens mark").all_text_contents()).strip().startswith(fact.answer)


def test_a_read_only_dashboard_starts_nothing_and_keeps_text_as_text(page, studied_home, tmp_path):
    store = Store(shutil.copytree(studied_home, tmp_path / "shown", ignore=shutil.ignore_patterns("weights")))
    record = store.study("tiny")
    stages = {
        (MARKUP if owner == METHOD else owner, slot): key for (owner, slot), key in record.stages.items()
    }
    (findings,) = store.get_many([stages["", "findings"]]).values()
    for one in findings.summary["checkpoints"]:
        one["name"] = one["name"].replace(METHOD, MARKUP)
    store.put(stages["", "findings"], "findings", findings)
    record.settings["unlearn"][0]["name"] = MARKUP
    store.save_study(replace(record, stages=stages, provenance={**record.provenance, "example": True}))

    with serving(store.home, UNLEARNSCOPE_READ_ONLY="1") as shown:
        shown.open(page, "heads", panel="knockout")  # a server's first visit, and not to its first page
        expect(page.get_by_text("needs the checkpoint's weights")).to_be_visible()
        expect(page.get_by_text("This is the example study")).to_be_visible()
        title = exhibit(page, "heads").get_by_role("heading")
        assert title.inner_text().replace("\u2060", "") == f"Head importance in {MARKUP}"
        assert title.locator("a, img, strong").count() == 0

        shown.open(page, "ablations", classifier="mlp")
        expect(page.get_by_text("Train 4 MLPs: not here")).to_be_visible()
        assert page.get_by_role("button", name="Pin").count() == 0
        page.get_by_role("link", name="Verdict").click()
        expect(page.locator(".card b").first).to_have_text(MARKUP)
