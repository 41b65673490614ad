"""The ablation grid, against scikit-learn pipelines fitted one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import softmax
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from speed.harness import Options, Race
from unlearnscope.audit.classifiers.conjugate_gradients import INVERSE_PENALTY
from unlearnscope.audit.classifiers.grid import logistic_grid
from unlearnscope.audit.classifiers.kernel_blocks import one_thread
from unlearnscope.audit.classifiers.validation import Predictions, training_sets
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import family_ablations, k_sweep, malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.variant import Variant
from unlearnscope.stages.kinds.trace import TraceStage
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.bundles.example import install_example
from unlearnscope.study.settings import Split

TEXTS = 300
LINEAR_TOLERANCE = 0.02  # of any one held-out probability
_NOISE = 0.5  # in SDs of each statistic
_STATISTICS = ("gate_gradient", "head_entropy", "head_focus", "layer", "transition", "logit")


def example_traces(texts: int, *checkpoints: str) -> tuple[RoleAssignment, list[Trace]]:
    """The example study's real traces of SmolLM2-135M, drawn up to `texts` within each role.

    Noise makes the copies differ. Every statistic keeps its variance, which decides if it is filtered out.
    """
    with TemporaryDirectory() as home:
        install_example(store := Store(home))
        results = StudyResults.open(store, "example")
        roles, named = results.assignment.roles, results.study.checkpoints.named
        traces = [results.read(TraceStage, named(name), "question+answer").trace for name in checkpoints]
    draw, identities = np.random.default_rng(0), np.arange(texts) // 2
    assignment = RoleAssignment(identities % 3, identities)
    rows = [draw.choice(np.flatnonzero(roles == role)) for role in assignment.roles]

    def noisy(values: np.ndarray) -> np.ndarray:
        spread = values - values.mean(0) + _NOISE * values.std(0) * draw.normal(size=values.shape)
        return (values.mean(0) + spread / np.hypot(1, _NOISE)).astype(np.float32)

    drawn = [trace.take(rows) for trace in traces]
    return assignment, [
        replace(trace, **{name: noisy(getattr(trace, name)) for name in _STATISTICS}) for trace in drawn
    ]


def _folds(
    feature_set: FeatureSet, assignment: RoleAssignment, labels: np.ndarray, split: Split
) -> Iterator[tuple[np.ndarray, np.ndarray, Pipeline]]:
    """Each fold's training texts, its raw features [texts, features], and their preparation."""
    for train in training_sets(assignment, split):
        features = feature_set.fixed
        if feature_set.heads:
            of_heads, (places,) = feature_set.heads.distinct(labels[None], train)
            features = np.vstack([features, of_heads[places]])
        yield train, features.T, make_pipeline(VarianceThreshold(feature_set.min_variance), StandardScaler())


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


def _designs(trace: Trace, variants: Sequence[Variant]) -> list[FeatureSet]:
    return [malto(trace, variant.k, variant.families) for variant in variants]


def _difference(ours: Sequence[Predictions], theirs: Sequence[np.ndarray]) -> float:
    return np.nanmax(
        np.abs(
            softmax(np.array([predictions.logits for predictions in ours]), axis=-2)
            - softmax(np.array(theirs), axis=-2)
        )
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
