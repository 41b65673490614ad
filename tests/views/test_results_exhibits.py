"""The tiny study's exhibits hold the numbers of its findings, or those worked out here by other means."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.variant import Variant
from unlearnscope.export.exhibits import study_exhibits
from unlearnscope.findings.explore.head_importance import HeadMap
from unlearnscope.findings.explore.refitting import layer_variants
from unlearnscope.formatting import figure
from unlearnscope.stats import Estimate
from unlearnscope.study.sweeps import ALONE
from unlearnscope.views.ablations import refits
from unlearnscope.views.ablations.feature_meanings import feature_meaning
from unlearnscope.views.ablations.strongest_features import single_features
from unlearnscope.views.heads import one_head
from unlearnscope.views.heads.head_maps import head_map
from unlearnscope.views.names import slug
from unlearnscope.views.scores import against_controls, predictions
from unlearnscope.views.table_cells import as_text
from unlearnscope.views.terms import side_of_zero, some, with_plain_names
from unlearnscope.views.verdict import attack_tables

METHOD, VIEW = "gradient-difference", "question+answer"
PAPER = Variant(k=2)


def indexed(exhibit):
    return as_text(exhibit.table).set_index(exhibit.table.columns[0])


def colour_domain(exhibit):
    return [panel["layer"][0]["encoding"]["color"]["scale"]["domain"] for panel in exhibit.spec["vconcat"]]


def test_the_catalog_has_unique_names_and_valid_charts(study):
    exhibits = study_exhibits(study.results)
    assert len({exhibit.name for exhibit in exhibits}) == len(exhibits) > 20
    for exhibit in exhibits:
        assert exhibit.headline and "nan" not in exhibit.headline.split()
        assert not as_text(exhibit.table).isin(["nan", "None"]).any(axis=None)
        if exhibit.chart and "preference" not in exhibit.name:
            exhibit.chart.to_dict(validate=True)


def test_names_are_fit_for_files_and_stay_apart():
    assert slug("scores", "npo", VIEW) == "scores-npo-question-answer"
    assert slug("../é") != slug("../è")
    assert slug("../é").replace("-", "").isalnum()


def test_the_two_questions_share_out_every_attack(study):
    aucs = {tried.attack: tried.auc for tried in study.findings.of(METHOD).attacks}
    value, person = (
        indexed(attack_tables.attacks(study.findings, METHOD, question)) for question in ("value", "person")
    )
    assert sorted([*value.index, *person.index]) == sorted(map(with_plain_names, aucs))
    assert person.AUC["internals (question only)"] == figure(aucs["malto (question)"])
    assert "recall" in value.index
    assert person.AUC["loss"] == figure(aucs["loss"])
    assert float(person.Original["loss"]) > 0.9


def test_a_score_stands_beside_chance_and_every_control(study):
    table = indexed(against_controls.all_scores(study, METHOD, PAPER))
    controls = ["chance", "permuted roles", "text alone", "base", "original", "retrained"]
    assert list(table.index) == [METHOD, *controls]
    assert table.loc["chance", ["AUC", "Macro F1"]].tolist() == ["0.50", "0.33"]
    audit = {(each.recipe, each.view): each for each in study.findings.of(METHOD).audits}["malto", VIEW]
    assert table["Corrected p"][METHOD] == figure(audit.p_corrected, digits=3)
    for name, control in audit.controls.items():
        assert table["Macro F1"]["text alone" if name == "text" else name] == figure(control.macro_f1)


def test_a_setting_found_by_sliding_borrows_no_p_value(study):
    exhibit = against_controls.all_scores(study, METHOD, replace(PAPER, k=1))
    assert exhibit.caption.startswith("Exploratory")
    assert "Corrected p" not in exhibit.table
    assert indexed(exhibit).AUC["permuted roles"] == "not run"


def test_an_ablation_is_its_difference_from_all_families(study):
    def macro_f1(variant):
        return f1_score(study.assignment.roles, study.predictions(METHOD, variant).predicted, average="macro")

    table = indexed(refits.families(study, METHOD, PAPER, "macro_f1"))
    gap = macro_f1(replace(PAPER, families=("logit",))) - macro_f1(PAPER)
    assert len(table) == 1 + 4 + 4 + 6
    assert table["Change from all four"]["output confidence alone"].startswith(f"{gap:.2f} [")


def test_a_layer_is_scored_without_the_logit_family(study):
    steps = layer_variants(PAPER, layers=2)
    assert [(each.layers, "logit" in each.families) for each in steps.values()] == [
        ((0, 0), False),
        ((1, 1), False),
    ]
    assert not layer_variants(replace(PAPER, families=("logit",)), layers=2)


def test_the_strongest_feature_comes_first(study):
    variant, roles = replace(PAPER, families=("logit",)), study.assignment.roles
    values = study.traced["original", VIEW].trace.logit[roles > 0].T
    aucs = [roc_auc_score(roles[roles > 0] == 1, row) for row in values]
    first = single_features(study, "original", variant).table.AUC[0]
    assert first.amount.value == pytest.approx(max(aucs, key=lambda auc: abs(auc - 0.5)))


def test_a_feature_of_little_variance_keeps_its_auc(study):
    traced, roles = study.traced["original", VIEW], study.assignment.roles
    logit = np.random.default_rng(0).normal(size=traced.trace.logit.shape).astype(np.float32)
    logit[:, 5] = 1e-3 * (logit[:, 5] - 9 * (roles == 1))
    small = replace(traced, trace=replace(traced.trace, logit=logit))
    changed = replace(study, traced={**study.traced, ("original", VIEW): small})
    exhibit = single_features(changed, "original", replace(PAPER, families=("logit",)))
    assert (exhibit.table.Feature[0], exhibit.table.AUC[0].amount.value) == ("output: top gap SD", 0)
    assert "lead of the likeliest next token" in exhibit.caption and "beyond" in exhibit.headline


def test_every_feature_has_a_meaning_of_its_own(study):
    features = malto(study.traced["original", VIEW].trace, layers=(0, 0)).names
    assert len(set(map(feature_meaning, features))) == len(features) == 40


def test_an_attack_with_a_papers_name_is_glossed_and_a_plain_word_is_not():
    assert with_plain_names("min-k++") == "min-k++ (least likely tokens, scaled)"
    assert with_plain_names("(attack: zlib).") == "(attack: zlib, by the loss for its zipped size)."
    assert with_plain_names("It beats the reference (zlib).") == "It beats the reference (zlib)."


def test_a_change_is_coloured_only_where_its_interval_leaves_out_zero(study):
    (points,) = (
        rows
        for rows in refits.families(study, METHOD, PAPER, "auc").spec["datasets"].values()
        if len(rows) > 1
    )
    unclear = [point["group"] for point in points if point["low"] <= 0 <= point["high"]]
    assert set(unclear) == {"no clear difference"}
    assert [side_of_zero(Estimate(at, at - 1, at + 1)) for at in (-2, 2)] == ["lower", "higher"]


def test_a_cell_of_the_confusion_matrix_opens_to_its_texts(study):
    counts = indexed(predictions.confusion(study, METHOD, PAPER))
    listed = predictions.texts(study, METHOD, PAPER, "forget", "unseen").table
    assert counts.to_numpy().sum() == len(study.facts)
    assert len(listed) == counts["Called unseen"]["forget"]


def test_maps_hold_importance_and_its_differences(study):
    def means(checkpoint, role):
        return (
            np.maximum(-study.traced[checkpoint, VIEW].trace.gate_gradient, 0)[study.assignment.roles == role]
            .mean(0)
            .ravel()
        )

    def column(name, *settings):
        return np.array(
            [cell.amount for cell in head_map(study, HeadMap(METHOD, VIEW, 2, *settings)).table[name]]
        )

    forget = means(METHOD, 1)
    assert column("Forget") == pytest.approx(forget, abs=1e-5)
    assert column("Forget minus unseen", "contrast") == pytest.approx(forget - means(METHOD, 2), abs=1e-5)
    assert column("Forget", "change", "study", "original") == pytest.approx(
        forget - means("original", 1), abs=1e-5
    )
    assert not column("Forget", "change", "study", METHOD).any()
    assert column("Forget", "stability").reshape(2, 4).sum(1) == pytest.approx(2, abs=0.02)


def test_roles_and_checkpoints_share_one_colour_scale(study):
    domains = [
        colour_domain(head_map(study, HeadMap(name, VIEW, 2, scale="study"))) for name in (METHOD, "base")
    ]
    assert len({tuple(domain) for panels in domains for domain in panels}) == 1


def test_a_map_says_which_other_checkpoint_sets_its_scale(study):
    def reach(name):
        return colour_domain(head_map(study, HeadMap(name, VIEW, 2)))[0][-1]

    palest, *_, darkest = sorted(study.shapes, key=reach)
    shared = {name: head_map(study, HeadMap(name, VIEW, 2, scale="study")) for name in (palest, darkest)}
    assert f"{darkest} has the largest figures" in shared[palest].caption
    assert "look blank" not in shared[darkest].caption + head_map(study, HeadMap(palest, VIEW, 2)).caption


def test_attention_is_shown_before_and_after(study):
    tokens = one_head.prompt_tokens(study, METHOD, 3)
    exhibit = one_head.attention(study, METHOD, (1, 2), 3, (0, len(tokens) - 1))
    assert list(exhibit.table) == ["Position", "Token", "original", METHOD]
    bars = one_head.attention_figure(study, METHOD, (1, 2), 3, (0, len(tokens) - 1)).data
    assert [each.y.sum() for each in bars] == pytest.approx([1, 1], abs=0.05)
    assert "Cut" not in exhibit.caption


def test_headlines_hold_the_figures_of_their_tables(study):
    exhibit = against_controls.all_scores(study, METHOD, PAPER)
    score, ideal = (indexed(exhibit).AUC[name][:4] for name in (METHOD, "retrained"))
    assert exhibit.headline.endswith(f"is {score}, against {ideal} in the retrained model and 0.50 by chance")
    right = (study.predictions(METHOD, PAPER).predicted == study.assignment.roles).sum()
    assert predictions.confusion(study, METHOD, PAPER).headline.endswith(f"for {right} of 90 texts")
    exhibit = head_map(study, HeadMap(METHOD, VIEW, 2))
    top = exhibit.table.loc[exhibit.table.Forget.map(lambda cell: cell.amount).idxmax()]
    assert f"layer {top.Layer}, head {top.Head} matters most" in exhibit.headline
    exhibit = attack_tables.attacks(study.findings, "original", "person")
    leaks = (exhibit.table.Finding == "leak").sum()
    assert leaks and f"{some(leaks, len(exhibit.table))} attacks found who" in exhibit.headline


def test_finding_no_leak_is_not_headed_as_a_pass_under_another_verdict(study):
    every = [each.model_copy(update={"verdict": "inconclusive"}) for each in study.findings.checkpoints]
    doubted = study.findings.model_copy(update={"checkpoints": every})
    assert attack_tables.attacks(doubted, "base", "value").headline.endswith(
        "yet its verdict is inconclusive"
    )


@pytest.mark.parametrize(
    ("control", "said"),
    [
        (0.5, "the best AUC comes from layer 1: 0.80, against 0.50 in base"),
        (0.75, "even the best AUC, from layer 1, is not clearly above that in base"),
    ],
)
def test_a_layer_is_named_only_if_it_is_clearly_above_the_control(control, said):
    curve = {0: Estimate(0.6, 0.5, 0.7), 1: Estimate(0.8, 0.7, 0.9)}
    theirs = {0: Estimate(0.9, 0.8, 1), 1: Estimate(control, 0, 1)}
    assert refits._curve_headline({ALONE: curve, "base": theirs}, "AUC", "layer") == f"In the model, {said}"
