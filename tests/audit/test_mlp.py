"""MALTO's MLP."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

import synthetic
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import RoleAssignment

ASSIGNMENT = RoleAssignment(
    np.array([0] * 14 + [1] * 6 + [2] * 5), np.arange(25), fold_count=2, seed=3
)  # unequal folds
TRACE = synthetic.noise_trace(25)
FEATURE_SETS = [malto(TRACE, k=2), malto(TRACE, families=("logit",))]


def chances(fit):
    return softmax(
        [Predictions.fit(features, ASSIGNMENT, fit=fit).logits for features in FEATURE_SETS], axis=1
    )


def test_it_is_the_papers_network(monkeypatch):
    train, epochs = ASSIGNMENT.folds() != 0, 40
    monkeypatch.setattr(mlp, "EPOCHS", epochs)
    features = FEATURE_SETS[1].prepared(ASSIGNMENT.roles, train)
    inputs, labels = torch.tensor(features.T), torch.tensor(ASSIGNMENT.roles[train])
    model = mlp.seeded_network(inputs.shape[1], seed=3)
    optimizer = torch.optim.Adam(model.parameters(), mlp.RATE)
    for masks in mlp.dropout_masks(len(labels), 3, epochs, "cpu"):
        states, unused = inputs[train], iter(masks)
        for layer in model:
            states = states * next(unused).T if isinstance(layer, nn.Dropout) else layer(states)
        optimizer.zero_grad()
        nn.functional.cross_entropy(states, labels, weight=1 / labels.bincount()).backward()
        optimizer.step()
    expected = model.eval()(inputs[~train]).detach().numpy().T
    (logits,) = next(mlp.Mlp(seed=3)(FEATURE_SETS[1], ASSIGNMENT.roles[None], train))
    np.testing.assert_allclose(softmax(logits, axis=0), softmax(expected, axis=0), atol=0.01)


def test_dropout_drops_a_fifth_and_keeps_the_mean():
    first, second = mlp.dropout_masks(100, 0, 2, "cpu")
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


def test_a_study_made_on_an_absent_gpu_trains_on_the_cpu():
    assert mlp.Mlp.on("cuda:99", seed=3) == mlp.Mlp("cpu", 3)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_the_gpu_gives_the_cpus_predictions():
    gpu = mlp.Mlp.on("auto", seed=0)
    assert gpu.device == "cuda"
    np.testing.assert_allclose(chances(gpu), chances(mlp.Mlp()), atol=0.02)
