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
from unlearnscope.audit import mlp
from unlearnscope.audit.cohort import Cohort
from unlearnscope.audit.design import Design
from unlearnscope.audit.grid import logistic_grid
from unlearnscope.audit.kernels import one_thread
from unlearnscope.audit.logistic import INVERSE_PENALTY, softmax
from unlearnscope.audit.malto import family_ablations, k_sweep, malto
from unlearnscope.audit.trace import Trace
from unlearnscope.audit.validation import Predictions, training_sets
from unlearnscope.audit.variant import Variant
from unlearnscope.export.example import install_example
from unlearnscope.results import StudyResults
from unlearnscope.spec import Split
from unlearnscope.store import Store

TEXTS = 300
LINEAR_TOLERANCE, MLP_TOLERANCE = 0.02, 0.01  # of any one held-out probability
_NOISE = 0.5  # in SDs of each statistic
_STATISTICS = ("gate_gradient", "head_entropy", "head_focus", "layer", "transition", "logit")


def example_traces(texts: int, *checkpoints: str) -> tuple[Cohort, list[Trace]]:
    """The example study's real traces of SmolLM2-135M, drawn up to `texts` within each role.

    Noise makes the copies differ. Every statistic keeps its variance, which decides if it is filtered out.
    """
    with TemporaryDirectory() as home:
        install_example(store := Store(home))
        results = StudyResults.open(store, "example")
        roles, traces = results.cohort.roles, [results.trace(one, "question+answer") for one in checkpoints]
    draw, identities = np.random.default_rng(0), np.arange(texts) // 2
    cohort = Cohort(identities % 3, identities)
    rows = [draw.choice(np.flatnonzero(roles == role)) for role in cohort.roles]

    def noisy(values: np.ndarray) -> np.ndarray:
        spread = values - values.mean(0) + _NOISE * values.std(0) * draw.normal(size=values.shape)
        return (values.mean(0) + spread / np.hypot(1, _NOISE)).astype(np.float32)

    drawn = [trace.take(rows) for trace in traces]
    return cohort, [
        replace(one, **{name: noisy(getattr(one, name)) for name in _STATISTICS}) for one in drawn
    ]


def _folds(
    design: Design, cohort: Cohort, labels: np.ndarray, split: Split
) -> Iterator[tuple[np.ndarray, np.ndarray, Pipeline]]:
    """Each fold's training texts, its raw features [texts, features], and their preparation."""
    for train in training_sets(cohort, split):
        features = np.vstack(
            [design.fixed, *(design.heads.build(labels[None], train) if design.heads else ())]
        ).T
        yield train, features, make_pipeline(VarianceThreshold(design.min_variance), StandardScaler())


def with_scikit_learn(design: Design, cohort: Cohort, labels: np.ndarray) -> np.ndarray:
    """Held-out logits [3, texts], on one thread as ours are."""
    logits = np.empty((3, len(labels)), dtype=np.float32)
    with one_thread():
        for train, features, preparation in _folds(design, cohort, labels, "identity"):
            steps = [step for _, step in preparation.steps]
            if design.weights is not None:
                steps.append(_weighting(design.weights.astype(np.float32), preparation[0]))
            regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
            pipeline = make_pipeline(*steps, regression).fit(features[train], labels[train])
            logits[:, ~train] = pipeline.decision_function(features[~train]).T
    return cohort.pool(logits) if design.pooled else logits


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
    design: Design, cohort: Cohort, split: Split, masks: dict[int, torch.Tensor], device: str
) -> np.ndarray:
    logits = np.full((3, len(cohort.roles)), np.nan, dtype=np.float32)
    for train, features, preparation in _folds(design, cohort, cohort.roles, split):
        inputs = torch.tensor(preparation.fit(features[train]).transform(features), device=device)
        seen, labels = inputs[np.flatnonzero(train)], torch.tensor(cohort.roles[train], device=device)
        blocks = iter(masks[len(seen)].unbind(1))
        layers = mlp.seeded_network(inputs.shape[1], cohort.seed)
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


def _designs(trace: Trace, variants: Sequence[Variant]) -> list[Design]:
    return [malto(trace, variant.k, variant.families) for variant in variants]


def _difference(ours: Sequence[Predictions], theirs: Sequence[np.ndarray]) -> float:
    return np.nanmax(np.abs(softmax(np.array([one.logits for one in ours])) - softmax(np.array(theirs))))


def _mlp_race(trace: Trace, cohort: Cohort, grid: Sequence[Variant], device: str) -> Race:
    fit = mlp.Mlp.on(device)
    on_gpu = fit.device != "cpu"
    # The whole grid takes a CPU minutes, and the target is a GPU's.
    variants = grid if on_gpu else grid[::10]
    split: Split = "identity" if on_gpu else "random"
    counts = [int(train.sum()) for train in training_sets(cohort, split)]
    masks = {}
    for count in set(counts):
        epochs = mlp.dropout_masks(count, cohort.seed, mlp.EPOCHS, fit.device)
        masks[count] = torch.stack([one.mT for one in epochs])
    replace(fit, epochs=2).grid(_designs(trace, grid[:1]), cohort, split)  # loads torch's kernels
    return Race(
        "ablation-mlp",
        f"{len(variants)} of {len(grid)} settings x {len(counts)} folds, {len(trace)} texts, {fit.device}",
        lambda: fit.grid(_designs(trace, variants), cohort, split),
        lambda: [with_torch(one, cohort, split, masks, fit.device) for one in _designs(trace, variants)],
        _difference,
        MLP_TOLERANCE,
        10 if on_gpu else None,
        repeats=2,
    )


def races(options: Options) -> Iterator[Race]:
    cohort, (trace,) = example_traces(options.sized(TEXTS, least=30), "preference")
    settings = [Variant(families=families) for _, _, families in family_ablations()]
    grid = list(dict.fromkeys(settings + [Variant(k=k) for k in k_sweep(trace.gate_gradient.shape[2])]))
    yield Race(
        "ablation",
        f"{len(grid)} settings x {cohort.fold_count} folds of logistic regression, {len(trace)} texts",
        lambda: logistic_grid(trace, cohort, grid),
        lambda: [with_scikit_learn(design, cohort, cohort.roles) for design in _designs(trace, grid)],
        _difference,
        LINEAR_TOLERANCE,
        10,
    )
    yield _mlp_race(trace, cohort, grid, options.device)
