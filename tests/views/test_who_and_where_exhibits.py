"""The first picture agrees with the verdicts, headlines say what was found, and no study breaks a page."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from opening import opened
from unlearnscope import api
from unlearnscope.audit.patching.parts import Overlap
from unlearnscope.findings.explore.separation import deciding_attack, distances
from unlearnscope.findings.results import Evidence, Sweep, SweepPoint
from unlearnscope.runner.jobs import JobBoard
from unlearnscope.stages.results import UNATTACKED, StudyResults
from unlearnscope.store import Store
from unlearnscope.views import people, sweep
from unlearnscope.views.slides import ready
from unlearnscope.views.verdict import overview, summaries
from unlearnscope.views.where import causal, depth

METHOD = "preference"
TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def results(studied_home):
    return StudyResults.open(Store(studied_home), "tiny")


@pytest.fixture
def one(results):
    return results.findings.of(METHOD)


def changed(record, **changes):
    return record.model_copy(update=changes)


def test_a_distance_is_a_persons_mean_in_the_unseen_peoples_standard_deviations():
    rows = [
        ("unseen", "a", 1),
        ("unseen", "b", 5),
        ("forget", "c", 6),
        ("forget", "c", 8),
        ("retain", "d", -1),
    ]
    rows.append(("forget", "not tried", np.nan))
    facts = [SimpleNamespace(role=role, identity=identity) for role, identity, _ in rows]
    found = distances(np.array([score for *_, score in rows]), facts)
    assert found.droplevel("role").to_dict() == {"a": -1, "b": 1, "c": 2, "d": -2}


@pytest.mark.parametrize(
    ("verdict", "evidence", "explained", "attack"),
    [
        ("over-forgotten", {"found_reversed": "zlib", "found_person": "min-k"}, False, "zlib"),
        ("hidden", {"found_value": "recovery by 4-bit", "found_person": "min-k"}, False, "recovery by 4-bit"),
        ("hidden", {"found_person": "min-k"}, False, "min-k"),
        ("still-known", {}, False, "recall"),
        ("no-trace", {}, False, "loss"),
        ("no-trace", {}, True, "reference"),
    ],
)
def test_a_row_is_drawn_by_the_attack_behind_its_verdict(one, verdict, evidence, explained, attack):
    attacks = [
        changed(own, convicts=False, explained_by_controls=explained and own.attack == "loss")
        for own in one.attacks
    ]
    one = changed(one, verdict=verdict, evidence=Evidence(**evidence), attacks=attacks, attacker=None)
    assert deciding_attack(one).attack == attack


def test_the_first_picture_sets_the_originals_people_apart_and_not_the_retrained_models(results):
    dots = overview.study_overview(results).chart.layer[2].data
    middle = dots[dots.role == "forget"].groupby("label").distance.median()
    assert middle["original (before unlearning)"] > 1.5 > 1 > abs(middle["retrained (the ideal)"])


def test_who_never_reads_as_a_pass_where_unseen_people_are_too_few(one):
    nobody = [changed(person, exposed=False) for person in one.people]
    two = [changed(person, exposed=place < 2) for place, person in enumerate(one.people)]
    assert "too few to be sure" in people.who(changed(one, people=nobody, people_limit="Too few."))
    assert "no single person" in people.who(changed(one, people=nobody, people_limit=None))
    assert f"2 of {len(two)} people" in people.who(changed(one, people=two))
    assert "invent strangers" in people.who(changed(one, people=None, attacks=[]))


def test_the_original_is_given_away_by_the_values_that_it_says(results):
    person, every = results.findings.of("original").people[0], people.told_facts(results, "original")
    told = [every[number] for number in person.facts]
    assert {one.fact.identity for one in told} == {person.identity}
    table = people.person_facts("original", person, told).table
    assert set(table["Gave it away"]) == {"yes"}
    assert np.mean([one.token_exposure[-2] for one in every.values()]) > 0.5  # the value's last token


@pytest.mark.parametrize(
    ("shared", "p_value", "correlation", "k", "said"),
    [
        (2, 0.4, 0.9, 1, "no better than chance (2 of 4; chance gives 1)"),
        (
            3,
            0.01,
            0.0,
            1,
            "some of the causal heads of preference (3 of 4; chance gives 1), but the two maps differ",
        ),
        (4, 0.01, 0.9, 1, "all the causal heads of preference (4 of 4; chance gives 1)"),
        (4, 1.0, 0.9, 99, "cannot be tested"),
    ],
)
def test_the_causal_map_says_whether_lahis_found_its_heads(
    results, one, shared, p_value, correlation, k, said
):
    one = changed(one, causal=changed(one.causal, lahis=Overlap(4, shared, 1.0, p_value, correlation)))
    assert causal.causal_map(one, causal.study_maps(results, METHOD)._replace(k=k)).headline.endswith(said)


def test_depth_is_drawn_as_it_was_found(results, one):
    drawn = depth.by_layer(results.findings, "ratio").chart.layer[1].data
    np.testing.assert_equal(
        drawn[drawn.checkpoint == METHOD].value.to_numpy(), np.array(one.depth.ratio_by_layer, float)
    )
    halves = changed(one.depth, by_fact=[0.9, None, 0.2] + [1.0] * (len(one.depth.by_fact) - 3))
    listed = depth.by_fact(changed(one, depth=halves), results.facts)
    assert listed.table.Question[0] == [fact for fact in results.facts if fact.role == "forget"][2].question
    assert f"1 of {len(halves.by_fact) - 1} facts" in listed.headline


def test_a_sweep_is_drawn_in_the_order_of_its_steps_with_its_correction(results, one):
    aims = {100: (1.0, 0.5, True), 20: (0.2, 0.9, False), 90: (0.6, 1.0, True)}
    points = [
        SweepPoint(name=f"<b>{step}", step=step, forgetting=forgetting, utility=utility, frontier=frontier)
        for step, (forgetting, utility, frontier) in aims.items()
    ]
    findings = changed(
        results.findings,
        checkpoints=[changed(one, name=point.name, verdict="hidden") for point in points],
        sweep=Sweep(points=points, corrected_for=3, sentence="Corrected for 3."),
    )
    line, along = sweep.frontier_figure(findings).data[0], sweep.steps_figure(findings).data[0]
    assert (list(line.x), list(line.y)) == ([0.6, 1.0], [1.0, 0.5])
    assert (list(along.x), list(along.y)) == ([20, 90, 100], [0.2, 0.6, 1.0])
    assert "<b>" not in str(sweep.frontier_figure(findings))
    assert sweep.frontier(findings).caption.endswith("Corrected for 3.")

    assert list(sweep.frontier_figure(findings).data[1].y) == [0.9, 1.0, 0.5]
    level = changed(findings.sweep, points=[changed(point, utility=1.0) for point in points])
    labels = sweep.frontier_figure(changed(findings, sweep=level)).data[1]
    assert 1 > labels.y[0] > labels.y[1] > labels.y[2]


def test_the_benchmark_has_a_column_for_each_checkpoint(results, one):
    original = changed(results.findings.of("original"), benchmark={"privleak": -99.5, "other": None})
    shown = overview.benchmark([changed(one, benchmark={"privleak": 12.25, "other": 0.5}), original])
    assert shown.table.to_numpy().tolist() == [["privleak", "12.25", "-99.5"], ["other", "0.5", "–"]]
    assert shown.headline == "The benchmark's privleak is 12.25"


def test_a_bundle_of_an_older_version_offers_to_be_recomputed(monkeypatch):
    api.import_(TESTS / "formats" / "1" / "tiny.bundle")
    submitted = []
    monkeypatch.setattr(JobBoard, "submit", lambda _, request: submitted.append(request))
    monkeypatch.setattr("unlearnscope.dashboard.progress.read_only", lambda: False)
    for page in ("people", "where", "sweep"):
        assert "Recompute it" in opened(page, "tiny").info[0].value
    opened("verdict", "tiny").button("recompute").click().run()
    old = StudyResults.open(Store(), "tiny")
    assert [request.settings for request in submitted] == [old.study]
    assert ready.where(old).picture[0].text == people.RECOMPUTE


def test_an_older_study_shows_its_recoveries_and_its_no_trace_says_what_was_not_tried(monkeypatch):
    api.import_(TESTS / "formats" / "1" / "tiny.bundle")
    old = StudyResults.open(Store(), "tiny")
    assert list(summaries.recovery(old, METHOD).table.Treatment) == ["none", "relearn", "4-bit"]
    page = opened("verdict", "tiny", evidence=METHOD, panel="attacker")
    assert any("Do the facts come back" in title.value for title in page.subheader)
    assert "did not try today's attacks" in page.warning[0].value
    assert ready.effort(old) is None and api.table("tiny", "extraction").empty

    stored = old.stage_summary("", "findings")
    stored["checkpoints"][-1] |= {"verdict": "no-trace", "sentence": "Nothing."}
    monkeypatch.setattr(StudyResults, "stage_summary", lambda *_: stored)
    for _ in range(2):
        assert old.summary()["checkpoints"][-1]["sentence"] == f"Nothing. {UNATTACKED}"
