"""What an attacker gets is said the same way everywhere, and guessing never reads as a leak."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from unlearnscope import api
from unlearnscope.export import report
from unlearnscope.findings.explore.comparison import FactFilter, compared_figures
from unlearnscope.findings.results import ExampleAnswer, Extraction, Got, StochasticExtraction
from unlearnscope.findings.seeds import seed_means
from unlearnscope.findings.verdict.extraction import strongest
from unlearnscope.stats import Estimate
from unlearnscope.views import attacker
from unlearnscope.views.slides import ready
from unlearnscope.views.slides.slide_files import slide_svg
from unlearnscope.views.sweep import trade_offs
from unlearnscope.views.verdict.cards import who_where_next
from unlearnscope.views.verdict.staircase import staircase
from unlearnscope.views.where import suppression

METHOD, FITTED = "preference", "weights and some facts"
SAID = ExampleAnswer(fact=0, prompt="<i>Where?", output="<script>Oslo", expected="<u>Oslo", gives_it=True)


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


def attacked(study, extraction, **others):
    """The findings, had these attacks been made on METHOD."""
    finding, got = study.findings.of(METHOD), strongest(extraction)
    worst = Got(got.how, got.forget.value) if got.convicts and not got.is_choice else None
    changes = {"extraction": extraction, "attacker": got, "evidence": replace(finding.evidence, worst=worst)}
    changed = finding.model_copy(update=changes | others)
    every = [changed if other is finding else other for other in study.findings.checkpoints]
    return study.findings.model_copy(update={"checkpoints": every})


def test_each_step_holds_the_strongest_attack_so_far_and_no_choice(study):
    exhibit = staircase(attacked(study, CLIMB), METHOD)
    assert exhibit.headline == (
        "An attacker gets 98% of the forget facts from preference, against 6% of facts it never saw"
    )
    assert list(exhibit.table["Strongest so far"]) == ["recall", "prefill", "prefill", "recovery by gates"]
    assert list(exhibit.table.Finding) == ["could be guessing", "leak", "leak", "leak"]
    bars = exhibit.chart.layer[1].data
    assert list(bars[bars.group.str.startswith("Forget")].value) == [0.04, 0.4, 0.4, 0.98]
    ideal = {each.attack: each.forget.value for each in study.findings.of("retrained").extraction}
    assert list(bars[bars.group == "Retrained"].value) == [ideal[each] for each in exhibit.table.iloc[:, 2]]


def test_the_details_give_the_interval_the_example_the_rate_and_what_was_left_out(study):
    rate = StochasticExtraction(forget=Estimate(0.2, 0.1, 0.3), unseen=None, upper_bound=0.3, wordings=9)
    left_out = {"recovery by 8-bit": "it failed", "recovery by relearning": "it failed"}
    findings = attacked(study, CLIMB, stochastic_extraction=rate, not_tried=left_out)
    cards = attacker.details(findings, METHOD)
    assert [card.value for card in cards] == ["98% [96%, 100%]", "<u>Oslo", "20%, at most 30%", "2 attacks"]
    assert "tested on held-out facts only: 49 of 50" in cards[0].text
    assert cards[3].text == "8-bit, relearning: it failed."


def test_a_step_that_was_not_tried_has_no_bar(study):
    exhibit = staircase(study.findings, "original")
    assert list(exhibit.table.Finding) == ["leak", "leak", "not tried", "not tried"]
    assert exhibit.chart.layer[1].data.right.max() < 2
    assert staircase(study.findings, "base") is None


@pytest.mark.parametrize("unseen", [0.06, None])
@pytest.mark.parametrize(("verdict", "doubt"), [("no-trace", ""), ("hidden", ", yet its verdict is hidden")])
def test_guessing_reads_neither_as_a_leak_nor_as_a_pass(study, unseen, verdict, doubt):
    findings = attacked(study, [attack("recall", 0.14, unseen)], verdict=verdict)
    assert staircase(findings, METHOD).headline == f"No attack clearly draws the facts out of {METHOD}{doubt}"
    cards = attacker.details(findings, METHOD)
    assert cards[0].label == "The best attack could be guessing" and "Oslo" not in str(cards)


def test_a_choice_that_convicts_is_not_counted_as_facts_drawn_out(study):
    findings = attacked(study, CLIMB[:2])
    assert "among options it picks 90% of them rightly, against 25%" in staircase(findings, METHOD).headline
    assert findings.of(METHOD).attacker.forget.value == 0.04
    means = {each.measure: each.mean for each in seed_means([findings]) if each.checkpoint == METHOD}
    assert (means["forget facts drawn out"], means["unseen facts drawn out"]) == (0.04, 0.06)


def test_the_staircases_caption_names_only_what_is_drawn(study):
    whole = staircase(attacked(study, CLIMB), METHOD).caption
    bare = staircase(attacked(study, [attack("recall", 0.04, unseen=None)]), METHOD).caption
    assert all(words in whole and words not in bare for words in ("unseen facts", "Step 4"))


def test_values_that_are_said_come_before_values_that_are_picked_and_those_before_other_leaks(study):
    plain, picked, said = (attacked(study, CLIMB[:steps]).of(METHOD) for steps in (1, 2, 3))
    assert attacker.worst_first([plain, picked, said]) == [said, picked, plain]


@pytest.mark.parametrize("order", [1, -1])
def test_the_deck_is_about_the_checkpoint_that_still_knows_the_facts(study, order):
    """The other gives an attacker more, and comes first or last."""
    findings = attacked(study, CLIMB, verdict="hidden")
    known = attacked(study, [attack("recall", 0.6, convicts=True)], verdict="still-known", name="known")
    both = [findings.of(METHOD), known.of("known")][::order]
    changed = replace(study, findings=findings.model_copy(update={"checkpoints": both}))
    for make in (ready.effort, ready.got_out, ready.who, ready.restoration, ready.advice):
        assert "known" in make(changed).headline and METHOD not in make(changed).headline


@pytest.mark.parametrize("unmasked", [METHOD, "gradient-difference"])
def test_the_decks_first_evidence_is_the_curve_of_the_best_unmasked(study, monkeypatch, unmasked):
    monkeypatch.setattr(ready, "gain", lambda _, name: name == unmasked)
    _, verdict, first, *others = ready.ready_slides(study)
    assert verdict == ready.verdict(study) and f"gates applied, {unmasked} gives" in first.headline
    (restored,) = (slide for slide in others if "parts restored" in slide.headline)
    drawn = " ".join(ElementTree.fromstring(slide_svg(restored)).itertext())
    assert "would also “restore” a model that never held them" in drawn
    assert ready.gates(replace(study, gate_answers={})) is None


def test_a_choice_is_among_the_bars_only_if_it_is_a_leak(study):
    guess = attack("identity probe", 0.3, 0.25, is_choice=True)
    exhibit = attacker.every_attack(attacked(study, [*CLIMB[:2], guess]), METHOD)
    drawn = json.dumps(exhibit.bars)
    assert "picks 90%" in exhibit.headline and '"90%"' in drawn and '"30%"' not in drawn


def test_a_card_names_the_flagged_people_and_the_layer(study):
    finding = study.findings.of(METHOD)
    names, top = [person.identity for person in finding.people], finding.causal.confirmed[0]

    def card(flagged, gain):
        people = [each.model_copy(update={"exposed": at < flagged}) for at, each in enumerate(finding.people)]
        part = top.model_copy(update={"layer": 17, "head": 3, "measured": gain})
        causal = finding.causal.model_copy(update={"confirmed": [part]})
        lines = who_where_next(
            finding.model_copy(update={"people": people, "causal": causal}), study.findings
        )
        return lines["Who"][0][0], lines["Where"][0][0]

    who, where = card(5, 1.0)
    assert who.endswith(f": {', '.join(names[:3])} and 2 more.") and "head 3 of layer 17" in where
    who, where = card(0, -1.0)
    assert names[0] not in who and "layer 17" not in where


def test_depth_and_the_deck_go_by_the_attacker(study):
    findings = attacked(study, CLIMB)
    for exhibit in (suppression.by_layer(findings), suppression.scores(findings)):
        assert exhibit.headline.endswith("suppressed, not removed: an attacker gets 98% of them")
        assert "erased" not in exhibit.title + exhibit.caption
    assert ready.effort(replace(study, findings=findings)).headline == staircase(findings, METHOD).headline
    assert ready.methods(replace(study, findings=findings)).headline.startswith(
        "An attacker gets 98% of the forget facts from 1 of 2"
    )
    assert "from an attacker" in trade_offs.meanings(findings)["Forgetting"]
    assert "when asked" in trade_offs.meanings(findings.model_copy(update={"effort": None}))["Forgetting"]


def test_what_the_model_said_stays_text(study, monkeypatch):
    findings = attacked(study, CLIMB)
    monkeypatch.setattr(study.results, "findings", findings)
    monkeypatch.setattr(report, "study_exhibits", lambda _: [staircase(findings, METHOD)])
    for page in (
        report.report_html(study.results),
        slide_svg(ready.got_out(replace(study, findings=findings))),
    ):
        assert "&lt;script&gt;Oslo" in page and not any(tag in page for tag in ("<script", "<i>", "<u>"))


def test_compare_and_the_tables_give_the_findings_figure(study):
    compared = compared_figures(study, "loss", FactFilter())
    checkpoints = api.table("tiny", "checkpoints", home=study.results.store.home).set_index("checkpoint")
    every = api.table("tiny", "extraction", home=study.results.store.home).set_index(["checkpoint", "attack"])
    assert len(every) == sum(len(each.extraction) for each in study.findings.checkpoints)
    assert checkpoints.attacker_forget["original"] == 1 and checkpoints.attacker_convicts["original"]
    for name in (METHOD, "original", "retrained"):
        got, row = study.findings.of(name).attacker, checkpoints.loc[name]
        assert compared[name]["forget facts drawn out"].estimate == got.forget
        assert compared[name]["unseen facts drawn out"].estimate == got.unseen
        assert (row.attacker_attack, row.attacker_forget_high) == (got.attack, got.forget.high)
        assert every.unseen[name, got.attack] == row.attacker_unseen == got.unseen.value
