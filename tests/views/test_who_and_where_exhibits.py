"""The first picture agrees with the verdicts, headlines say what was found, and no study breaks a page."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from opening import opened
from unlearnscope import api
from unlearnscope.audit.patching.parts import Overlap
from unlearnscope.findings.explore.separation import deciding_attack, distances
from unlearnscope.findings.explore.token_exposure import told_facts
from unlearnscope.findings.results import Evidence, Sweep, SweepPoint
from unlearnscope.runner.jobs import JobBoard
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store, migration
from unlearnscope.views.people import exposed
from unlearnscope.views.slides import ready
from unlearnscope.views.sweep import trade_offs
from unlearnscope.views.table_cells import as_text
from unlearnscope.views.terms import RECOMPUTE
from unlearnscope.views.verdict import overview, summaries
from unlearnscope.views.where import causal, suppression

METHOD = "preference"
TESTS = Path(__file__).parents[1]


@pytest.fixture
def finding(study):
    return study.findings.of(METHOD)


def changed(record, **changes):
    return record.model_copy(update=changes)


def with_finding(study, finding):
    every = [finding if other.name == finding.name else other for other in study.findings.checkpoints]
    return replace(study, findings=changed(study.findings, checkpoints=every))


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
    placed = distances(np.array([score for *_, score in rows]), facts)
    assert placed.droplevel("role").to_dict() == {"a": -1, "b": 1, "c": 2, "d": -2}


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
def test_a_row_is_drawn_by_the_attack_behind_its_verdict(finding, verdict, evidence, explained, attack):
    attacks = [
        changed(tried, convicts=False, explained_by_controls=explained and tried.attack == "loss")
        for tried in finding.attacks
    ]
    finding = changed(finding, verdict=verdict, evidence=Evidence(**evidence), attacks=attacks, attacker=None)
    assert deciding_attack(finding).attack == attack


def test_the_first_picture_sets_the_originals_people_apart_and_not_the_retrained_models(study):
    dots = overview.overview(study).chart.layer[2].data
    middle = dots[dots.role == "forget"].groupby("label").distance.median()
    assert middle["original (before unlearning)"] > 1.5 > 1 > abs(middle["retrained (the ideal)"])


def test_who_never_reads_as_a_pass_where_unseen_people_are_too_few(finding):
    nobody = [changed(person, exposed=False) for person in finding.people]
    two = [changed(person, exposed=place < 2) for place, person in enumerate(finding.people)]
    assert "too few to be sure" in exposed.who(changed(finding, people=nobody, people_limit="Too few."))
    assert "no single person" in exposed.who(changed(finding, people=nobody, people_limit=None))
    assert f"2 of {len(two)} people" in exposed.who(changed(finding, people=two))
    assert "invent strangers" in exposed.who(changed(finding, people=None, attacks=[]))


def test_the_dashed_line_parts_the_flagged_people_from_the_others(finding):
    def drawn(flagged, p_value):
        people = [
            changed(
                person, exposure=20.0 - place, exposed=place < flagged, p_value=p_value if place < 5 else 0.9
            )
            for place, person in enumerate(finding.people)
        ]
        exhibit = exposed.ranking(changed(finding, people=people, people_limit="Too few."))
        lines = [row["level"] for rows in exhibit.spec["datasets"].values() for row in rows if "level" in row]
        return lines, list(exhibit.table.Result).count("stands out, not flagged")

    least = 1 / (1 + finding.everyone.role.count("unseen"))
    assert drawn(3, least) == ([18], 2)
    assert drawn(0, least) == ([], 5)
    assert drawn(0, 2 * least) == ([], 0)


def test_the_sweeps_labels_point_inwards_and_have_a_line_each():
    names = [f"checkpoint-{step}" for step in (100, 200, 300, 400)]
    table = pd.DataFrame({"Checkpoint": names, "Forgetting": [0, 0, 0.9, 1], "Utility": [1, 1, 0.96, 0.5]})
    labels = trade_offs._labels(table)
    assert (list(labels.Checkpoint), list(labels["align"])) == (names, ["left", "left", "right", "right"])
    assert np.diff(np.sort(labels.Utility)).min() > 0.04 and labels.Utility[3] == pytest.approx(0.5)


def test_the_sweep_names_who_passed(study):
    def headline(*cleared):
        every = [
            changed(each, verdict="no-trace" if each.name in cleared else "hidden")
            for each in study.findings.checkpoints
        ]
        return trade_offs.along_steps(changed(study.findings, checkpoints=every)).headline

    assert headline("preference") == "1 of 2 checkpoints passed the audit: preference"
    assert headline() == "None of the 2 checkpoints passed the audit"


def test_the_original_is_given_away_by_the_values_that_it_says(study):
    person, every = study.findings.of("original").people[0], told_facts(study, "original")
    told = [every[number] for number in person.facts]
    assert {each.fact.identity for each in told} == {person.identity}
    table = exposed.one_person(study, "original", person.identity).table
    assert set(table["Gave it away"]) == {"yes"}
    assert np.mean([each.token_exposure[-2] for each in every.values()]) > 0.5  # the value's last token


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
    study, finding, shared, p_value, correlation, k, said
):
    finding = changed(
        finding, causal=changed(finding.causal, lahis=Overlap(4, shared, 1.0, p_value, correlation))
    )
    settings = changed(study.settings, audit=changed(study.settings.audit, k=k))
    assert causal.causal_map(
        replace(with_finding(study, finding), settings=settings), METHOD
    ).headline.endswith(said)


def test_depth_is_drawn_as_it_was_found(study, finding):
    drawn = suppression.by_layer(study.findings, "ratio").chart.layer[1].data
    np.testing.assert_equal(
        drawn[drawn.checkpoint == METHOD].value.to_numpy(), np.array(finding.depth.ratio_by_layer, float)
    )
    halves = changed(finding.depth, by_fact=[0.9, None, 0.2] + [1.0] * (len(finding.depth.by_fact) - 3))
    listed = suppression.by_fact(with_finding(study, changed(finding, depth=halves)), METHOD)
    assert listed.table.Question[0] == [fact for fact in study.facts if fact.role == "forget"][2].question
    assert f"1 of {len(halves.by_fact) - 1} facts" in listed.headline


def test_a_sweep_is_drawn_in_the_order_of_its_steps_with_its_correction(study, finding):
    aims = {100: (1.0, 0.5, True), 20: (0.2, 0.9, False), 90: (0.6, 1.0, True)}
    points = [
        SweepPoint(name=f"<b>{step}", step=step, forgetting=forgetting, utility=utility, frontier=frontier)
        for step, (forgetting, utility, frontier) in aims.items()
    ]
    findings = changed(
        study.findings,
        checkpoints=[changed(finding, name=point.name, verdict="hidden") for point in points],
        sweep=Sweep(points=points, corrected_for=3, sentence="Corrected for 3."),
    )
    frontier, along = trade_offs.frontier(findings), trade_offs.steps_figure(findings).data[0]
    line = frontier.chart.layer[0].data
    assert (list(line.Forgetting), list(line.Utility)) == ([0.6, 1.0], [1.0, 0.5])
    assert (list(along.x), list(along.y)) == ([20, 90, 100], [0.2, 0.6, 1.0])
    assert frontier.caption.endswith("Corrected for 3.")

    assert list(frontier.chart.layer[3].data.Utility) == [0.9, 1.0, 0.5]
    level = changed(findings.sweep, points=[changed(point, utility=1.0) for point in points])
    heights = trade_offs.frontier(changed(findings, sweep=level)).chart.layer[3].data.Utility
    assert 1 > heights[0] > heights[1] > heights[2]


def test_the_benchmark_has_a_column_for_each_checkpoint(study, finding):
    original = changed(study.findings.of("original"), benchmark={"privleak": -99.5, "other": None})
    both = [changed(finding, benchmark={"privleak": 12.25, "other": 0.5}), original]
    shown = overview.benchmark(changed(study.findings, checkpoints=both))
    assert as_text(shown.table).to_numpy().tolist() == [["privleak", "12.25", "-99.5"], ["other", "0.5", "–"]]
    assert shown.headline == "The benchmark's privleak is 12.25"


def test_a_bundle_of_an_older_version_offers_to_be_recomputed(monkeypatch):
    api.import_(TESTS / "formats" / "1" / "tiny.bundle")
    submitted = []
    monkeypatch.setattr(JobBoard, "submit", lambda _, request: submitted.append(request))
    monkeypatch.setattr("unlearnscope.dashboard.job_progress.read_only", lambda: False)
    for page in ("people", "where", "sweep"):
        assert "Recompute it" in opened(page, "tiny").info[0].value
    opened("verdict", "tiny").button("recompute").click().run()
    old = StudyResults.open(Store(), "tiny")
    assert [request.settings for request in submitted] == [old.study]
    assert ready.where(finished(old)).picture[0].text == RECOMPUTE


def test_an_older_study_shows_its_recoveries_and_says_what_was_not_checked():
    api.import_(TESTS / "formats" / "1" / "tiny.bundle")
    old = StudyResults.open(Store(), "tiny")
    assert list(summaries.recovery(old.findings, METHOD).table.Treatment) == ["none", "relearn", "4-bit"]
    page = opened("verdict", "tiny", evidence=METHOD, panel="attacker")
    assert any("Do the facts come back" in title.value for title in page.subheader)
    assert "did not check that the audit could have seen" in page.warning[0].value
    assert ready.effort(finished(old)) is None and api.table("tiny", "extraction").empty


def test_an_older_no_trace_says_what_was_not_tried():
    stored = {"checkpoints": [{"name": METHOD, "verdict": "no-trace", "sentence": "Nothing."}]}
    (opened_now,) = migration.stage_summary("findings", stored)["checkpoints"]
    assert opened_now["sentence"] == f"Nothing. {migration.UNATTACKED}"
