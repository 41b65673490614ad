"""The fit that predicts roles, against scikit-learn, and what is said of its limits."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from synthetic import noise_trace
from unlearnscope.audit import prediction
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.relabeling import refit
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.malto import malto
from unlearnscope.facts import Fact, UnassignedRow

ROLES = np.repeat([0, 1, 2], [30, 8, 12])
GIVEN, K = len(ROLES), 2


@pytest.fixture(scope="module")
def trace():
    """The further texts would choose other heads, keep another feature and set another scale."""
    trace = noise_trace(GIVEN + 10)
    trace.logit[:GIVEN, 0] *= 1e-3
    trace.layer[GIVEN:] += 1
    trace.gate_gradient[GIVEN:, :, 0] = -100
    return trace


def papers_features(trace):
    columns = [trace.layer.reshape(len(trace), -1), trace.transition.reshape(len(trace), -1), trace.logit]
    importance = np.maximum(-trace.gate_gradient[:GIVEN], 0)
    for layer in range(importance.shape[1]):
        chosen = [np.argsort(-importance[role == ROLES, layer].mean(0))[:K] for role in range(3)]
        for measure in (trace.head_entropy[:, layer], trace.head_focus[:, layer]):
            means = [measure[:, heads].mean(1) for heads in chosen]
            columns += [*means, *(measure[:, heads].std(1) for heads in chosen)]
            columns += [first - second for first, second in combinations(means, 2)]
    return np.column_stack(columns).astype(float)


def test_the_probabilities_are_scikit_learns(trace):
    features = papers_features(trace)
    regression = LogisticRegression(C=0.1, class_weight="balanced", tol=1e-8, max_iter=5000)
    reference = make_pipeline(VarianceThreshold(0.001), StandardScaler(), regression)
    expected = reference.fit(features[:GIVEN], ROLES).predict_proba(features[GIVEN:])
    logits = prediction.further_logits(malto(trace, K), ROLES, refit)
    np.testing.assert_allclose(softmax(logits, axis=1), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("features", "fit"),
    [(malto, refit), (malto, mlp.Mlp()), (lambda trace: best(trace, None, None, False), refit)],
)
def test_no_prediction_depends_on_the_other_unassigned_facts(trace, features, fit, monkeypatch):
    monkeypatch.setattr(mlp, "EPOCHS", 6)
    together = prediction.further_logits(features(trace), ROLES, fit)
    alone = prediction.further_logits(features(trace.take([*range(GIVEN), GIVEN + 4])), ROLES, fit)
    np.testing.assert_allclose(alone[0], together[4], atol=0.01)
    assert np.abs(together[4] - together[5]).max() > 0.03


@pytest.mark.parametrize(
    ("level", "roles", "first"),
    [
        ("instance", ["retain", "forget", "retain", "", "unseen"], [2, 0, 0]),
        ("entity", ["forget", "forget", "forget", "forget", "unseen"], [1, 1.5, 0]),
    ],
)
def test_an_identity_pools_each_fact_that_was_read_once(level, roles, first):
    asked = [("a", "1?"), ("a", "2?"), ("a", "1?"), ("a", "long?"), ("b", "1?")]
    rows = [UnassignedRow("", who, (Fact(who, question=question),)) for who, question in asked]
    logits = np.array([[2, 0, 0], [0, 3, 0], [np.nan] * 3, [0, 0, 1]])
    probabilities = prediction.row_probabilities(rows, logits, level)
    assert prediction.likeliest(probabilities) == roles
    np.testing.assert_allclose(probabilities[0], softmax(first))


@pytest.mark.parametrize(
    ("change", "facts", "said"),
    [
        ({}, 2, []),
        ({"identity": "a"}, 2, ["1 identities have both"]),
        ({"language": "it"}, 2, ["have a language"]),
        ({"attribute": "pet"}, 2, ["have an attribute"]),
        ({"name": ""}, 2, ["having a name"]),
        ({}, 1, ["pools 2 facts a person"]),
    ],
)
def test_a_difference_that_makes_the_score_no_guide_is_named(change, facts, said):
    fact = Fact("a", name="Al", attribute="city", question="Where is Al?")
    unassigned = [replace(fact, **{"identity": "b", **change})] * facts
    caveats = list(prediction.differences([fact, fact], unassigned, "question", "entity"))
    assert len(caveats) == len(said) and all(map(str.__contains__, caveats, said))
