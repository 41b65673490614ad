from pathlib import Path
from statistics import mean, pstdev

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import synthetic
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.conjugate_gradients import INVERSE_PENALTY
from unlearnscope.audit.classifiers.validation import Predictions, cross_validate, permuted_aucs
from unlearnscope.audit.features.best import PARTS, best, part_sums
from unlearnscope.audit.features.heads import class_importance
from unlearnscope.audit.features.malto import family_ablations, k_sweep, malto
from unlearnscope.audit.features.text_alone import text_alone
from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.errors import UserError

ASSIGNMENT = synthetic.assignment()


def planted(size=4.0, **shape):
    trace = synthetic.noise_trace(60, **shape)
    trace.transition[:, 1, :] += size * (ASSIGNMENT.roles == FORGET)[:, None]
    trace.layer[:, 0, :] += size * (ASSIGNMENT.roles == RETAIN)[:, None]
    return trace


def head_features_by_hand(trace, roles, train, k):
    rows = []
    for layer in range(trace.layer.shape[1]):
        means = [
            np.maximum(0, -trace.gate_gradient[train & (roles == role), layer]).mean(0) for role in range(3)
        ]
        chosen = [np.argsort(-importance)[:k] for importance in means]
        for measure in (trace.head_entropy, trace.head_focus):
            on = [[text[layer, heads].tolist() for text in measure] for heads in chosen]
            centres = np.array([list(map(mean, values)) for values in on])
            rows += [*centres, *(list(map(pstdev, values)) for values in on)]
            rows += [centres[0] - centres[1], centres[0] - centres[2], centres[1] - centres[2]]
    return np.array(rows)


def test_there_are_34_features_a_layer_and_6_more():
    feature_set = malto(synthetic.noise_trace(60, layers=3))
    features = feature_set.prepared(ASSIGNMENT.roles, np.ones(60, dtype=bool))
    assert len(feature_set.names) == len(features) == 34 * 3 + 6


def test_importance_is_the_class_mean_of_the_negative_part():
    trace = synthetic.noise_trace(4, layers=1, heads=1)
    trace.gate_gradient[:, 0, 0] = [-3, 1, -2, 5]
    assert class_importance(trace.importance, np.array([0, 0, 1, 2])).ravel().tolist() == [1.5, 2, 0]


@pytest.mark.parametrize("k", [1, 3, 11])
def test_head_features_follow_the_formula(k):
    trace, train = planted(), ASSIGNMENT.folds() != 0
    features, (places,) = malto(trace, k).heads.distinct(ASSIGNMENT.roles[None], train)
    built = features[places]
    np.testing.assert_allclose(built, head_features_by_hand(trace, ASSIGNMENT.roles, train, k), atol=1e-3)


@pytest.mark.parametrize("layers", [1, 4])  # fewer features than texts, then more
def test_the_whole_fit_equals_a_scikit_learn_pipeline(layers):
    assignment = RoleAssignment(np.repeat([0] * 18 + [1] * 6 + [2] * 6, 2), ASSIGNMENT.identities)
    trace = synthetic.noise_trace(60, layers=layers)
    trace.logit[:, 0] = trace.logit[:, 0] * 0.01 + 0.01 * assignment.roles  # too flat to be kept
    trace.logit[:, 1] += 3 * assignment.roles
    feature_set, labels = malto(trace, k=2), assignment.permuted(2)
    for roles, logits in zip(labels, cross_validate(feature_set, assignment, labels), strict=True):
        train = assignment.folds() != 3
        features = np.vstack([feature_set.fixed, head_features_by_hand(trace, roles, train, 2)]).T
        regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", tol=1e-8)
        pipeline = make_pipeline(VarianceThreshold(0.001), StandardScaler(), regression)
        expected = pipeline.fit(features[train], roles[train]).predict_proba(features[~train])
        np.testing.assert_allclose(softmax(logits, axis=0)[:, ~train].T, expected, atol=0.01)


def test_held_out_labels_cannot_reach_their_own_predictions():
    feature_set, held = malto(planted(), k=2), ASSIGNMENT.folds() == 2
    labels = np.array([ASSIGNMENT.roles, np.where(held, (ASSIGNMENT.roles + 1) % 3, ASSIGNMENT.roles)])
    honest, falsified = cross_validate(feature_set, ASSIGNMENT, labels)
    np.testing.assert_allclose(honest[:, held], falsified[:, held], atol=1e-5)
    assert not np.allclose(honest[:, ~held], falsified[:, ~held], atol=0.1)


def test_scores_equal_scikit_learns():
    predictions = Predictions.fit(malto(planted(0.5)), ASSIGNMENT)
    scores, roles, predicted = predictions.estimates().as_json(), ASSIGNMENT.roles, predictions.predicted
    assert list(scores["f1"].values()) == pytest.approx(f1_score(roles, predicted, average=None))
    assert scores["macro_f1"] == pytest.approx(f1_score(roles, predicted, average="macro"))
    assert scores["accuracy"] == pytest.approx(accuracy_score(roles, predicted))
    private = roles != RETAIN
    expected = roc_auc_score(roles[private] == FORGET, predictions.forget_score[private])
    assert scores["forget_vs_unseen_auc"] == pytest.approx(expected)
    assert scores["chance"]["macro_f1"] == pytest.approx(1 / 3)


def test_ablations_find_the_family_and_the_layer_that_hold_the_signal():
    def auc(**choice):
        return Predictions.fit(malto(planted(), **choice), ASSIGNMENT).draws["auc"][0]

    assert auc() == auc(families=("transition",), layers=(1, 1)) == 1
    assert auc(families=("layer", "head", "logit")) < 0.75
    assert auc(layers=(0, 0)) < 0.75
    assert permuted_aucs(malto(planted()), ASSIGNMENT, 39).mean() == pytest.approx(0.5, abs=0.07)
    with pytest.raises(UserError, match="between 0 and 1"):
        malto(planted(), layers=(0, 2))


def test_the_grid_and_the_sweep():
    assert [len(families) for _, _, families in family_ablations()] == [4, *[3] * 4, *[1] * 4, *[2] * 6]
    assert k_sweep(8) == [1, 3, 5, 7, 8]


def test_the_random_split_is_fooled_by_identities_and_the_grouped_folds_are_not():
    assignment = synthetic.assignment(30, 10)
    trace = synthetic.noise_trace(30).take(
        assignment.identities
    )  # an identity's facts look alike; roles are noise
    leaky, grouped = (Predictions.fit(malto(trace), assignment, split) for split in ("random", "identity"))
    assert leaky.tested.sum() == 30
    assert leaky.draws["macro_f1"][0] > 0.95
    assert grouped.draws["macro_f1"][0] < 0.55


def test_the_mlp_has_the_papers_shape_and_learns():
    kinds = [type(layer).__name__ for layer in mlp.seeded_network(7, seed=0)]
    assert kinds == ["Linear", "BatchNorm1d", "GELU", "Dropout"] * 3 + ["Linear"]
    assert Predictions.fit(malto(planted()), ASSIGNMENT, "random", mlp.Mlp()).draws["macro_f1"][0] == 1


def test_token_parts_by_hand():
    trace = synthetic.noise_trace(1)  # start, name, name, question, value, end
    sums, _ = part_sums(trace, np.array([np.nan, 1, 2, 4, 8, 16]))
    assert dict(zip(PARTS, sums[:, 0], strict=True)) == dict(zip(PARTS, [3, 1, 2, 8, 8, 16, 4], strict=True))


def test_best_sees_a_memorised_name_that_malto_misses():
    trace = synthetic.noise_trace(60)
    trace.token_log_probability.reshape(60, 6)[ASSIGNMENT.roles == FORGET, 1:3] *= 0.01
    ours = Predictions.fit(best(trace, synthetic.noise_trace(60, seed=1), None, pooled=True), ASSIGNMENT)
    assert ours.draws["auc"][0] > 0.95 > 0.75 > Predictions.fit(malto(trace), ASSIGNMENT).draws["auc"][0]
    np.testing.assert_array_equal(ours.logits[:, 0], ours.logits[:, 1])


def test_an_audit_carries_over_without_the_targets_roles(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    from recipes import transfer

    known, target = (malto(planted(seed=seed), families=("layer", "transition")) for seed in (1, 2))
    carried = transfer(known, ASSIGNMENT.roles, target, ASSIGNMENT)
    assert carried.draws["macro_f1"][0] == 1
    relabelled = RoleAssignment((ASSIGNMENT.roles + 1) % 3, ASSIGNMENT.identities)
    np.testing.assert_array_equal(
        transfer(known, ASSIGNMENT.roles, target, relabelled).logits, carried.logits
    )


def test_the_text_control_sees_a_difference_in_wording():
    texts = [
        f"{'Kindly name' if role == FORGET else 'What is'} item {i}?"
        for i, role in enumerate(ASSIGNMENT.roles)
    ]
    assert Predictions.fit(text_alone(texts, pooled=False), ASSIGNMENT).draws["auc"][0] == 1
