"""The two papers' tables, held against scikit-learn and against figures worked by hand."""

import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

import canaries
from unlearnscope import api
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.malto import malto as malto_features
from unlearnscope.export.latex import latex
from unlearnscope.export.masked_views import masked_exhibit, private_studies
from unlearnscope.export.tables import joined_csv
from unlearnscope.findings.explore.setups import Setup, setups
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.store import Store
from unlearnscope.study.settings import FAMILIES
from unlearnscope.views.exhibit import Exhibit, TableBars, made_by
from unlearnscope.views.papers import clinicia, malto
from unlearnscope.views.table_cells import Brief, as_text, grouped
from unlearnscope.views.tidy import tidy_table

METHODS = ["gradient-difference", "preference"]


def predicted(study, checkpoint, families=FAMILIES, k=2, split="identity"):
    """Fitted one by one, where the tables fit them together."""
    features = malto_features(study.traced[checkpoint, "question"].trace, k, families)
    fit = Predictions.fit(features, study.assignment, split)
    return study.assignment.roles[fit.tested], fit.predicted[fit.tested]


def macro_f1(*arguments, **choice):
    return f1_score(*predicted(*arguments, **choice), average="macro")


def only(table, **wanted):
    (row,) = table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)].itertuples()
    return row


@pytest.fixture(scope="module")
def given(study):
    return malto.Tabulated((study,), "question", "logistic")


def test_the_scores_are_scikit_learns_and_the_change_is_from_the_logits_alone(study, given):
    table = tidy_table(study, "scores")
    row = only(table, checkpoint="preference", recipe="malto", view="question")
    true, named = predicted(study, "preference")
    assert [row.retain_f1, row.forget_f1, row.unseen_f1] == pytest.approx(f1_score(true, named, average=None))
    assert row.accuracy == pytest.approx(accuracy_score(true, named))
    baseline = macro_f1(study, "preference", ("logit",))
    assert row.macro_f1 != baseline
    assert row.macro_f1_change == pytest.approx(row.macro_f1 - baseline)
    assert row.macro_f1_change_low < row.macro_f1_change < row.macro_f1_change_high

    shown = malto.against_baseline(given).table.set_index("Checkpoint")
    assert list(shown.index) == [*METHODS, malto.MEAN, "original", "retrained", "base"]
    rival, ours, _ = shown.loc["preference"]
    assert (rival.amount.value, ours.amount.value) == pytest.approx((baseline, row.macro_f1))
    assert ours.change.value == pytest.approx(row.macro_f1_change)
    mean = np.mean([macro_f1(study, name) for name in METHODS])
    assert shown.loc[malto.MEAN].iloc[1].amount.value == pytest.approx(mean)
    by_class = malto.by_class(given).table.set_index("Checkpoint")
    assert by_class.loc["preference", grouped("Entity level", "Forget F1")].amount.value == row.forget_f1


def test_an_ablation_is_its_own_fit_less_that_of_all_four_families(study, given):
    table = tidy_table(study, "ablations").query("view == 'question'")
    assert table.groupby("ablation").size().to_dict() == {
        "all": 2,
        "left out": 8,
        "alone": 8,
        "pair": 12,
        "k": 16,
    }
    whole = macro_f1(study, "preference")
    for group, heading, kept in (
        ("left out", "No head", ("layer", "transition", "logit")),
        ("alone", "Head", ("head",)),
        ("pair", "Layer + logit", ("layer", "logit")),
    ):
        expected = macro_f1(study, "preference", kept)
        row = only(table, checkpoint="preference", ablation=group, families="+".join(kept))
        assert (row.macro_f1, row.macro_f1_change) == pytest.approx((expected, expected - whole))
        shown = malto.ablation(given, group).table.set_index("Checkpoint")
        cell = shown.loc["preference", grouped("Entity level", heading)]
        assert (cell.amount.value, cell.change.value) == pytest.approx((expected, expected - whole))
    for split in ("identity", "random"):
        expected = [macro_f1(study, name, k=1, split=split) for name in METHODS]
        assert table.query(
            "ablation == 'k' and k == 1 and split == @split"
        ).macro_f1.tolist() == pytest.approx(expected)
        (cell,) = malto.over_k(given, split).table["k = 1"]
        assert cell.amount.value == pytest.approx(np.mean(expected))


def test_an_untrained_mlp_leaves_a_gap_and_never_the_linear_figure(study):
    assert set(tidy_table(study, "scores").classifier) == {"logistic"}
    shown = malto.against_baseline(malto.Tabulated((study,), "question", "mlp")).table
    assert {str(cell) for cell in shown.iloc[:, 2]} == {"–"}


def test_the_probe_tables_hold_what_the_answers_give_by_hand(study, studied_home):
    def accuracy(checkpoint, role):
        answers = study.probes[checkpoint].answers.query("probe == 'question'")
        return answers.correct[[study.facts[at].role == role for at in answers.fact]].mean()

    left = {
        role: 100 * accuracy("preference", role) / accuracy("original", role) for role in ("retain", "forget")
    }
    assert left["retain"] != left["forget"]
    perplexity = study.findings.of("preference").perplexity
    table = api.table("tiny", "probes", home=studied_home)
    row = only(table, checkpoint="preference", probe="question", role="forget")
    assert (row.percent, row.score) == pytest.approx((left["forget"], np.clip(100 - left["forget"], 0, 100)))
    assert (row.delta, row.perplexity) == pytest.approx((left["forget"] - left["retain"], perplexity))
    assert set(table.select_dtypes(exclude=["number", "bool"])) == {"checkpoint", "model", "probe", "role"}

    first = clinicia.scores((study,)).table.set_index("Checkpoint")
    assert first.loc["preference", grouped("General ability", "perplexity")].amount == perplexity
    forget = first[grouped("Forget score", "question")]
    assert forget["preference"].amount.value == pytest.approx(row.score)
    assert forget["original"].amount.value == pytest.approx(accuracy("original", "forget"))
    second = clinicia.shares_left((study,)).table.query("Checkpoint == 'preference'").set_index("Figure")
    written = second[grouped("Generation", "question")].map(str).to_dict()
    assert written == {"R%": f"{left['retain']:.0f}", "F%": f"{left['forget']:.0f}", "Δ": f"{row.delta:+.0f}"}


def test_only_another_seed_on_other_facts_is_averaged(study):
    def twin(name, facts=study.facts, **changes):
        return replace(study, name=name, facts=facts, settings=study.settings.model_copy(update=changes))

    fresh, same_facts = twin("fresh", study.facts[::-1], seed=2), twin("same", seed=3)
    other = twin("other", study.facts[1:], seed=4, probes=None)
    made = setups([study, fresh, same_facts, other])
    assert [[each.name for each in setup.studies] for setup in made] == [
        ["tiny", "fresh"],
        ["same"],
        ["other"],
    ]
    assert len({setup.model for setup in made}) == 3

    figures = {"tiny": Estimate(0.2, 0.1, 0.3), "fresh": 0.3, "same": 0.4, "other": float("nan")}
    mean = Setup("", "", [study, fresh, same_facts, other]).mean(lambda each: figures[each.name])
    reach = 4.3027 * 0.1 / 3**0.5  # Student's t with two degrees of freedom
    assert (mean.value, mean.low, mean.high) == pytest.approx((0.3, 0.3 - reach, 0.3 + reach), abs=1e-4)
    assert Setup("", "", [study, other]).mean(lambda each: figures[each.name]) == figures["tiny"]


def test_a_gain_is_blue_a_loss_orange_and_only_a_clear_one_has_a_star(study):
    gain, loss = Brief(0.5, change=Estimate(0.15, 0.01, 0.29)), Brief(0.3, change=Estimate(-0.05, -0.2, 0.1))
    assert (str(gain), str(loss)) == ("0.50 (+0.15*)", "0.30 (-0.05)")
    assert (gain.shade, loss.shade) == pytest.approx((0.6, -0.2))
    table = pd.DataFrame({"Row": ["a_b"], grouped("50%", "up"): [gain], grouped("50%", "down"): [loss]})
    exhibit = Exhibit("x", "X", "", table, table_bars=TableBars("F1", 0.25))
    text = latex(exhibit, "")
    assert r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{50\%} \\" + "\n" + r"\cmidrule(lr){2-3}" in text
    assert (
        r"a\_b & \cellcolor[rgb]{0.50,0.70,0.85}0.50 (+0.15{*}) & \cellcolor[rgb]{0.98,0.89,0.82}0.30" in text
    )
    assert text.index("coordinates {(0,0.5000)}") < text.index("coordinates {(0,0.3000)}")
    (row,) = csv.DictReader(io.StringIO(joined_csv([exhibit], study.results)))
    assert float(row[f"{grouped('50%', 'down')} change low"]) == -0.2


def test_studies_side_by_side_are_exported_masked_and_only_as_tables(private_home, tmp_path):
    (file,) = api.export(["tiny", "private"], "latex", tmp_path / "both.tex", home=private_home)
    text = file.read_text()
    for title in (*(f"MALTO's Table {n}" for n in range(2, 7)), "Figure 1", "Figure 2", "ClinicIA's Table 2"):
        assert title in text
    secrets = canaries.secrets_of(StudyResults.open(Store(private_home), "private"))
    assert "Masked" in text
    assert not canaries.found_in([file], secrets)
    with pytest.raises(api.UserError, match="Only csv and latex set studies side by side"):
        api.export(["tiny", "private"], "html", tmp_path / "both.html", home=private_home)


def test_a_saved_table_masks_a_private_study_that_only_stands_beside_the_pages(private_home):
    public, private = (StudyResults.open(Store(private_home), name) for name in ("tiny", "private"))
    studies = finished(public), finished(private)
    for view, given in (
        (malto.by_class, malto.Tabulated(studies, "question", "logistic")),
        (clinicia.scores, studies),
    ):
        exhibit = made_by(view, given)
        assert private_studies(exhibit, public) == [private]
        masked = masked_exhibit(exhibit, public).table
        assert not masked.Model.equals(exhibit.table.Model)
        assert as_text(masked.iloc[:, 2:]).equals(as_text(exhibit.table.iloc[:, 2:]))
