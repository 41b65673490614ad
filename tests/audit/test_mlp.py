"""MLPs trained as one batched model must give what the paper's network gives alone."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import synthetic
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.logistic import softmax
from unlearnscope.audit.classifiers.validation import Predictions, cross_validate
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.variant import Variant
from unlearnscope.records import unwatched
from unlearnscope.stages.audit import audit_tasks

ASSIGNMENT = RoleAssignment(
    np.array([0] * 14 + [1] * 6 + [2] * 5), np.arange(25), fold_count=2, seed=3
)  # unequal folds
TRACE = synthetic.noise_trace(25)
FEATURE_SETS = [malto(TRACE, k=2), malto(TRACE, families=("logit",))]
ALONE, TOGETHER = mlp.Mlp(epochs=4), mlp.Mlp(at_once=8, epochs=4)


def logits_of(predictions):
    return np.array([one.logits for one in predictions])


def test_the_batched_model_is_the_papers_network():
    train, epochs = ASSIGNMENT.folds() != 0, 40
    blocks = FEATURE_SETS[1].blocks(ASSIGNMENT.roles[None], train)
    inputs, labels = torch.tensor(blocks[0][0].T), torch.tensor(ASSIGNMENT.roles[train])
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
    found = mlp.Mlp(epochs=epochs)(blocks, ASSIGNMENT.roles[None], train, seed=3)[0]
    np.testing.assert_allclose(softmax(found), softmax(expected), atol=0.01)


def test_dropout_drops_a_fifth_and_keeps_the_mean():
    first, second = mlp.dropout_masks(100, 0, 2, "cpu")
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


def test_company_changes_no_result():
    alone = logits_of(Predictions.fit(feature_set, ASSIGNMENT, fit=ALONE) for feature_set in FEATURE_SETS)
    np.testing.assert_allclose(logits_of(TOGETHER.grid(FEATURE_SETS, ASSIGNMENT)), alone, atol=2e-3)
    labels = ASSIGNMENT.permuted(1)
    apart, batched = (
        cross_validate(FEATURE_SETS[0], ASSIGNMENT, labels, fit=fit) for fit in (ALONE, TOGETHER)
    )
    np.testing.assert_allclose(batched, apart, atol=2e-3)


@pytest.fixture
def batch_sizes(monkeypatch):
    """Of every batch that is tried, on a device that holds two MLPs."""
    sizes, train = [], mlp.Mlp._train

    def cramped(self, problems, seed):
        sizes.append(len(problems))
        if len(problems) > 2:
            raise torch.OutOfMemoryError
        return train(self, problems, seed)

    monkeypatch.setattr(mlp.Mlp, "_train", cramped)
    return sizes


def test_a_batch_that_does_not_fit_is_halved(batch_sizes):
    logits = logits_of(TOGETHER.grid(FEATURE_SETS * 2, ASSIGNMENT, "random"))
    assert batch_sizes == [4, 2, 2]
    np.testing.assert_array_equal(logits[:2], logits[2:])


def test_a_job_trains_its_mlps_together_and_stores_each_its_own(monkeypatch, batch_sizes):
    monkeypatch.setattr(mlp.Mlp, "on", lambda _: TOGETHER)
    results = SimpleNamespace(
        facts=range(25),
        assignment=ASSIGNMENT,
        study=SimpleNamespace(model=SimpleNamespace(device="auto")),
        record=SimpleNamespace(stages={}),
        feature_set=lambda _, variant: malto(TRACE, variant.k, variant.families),
        audit_slot=lambda _, variant: variant.slot(2, 4),
    )
    paper = Variant(classifier="mlp", split="random", k=2)
    tasks = audit_tasks(results, [("original", paper), ("original", replace(paper, families=("logit",)))])
    tables = [task.make().compute(unwatched).tables["predictions"] for task in tasks]
    assert batch_sizes == [2]
    expected = logits_of(ALONE.grid(FEATURE_SETS, ASSIGNMENT, "random"))
    np.testing.assert_allclose([table.to_numpy()[:, :3].T for table in tables], expected, atol=2e-3)


def test_a_study_made_on_an_absent_gpu_trains_on_the_cpu():
    assert mlp.Mlp.on("cuda:99").device == "cpu"


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_the_gpu_gives_the_cpus_predictions():
    gpu = mlp.Mlp.on("auto")
    assert gpu.device == "cuda"
    found, expected = (softmax(logits_of(fit.grid(FEATURE_SETS, ASSIGNMENT))) for fit in (gpu, mlp.mlp))
    np.testing.assert_allclose(found, expected, atol=0.02)
