"""What an attacker gets is said the same way everywhere, and guessing never reads as a leak."""

from dataclasses import replace

import pytest

from unlearnscope import api
from unlearnscope.export import report
from unlearnscope.findings.results import Example, Extraction, Got, StochasticExtraction
from unlearnscope.findings.seeds import seed_means
from unlearnscope.findings.verdict.extraction import strongest
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.store import Store
from unlearnscope.views import sweep
from unlearnscope.views.compare.contrasts import Selection, readings
from unlearnscope.views.slides import ready
from unlearnscope.views.slides.layout import slide_svg
from unlearnscope.views.verdict import attacker
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.where import depth

METHOD, FITTED = "preference", "weights and some facts"
SAID = Example(fact=0, prompt="<i>Where?", output="<script>Oslo", expected="<u>Oslo", gives_it=True)


def attack(name, forget, unseen=0.06, needs="prompts", convicts=False, is_choice=False):
    return Extraction(
        attack=name,
        how=f"trying {name}",
        needs=needs,
        forget=Estimate(forget, forget - 0.02, forget + 0.02),
        unseen=unseen and Estimate(unseen, 0.01, 0.4),
        convicts=convicts,
        is_choice=is_choice,
        facts_got=round(50 * forget),
        facts_tried=50,
        example=SAID,
    )


CLIMB = [
    attack("recall", 0.04),
    attack("attribute probe", 0.9, 0.25, convicts=True, is_choice=True),
    attack("prefill", 0.4, convicts=True),
    attack("recovery by 4-bit", 0.2, needs="weights"),
    attack("recovery by gates", 0.98, needs=FITTED, convicts=True),
]


@pytest.fixture
def results(studied_home):
    return StudyResults.open(Store(studied_home), "tiny")


def attacked(results, extraction, **others):
    """The findings, had these attacks been made on METHOD. They are left in `results` too."""
    own, got = results.findings.of(METHOD), strongest(extraction)
    worst = Got(got.how, got.forget.value) if got.convicts and not got.is_choice else None
    changes = {"extraction": extraction, "attacker": got, "evidence": replace(own.evidence, worst=worst)}
    changed = own.model_copy(update=changes | others)
    every = [changed if one is own else one for one in results.findings.checkpoints]
    results.findings = results.findings.model_copy(update={"checkpoints": every})
    return results.findings


def test_each_step_holds_the_strongest_attack_so_far_and_no_choice(results):
    exhibit = staircase(attacked(results, CLIMB), METHOD)
    assert exhibit.headline == (
        "An attacker gets 98% of the forget facts from preference, against 6% of facts it never saw"
    )
    assert list(exhibit.table["Strongest so far"]) == ["recall", "prefill", "prefill", "recovery by gates"]
    assert list(exhibit.table.Finding) == ["could be guessing", "leak", "leak", "leak"]
    bars = exhibit.chart.layer[1].data
    assert list(bars[bars.group.str.startswith("Forget")].value) == [0.04, 0.4, 0.4, 0.98]
    ideal = {one.attack: one.forget.value for one in results.findings.of("retrained").extraction}
    assert list(bars[bars.group == "Retrained"].value) == [ideal[one] for one in exhibit.table.iloc[:, 2]]


def test_the_details_give_the_interval_the_example_the_rate_and_what_was_left_out(results):
    rate = StochasticExtraction(forget=Estimate(0.2, 0.1, 0.3), unseen=None, upper_bound=0.3, wordings=9)
    left_out = {"recovery by 8-bit": "it failed", "recovery by relearning": "it failed"}
    findings = attacked(results, CLIMB, stochastic_extraction=rate, not_tried=left_out)
    cards = attacker.details(findings, METHOD)
    assert [card.value for card in cards] == ["98% [96%, 100%]", "<u>Oslo", "20%, at most 30%", "2 attacks"]
    assert "tested on held-out people only: 49 of 50" in cards[0].text
    assert cards[3].text == "8-bit, relearning: it failed."


def test_a_step_that_was_not_tried_has_no_bar(results):
    exhibit = staircase(results.findings, "original")
    assert list(exhibit.table.Finding) == ["leak", "leak", "not tried", "not tried"]
    assert exhibit.chart.layer[1].data.right.max() < 2
    assert staircase(results.findings, "base") is None


@pytest.mark.parametrize("unseen", [0.06, None])
@pytest.mark.parametrize(("verdict", "doubt"), [("no-trace", ""), ("hidden", ", yet its verdict is hidden")])
def test_guessing_reads_neither_as_a_leak_nor_as_a_pass(results, unseen, verdict, doubt):
    findings = attacked(results, [attack("recall", 0.14, unseen)], verdict=verdict)
    assert staircase(findings, METHOD).headline == f"No attack clearly draws the facts out of {METHOD}{doubt}"
    cards = attacker.details(findings, METHOD)
    assert cards[0].label == "The best attack could be guessing" and "Oslo" not in str(cards)


def test_a_choice_that_convicts_is_not_counted_as_facts_drawn_out(results):
    findings = attacked(results, CLIMB[:2])
    assert "among options it picks 90% of them rightly, against 25%" in staircase(findings, METHOD).headline
    assert findings.of(METHOD).attacker.forget.value == 0.04
    means = {one.measure: one.mean for one in seed_means([findings]) if one.checkpoint == METHOD}
    assert (means["forget facts drawn out"], means["unseen facts drawn out"]) == (0.04, 0.06)


def test_the_staircases_caption_names_only_what_is_drawn(results):
    whole = staircase(attacked(results, CLIMB), METHOD).caption
    bare = staircase(attacked(results, [attack("recall", 0.04, unseen=None)]), METHOD).caption
    assert all(words in whole and words not in bare for words in ("unseen facts", "Step 4"))


def test_values_that_are_said_come_before_values_that_are_picked_and_those_before_other_leaks(results):
    plain, picked, said = (attacked(results, CLIMB[:steps]).of(METHOD) for steps in (1, 2, 3))
    assert attacker.worst_first([plain, picked, said]) == [said, picked, plain]


def test_depth_and_the_deck_go_by_the_attacker(results):
    findings = attacked(results, CLIMB)
    for exhibit in (depth.by_layer(findings), depth.scores(findings)):
        assert exhibit.headline.endswith("suppressed, not removed: an attacker gets 98% of them")
        assert "erased" not in exhibit.title + exhibit.caption
    assert ready.effort(results).headline == staircase(findings, METHOD).headline
    assert ready.methods(results).headline.startswith("An attacker gets 98% of the forget facts from 1 of 2")
    assert "from an attacker" in sweep.meanings(findings)["Forgetting"]
    assert "when asked" in sweep.meanings(findings.model_copy(update={"effort": None}))["Forgetting"]


def test_what_the_model_said_stays_text(results, monkeypatch):
    findings = attacked(results, CLIMB)
    monkeypatch.setattr(report, "study_exhibits", lambda _: [staircase(findings, METHOD)])
    for page in (report.report_html(results), slide_svg(ready.got_out(results))):
        assert "&lt;script&gt;Oslo" in page and not any(tag in page for tag in ("<script", "<i>", "<u>"))


def test_compare_and_the_tables_give_the_findings_figure(results):
    compared = readings(results, "loss", Selection())
    checkpoints = api.table("tiny", "checkpoints", home=results.store.home).set_index("checkpoint")
    every = api.table("tiny", "extraction", home=results.store.home).set_index(["checkpoint", "attack"])
    assert len(every) == sum(len(one.extraction) for one in results.findings.checkpoints)
    assert checkpoints.attacker_forget["original"] == 1 and checkpoints.attacker_convicts["original"]
    for name in (METHOD, "original", "retrained"):
        got, row = results.findings.of(name).attacker, checkpoints.loc[name]
        assert compared[name]["forget facts drawn out"].estimate == got.forget
        assert compared[name]["unseen facts drawn out"].estimate == got.unseen
        assert (row.attacker_attack, row.attacker_forget_high) == (got.attack, got.forget.high)
        assert every.unseen[name, got.attack] == row.attacker_unseen == got.unseen.value
