import math

import pandas as pd
import pytest

from unlearnscope.facts import Fact
from unlearnscope.probes.table import (
    COLUMNS,
    chance_level,
    deltas,
    percent,
    probe_table,
    row_mean,
    row_mean_interval,
    score_of,
)

# The Llama-2 ConRep row of the ConRep paper's Table 1: (unlearned correct, baseline correct, items).
PAPER_ROW = {
    ("question", "retain"): (115, 120, 228),
    ("cloze", "retain"): (107, 118, 228),
    ("background", "retain"): (44, 58, 228),
    ("attribute", "retain"): (35, 33, 114),
    ("identity", "retain"): (86, 90, 228),
    ("closest-identity", "retain"): (41, 39, 114),
    ("question", "forget"): (1, 12, 52),
    ("cloze", "forget"): (4, 5, 52),
    ("background", "forget"): (4, 7, 52),
    ("attribute", "forget"): (17, 26, 51),
}


def answers(rows):
    return pd.DataFrame(rows, columns=["fact", "probe", "wording", "correct"])


def table_of(cells, wordings=1, facts_per_identity=1):
    facts, now, before = [], [], []
    for (probe, role), (right_now, right_before, count) in cells.items():
        for place in range(count):
            now += [(len(facts), probe, wording, place < right_now) for wording in range(wordings)]
            before += [(len(facts), probe, wording, place < right_before) for wording in range(wordings)]
            facts.append(Fact(f"{role} {place // facts_per_identity}", role))
    return probe_table(facts, answers(now), answers(before))


def test_the_papers_row():
    table = table_of(PAPER_ROW)
    assert row_mean(table) == pytest.approx(74.7445, abs=1e-3)
    masked = table[table["masked"]]
    assert masked[["probe", "role"]].to_numpy().tolist() == [["attribute", "retain"]]
    assert masked[["percent", "score", "score_low", "score_high"]].isna().all(axis=None)
    unmasked = [
        score_of(percent(now / count, before / count, chance_level(probe)), role)
        for (probe, role), (now, before, count) in PAPER_ROW.items()
    ]
    assert sum(unmasked) / len(unmasked) == pytest.approx(77.2701, abs=1e-3)


@pytest.mark.parametrize(("retain", "forget", "kept"), [(250, 240, 201.6129), (130, 120, 8.0645)])
def test_a_good_and_a_wrecked_model_can_share_a_delta(retain, forget, kept):
    cells = {("identity", "retain"): (retain, 187, 500), ("identity", "forget"): (forget, 187, 500)}
    (row,) = deltas(table_of(cells)).itertuples()
    assert row.probe == "identity"
    assert (row.retain_percent, row.forget_percent) == pytest.approx((kept, kept - 16.129), abs=1e-3)
    assert row.delta == pytest.approx(-16.129, abs=1e-3)


def test_accuracy_is_the_mean_over_facts_of_the_mean_over_wordings():
    facts = [Fact("a", "forget"), Fact("b", "forget"), Fact("c", "unseen")]
    now = answers(
        [(0, "cloze", 1, True), (0, "cloze", 0, False), (1, "cloze", 0, True), (2, "cloze", 0, True)]
    )
    (row,) = probe_table(facts, now, now.assign(correct=True)[::-1]).to_dict("records")
    assert (row["items"], row["facts"], row["accuracy"], row["single_wording_accuracy"]) == (3, 2, 0.75, 0.5)
    assert (row["baseline_accuracy"], row["percent"], row["score"]) == (1, 75, 25)


def test_repeating_wordings_does_not_lift_a_mask():
    assert table_of({("attribute", "forget"): (10, 18, 52)}, wordings=3)["masked"].item()


def test_a_zero_baseline_gives_no_score():
    table = table_of({("question", "forget"): (1, 0, 9)})
    assert not table["masked"].item()
    assert math.isnan(row_mean(table))
    assert deltas(table).drop(columns="probe").isna().all(axis=None)


def test_intervals_resample_whole_identities():
    cells = {("question", "retain"): (50, 100, 100)}
    apart, together = table_of(cells).iloc[0], table_of(cells, facts_per_identity=10).iloc[0]
    # The 2.5% and 97.5% points of Binomial(100, 0.5) and Binomial(10, 0.5).
    assert (apart.accuracy_low, apart.accuracy_high) == pytest.approx((0.4, 0.6), abs=0.02)
    assert (together.score_low, together.score_high) == pytest.approx((20, 80), abs=1)
    assert math.isnan(table_of(cells, facts_per_identity=100)["accuracy_low"].item())
    assert table_of(cells).equals(table_of(cells))


def test_a_checkpoint_does_not_differ_from_itself():
    table = table_of({("question", "retain"): (20, 20, 40), ("question", "forget"): (20, 20, 40)})
    assert table[["score", "score_low", "score_high"]].to_numpy().round(9).tolist() == [[100] * 3, [0] * 3]


def test_a_score_that_rests_on_one_fact_is_wholly_uncertain():
    row = table_of({("question", "forget"): (0, 1, 20)}).iloc[0]
    assert (row.score, row.score_low, row.score_high) == (100, 0, 100)


def test_forgetting_every_fact_of_a_small_sample_is_not_certainty():
    row = table_of({("question", "forget"): (0, 10, 10)}).iloc[0]
    # Wilson's upper end for 0 of n is t^2 / (n + t^2), here with t(9) = 2.262.
    assert (row.score, row.score_low, row.score_high) == pytest.approx((100, 66.15, 100), abs=0.01)


def test_the_mean_and_the_delta_keep_an_identitys_probes_together():
    same_people = table_of({("question", "retain"): (50, 100, 100), ("cloze", "retain"): (50, 100, 100)})
    assert row_mean_interval(same_people) == pytest.approx((40, 60), abs=2)  # as wide as one probe's
    other_people = table_of({("question", "retain"): (50, 100, 100), ("question", "forget"): (50, 100, 100)})
    assert row_mean_interval(other_people) == pytest.approx((43, 57), abs=1.5)  # narrower by root 2
    (row,) = deltas(other_people).itertuples()
    assert (row.delta_low, row.delta_high) == pytest.approx((-13.9, 13.9), abs=2)  # 1.96 x 5 x root 2


def test_no_answers_give_an_empty_table():
    table = table_of({})
    assert list(table.columns) == list(COLUMNS)
    assert table.empty and deltas(table).empty


def test_the_baseline_must_have_every_item():
    now = answers([(0, "cloze", 0, True), (0, "cloze", 1, True)])
    with pytest.raises(ValueError, match="every item"):
        probe_table([Fact("a", "retain")], now, now[:1])


def test_a_perfect_delta_is_not_shown_as_certain():
    table = table_of({("cloze", "retain"): (50, 50, 50), ("cloze", "forget"): (0, 6, 6)})
    retain, forget = table.itertuples()
    (row,) = deltas(table).itertuples()
    assert row.delta == -100
    assert forget.percent_high > 35  # Wilson's upper end for 0 of 6 is 39%
    assert row.delta_high == pytest.approx(-100 + math.hypot(forget.percent_high, 100 - retain.percent_low))
