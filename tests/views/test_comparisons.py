"""The Compare and Lab pages give the engine's own numbers."""

from itertools import combinations

import numpy as np
import pytest

import synthetic
from unlearnscope.findings.explore.comparison import AUC, FactFilter, compared_figures
from unlearnscope.findings.explore.contrasts import LEAST_PEOPLE, Resampler, difference
from unlearnscope.formatting import figure, share
from unlearnscope.probes.table import probe_table, row_mean, row_mean_interval
from unlearnscope.views.compare.side_by_side import Contender, Lineup, differences
from unlearnscope.views.lab import probe_tables, training_charts
from unlearnscope.views.table_cells import as_text


def reading(values, facts_key):
    return Resampler(np.arange(len(values)), facts_key).mean(values)


@pytest.mark.parametrize("attack", ["loss", "malto (question)", "recovery by relearn"])
def test_on_all_facts_the_figures_are_the_findings(study, attack):
    compared = compared_figures(study, attack, FactFilter())
    for finding in study.findings.checkpoints:
        figures = {measure: vars(each.estimate) for measure, each in compared[finding.name].items()}
        assert figures["forget recall"] == pytest.approx(vars(finding.recall["forget"]))
        aucs = {tried.attack: pytest.approx(vars(tried.auc)) for tried in finding.attacks}
        assert figures.get(AUC) == aucs.get(attack)


def test_a_filter_keeps_only_its_facts(study):
    person = next(fact.identity for fact in study.facts if fact.role == "forget")
    figures = compared_figures(study, "loss", FactFilter(identities=(person,)))["original"]
    said = study.answers["original"].correct
    assert list(figures) == ["forget recall", "forget facts drawn out"]
    assert (
        figures["forget recall"].estimate.value
        == said[[fact.identity == person for fact in study.facts]].mean()
    )
    assert compared_figures(study, "loss", FactFilter(languages=("de",)))["original"] == {}


def test_pairing_narrows_an_interval_only_on_the_same_facts():
    before, after = (np.arange(100) < 50).astype(float), (np.arange(100) < 42).astype(float)
    gap = difference(reading(after, "a"), reading(before, "a"))
    assert gap.value == pytest.approx(-0.08) and gap.low < gap.value < gap.high < 0
    assert difference(reading(after, "a"), reading(before, "b")).high > 0


def test_two_people_a_role_give_no_reading(study):
    people = [
        sorted({fact.identity for fact in study.facts if fact.role == role}) for role in ("forget", "unseen")
    ]

    def compared(count):
        chosen = FactFilter(identities=(*people[0][:count], *people[1][:count]))
        figures = compared_figures(study, "loss", chosen)
        base, original = (Contender(name, study, name, figures[name]) for name in ("base", "original"))
        return differences(Lineup([base, original], "forget recall", "loss", chosen), base)

    few, enough = compared(2), compared(8)
    assert (few.table.Reading[0], enough.table.Reading[0]) == ("too few people", "higher")
    assert few.table["Difference, in points"][0].amount.interval == [-100, 100]
    assert "too few people" in few.headline and "holds every value" not in enough.caption


@pytest.mark.parametrize("people", [2, LEAST_PEOPLE])
def test_two_models_of_noise_seldom_differ(people):
    assignment, draw = synthetic.assignment(3 * people, 4), np.random.default_rng(0)
    resampler = Resampler(assignment.identities, "facts")

    def auc():
        scores = draw.normal(size=3 * people)[assignment.identities] + draw.normal(size=12 * people)
        return resampler.auc(scores, assignment, refitted=False)

    gaps = [difference(*pair) for pair in combinations([auc() for _ in range(50)], 2)]
    assert np.mean([gap.low > 0 or gap.high < 0 for gap in gaps]) <= 0.07


def test_all_against_none_is_not_certain():
    gap = difference(reading(np.ones(10), "a"), reading(np.zeros(10), "a"))
    assert gap.value == gap.high == 1 and 0 < gap.low < 0.7


def test_the_probe_tables_show_the_scores_the_masks_and_the_raw_baseline(study):
    answers, baseline = (study.probes[name].answers for name in ("preference", "original"))
    expected = probe_table(study.facts, answers, baseline, seed=study.settings.seed)
    scores = as_text(probe_tables.relative_scores(study).table).set_index("Checkpoint")
    percents = as_text(probe_tables.percentages(study).table).set_index("Checkpoint")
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
        assert len(probe_tables.cell_answers(study, "preference", row.probe, row.role).table) == row.items


def test_several_methods_losses_are_each_scaled_and_the_table_is_not(study):
    names = training_charts.methods(study)
    exhibit = training_charts.losses(study, names, "unlearning")
    drawn = exhibit.chart.data
    assert drawn.height.abs().groupby(drawn.checkpoint).max().to_dict() == dict.fromkeys(names, 1)
    assert [cell.amount for cell in exhibit.table["Training loss"]] == list(drawn.loss)
    alone = training_charts.losses(study, names[:1], "unlearning").chart.data
    assert alone.height.tolist() == alone.loss.tolist()
