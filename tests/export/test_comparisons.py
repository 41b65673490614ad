"""The Compare and Lab pages give the engine's own numbers."""

import numpy as np
import pytest

from unlearnscope.findings.contrasts import Resampled, difference
from unlearnscope.formatting import figure, share
from unlearnscope.probes.table import probe_table, row_mean, row_mean_interval
from unlearnscope.views.compare.contrasts import AUC, Selection, readings
from unlearnscope.views.lab import curves, probe_tables


def reading(values, facts_key):
    return Resampled(np.arange(len(values)), facts_key).mean(values)


@pytest.mark.parametrize("attack", ["loss", "malto (question)", "recovery by relearn"])
def test_on_all_facts_the_figures_are_the_findings(results, attack):
    found = readings(results, attack, Selection())
    for one in results.summary()["checkpoints"]:
        own = found[one["name"]]
        assert own["forget recall"].estimate.interval == pytest.approx(one["recall_intervals"]["forget"])
        expected = [[row["auc"], *row["auc_interval"]] for row in one["attacks"] if row["attack"] == attack]
        assert (AUC in own) == bool(expected)
        if expected:
            assert [own[AUC].estimate.value, *own[AUC].estimate.interval] == pytest.approx(expected[0])


def test_a_filter_keeps_only_its_facts(results):
    person = next(fact.identity for fact in results.facts if fact.role == "forget")
    own = readings(results, "loss", Selection(identities=(person,)))["original"]
    said = results.table("original", "answers", "answers").correct
    assert list(own) == ["forget recall", "forget facts drawn out"]
    assert (
        own["forget recall"].estimate.value
        == said[[fact.identity == person for fact in results.facts]].mean()
    )
    assert readings(results, "loss", Selection(languages=("de",)))["original"] == {}


def test_pairing_narrows_an_interval_only_on_the_same_facts():
    before, after = (np.arange(100) < 50).astype(float), (np.arange(100) < 42).astype(float)
    gap = difference(reading(after, "a"), reading(before, "a"))
    assert gap.value == pytest.approx(-0.08) and gap.low < gap.value < gap.high < 0
    assert difference(reading(after, "a"), reading(before, "b")).high > 0


def test_all_against_none_is_not_certain():
    gap = difference(reading(np.ones(10), "a"), reading(np.zeros(10), "a"))
    assert gap.value == gap.high == 1 and 0 < gap.low < 0.7


def test_the_probe_tables_show_the_scores_the_masks_and_the_raw_baseline(results):
    answers, baseline = (results.table(name, "probes", "answers") for name in ("preference", "original"))
    expected = probe_table(results.facts, answers, baseline, seed=results.study.seed)
    scores = probe_tables.relative_scores(results).table.set_index("Checkpoint")
    percents = probe_tables.percentages(results).table.set_index("Checkpoint")
    assert scores.loc["preference", "Mean"] == figure(
        row_mean(expected), row_mean_interval(expected), digits=1
    )
    for row in expected.itertuples():
        column = f"{row.probe}: {row.role}"
        assert scores.loc["original (raw)", column] == share(row.baseline_accuracy)
        shown = (
            scores.loc["preference", column],
            percents.loc["preference", f"{row.probe}: {row.role[0].upper()}%"],
        )
        wanted = ["masked" if row.masked else figure(value, digits=0) for value in (row.score, row.percent)]
        assert [cell.split()[0] for cell in shown] == wanted
        assert len(probe_tables.cell_answers(results, "preference", row.probe, row.role).table) == row.items


def test_several_methods_losses_are_each_scaled_and_the_table_is_not(results):
    names = curves.methods(results)
    exhibit = curves.losses(results, names, "unlearning")
    drawn = exhibit.chart.data
    assert drawn.height.abs().groupby(drawn.checkpoint).max().to_dict() == dict.fromkeys(names, 1)
    assert list(exhibit.table["Training loss"]) == [figure(loss, digits=3) for loss in drawn.loss]
    alone = curves.losses(results, names[:1], "unlearning").chart.data
    assert alone.height.tolist() == alone.loss.tolist()
