"""The ablation grid, against scikit-learn pipelines and torch MLPs fitted one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import nn

from speed.harness import Options, Race
from unlearnscope.audit.classifiers import mlp
from unlearnscope.audit.classifiers.grid import logistic_grid
from unlearnscope.audit.classifiers.kernels import one_thread
from unlearnscope.audit.classifiers.logistic import INVERSE_PENALTY, softmax
from unlearnscope.audit.classifiers.validation import Predictions, training_sets
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import family_ablations, k_sweep, malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.variant import Variant
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import install_example
from unlearnscope.study.settings import Split

TEXTS = 300
LINEAR_TOLERANCE, MLP_TOLERANCE = 0.02, 0.01  # of any one held-out probability
_NOISE = 0.5  # in SDs of each statistic
_STATISTICS = ("gate_gradient", "head_entropy", "head_focus", "layer", "transition", "logit")


def example_traces(texts: int, *checkpoints: str) -> tuple[RoleAssignment, list[Trace]]:
    """The example study's real traces of SmolLM2-135M, drawn up to `texts` within each role.

    Noise makes the copies differ. Every statistic keeps its variance, which decides if it is filtered out.
    """
    with TemporaryDirectory() as home:
        install_example(store := Store(home))
        results = StudyResults.open(store, "example")
        roles, traces = (
            results.assignment.roles,
            [results.trace(one, "question+answer") for one in checkpoints],
        )
    draw, identities = np.random.default_rng(0), np.arange(texts) // 2
    assignment = RoleAssignment(identities % 3, identities)
    rows = [draw.choice(np.flatnonzero(roles == role)) for role in assignment.roles]

    def noisy(values: np.ndarray) -> np.ndarray:
        spread = values - values.mean(0) + _NOISE * values.std(0) * draw.normal(size=values.shape)
        return (values.mean(0) + spread / np.hypot(1, _NOISE)).astype(np.float32)

    drawn = [trace.take(rows) for trace in traces]
    return assignment, [
        replace(one, **{name: noisy(getattr(one, name)) for name in _STATISTICS}) for one in drawn
    ]


def _folds(
    feature_set: FeatureSet, assignment: RoleAssignment, labels: np.ndarray, split: Split
) -> Iterator[tuple[np.ndarray, np.ndarray, Pipeline]]:
    """Each fold's training texts, its raw features [texts, features], and their preparation."""
    for train in training_sets(assignment, split):
        features = np.vstack(
            [feature_set.fixed, *(feature_set.heads.build(labels[None], train) if feature_set.heads else ())]
        ).T
        yield train, features, make_pipeline(VarianceThreshold(feature_set.min_variance), StandardScaler())


def with_scikit_learn(feature_set: FeatureSet, assignment: RoleAssignment, labels: np.ndarray) -> np.ndarray:
    """Held-out logits [3, texts], on one thread as ours are."""
    logits = np.empty((3, len(labels)), dtype=np.float32)
    with one_thread():
        for train, features, preparation in _folds(feature_set, assignment, labels, "identity"):
            steps = [step for _, step in preparation.steps]
            if feature_set.weights is not None:
                steps.append(_weighting(feature_set.weights.astype(np.float32), preparation[0]))
            regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
            pipeline = make_pipeline(*steps, regression).fit(features[train], labels[train])
            logits[:, ~train] = pipeline.decision_function(features[~train]).T
    return assignment.pool(logits) if feature_set.pooled else logits


def _weighting(weights: np.ndarray, selection: VarianceThreshold) -> FunctionTransformer:
    return FunctionTransformer(lambda features: features * weights[selection.get_support()])


class _GivenDropout(nn.Module):
    """Our masks, made in advance, so that the answers can be compared. It is cheaper than drawing them."""

    def __init__(self, masks: torch.Tensor) -> None:
        super().__init__()
        self._masks = iter(masks)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return states * next(self._masks) if self.training else states


def with_torch(
    feature_set: FeatureSet,
    assignment: RoleAssignment,
    split: Split,
    masks: dict[int, torch.Tensor],
    device: str,
) -> np.ndarray:
    logits = np.full((3, len(assignment.roles)), np.nan, dtype=np.float32)
    for train, features, preparation in _folds(feature_set, assignment, assignment.roles, split):
        inputs = torch.tensor(preparation.fit(features[train]).transform(features), device=device)
        seen, labels = inputs[np.flatnonzero(train)], torch.tensor(assignment.roles[train], device=device)
        blocks = iter(masks[len(seen)].unbind(1))
        layers = mlp.seeded_network(inputs.shape[1], assignment.seed)
        model = nn.Sequential(
            *(_GivenDropout(next(blocks)) if isinstance(layer, nn.Dropout) else layer for layer in layers)
        ).to(device)
        loss = nn.CrossEntropyLoss(weight=1 / labels.bincount())
        optimizer = torch.optim.Adam(model.parameters(), mlp.RATE, fused=True)
        for _ in range(mlp.EPOCHS):
            optimizer.zero_grad()
            loss(model(seen), labels).backward()
            optimizer.step()
        with torch.no_grad():
            logits[:, ~train] = model.eval()(inputs[np.flatnonzero(~train)]).T.cpu().numpy()
    return logits


def _designs(trace: Trace, variants: Sequence[Variant]) -> list[FeatureSet]:
    return [malto(trace, variant.k, variant.families) for variant in variants]


def _difference(ours: Sequence[Predictions], theirs: Sequence[np.ndarray]) -> float:
    return np.nanmax(np.abs(softmax(np.array([one.logits for one in ours])) - softmax(np.array(theirs))))


def _mlp_race(trace: Trace, assignment: RoleAssignment, grid: Sequence[Variant], device: str) -> Race:
    fit = mlp.Mlp.on(device)
    on_gpu = fit.device != "cpu"
    # The whole grid takes a CPU minutes, and the target is a GPU's.
    variants = grid if on_gpu else grid[::10]
    split: Split = "identity" if on_gpu else "random"
    counts = [int(train.sum()) for train in training_sets(assignment, split)]
    masks = {}
    for count in set(counts):
        epochs = mlp.dropout_masks(count, assignment.seed, mlp.EPOCHS, fit.device)
        masks[count] = torch.stack([one.mT for one in epochs])
    replace(fit, epochs=2).grid(_designs(trace, grid[:1]), assignment, split)  # loads torch's kernels
    return Race(
        "ablation-mlp",
        f"{len(variants)} of {len(grid)} settings x {len(counts)} folds, {len(trace)} texts, {fit.device}",
        lambda: fit.grid(_designs(trace, variants), assignment, split),
        lambda: [with_torch(one, assignment, split, masks, fit.device) for one in _designs(trace, variants)],
        _difference,
        MLP_TOLERANCE,
        10 if on_gpu else None,
        repeats=2,
    )


def races(options: Options) -> Iterator[Race]:
    assignment, (trace,) = example_traces(options.sized(TEXTS, least=30), "preference")
    settings = [Variant(families=families) for _, _, families in family_ablations()]
    grid = list(dict.fromkeys(settings + [Variant(k=k) for k in k_sweep(trace.gate_gradient.shape[2])]))
    yield Race(
        "ablation",
        f"{len(grid)} settings x {assignment.fold_count} folds of logistic regression, {len(trace)} texts",
        lambda: logistic_grid(trace, assignment, grid),
        lambda: [
            with_scikit_learn(feature_set, assignment, assignment.roles)
            for feature_set in _designs(trace, grid)
        ],
        _difference,
        LINEAR_TOLERANCE,
        10,
    )
    yield _mlp_race(trace, assignment, grid, options.device)
