"""Fit the paper's recipe under many settings at once, with each family prepared once a fold."""

from collections.abc import Sequence

import numpy as np

from unlearnscope.audit.classifiers.kernel_blocks import Block, Kernel, one_thread
from unlearnscope.audit.classifiers.logistic import fit_kernels
from unlearnscope.audit.classifiers.validation import Predictions, training_sets
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.variant import Variant
from unlearnscope.study.settings import Family, Split

_FamilyKey = tuple[Family, int, tuple[int, int] | None]  # a family, its k and its layers

_CELLS_AT_ONCE = 10_000_000  # of the kernels that are held together


def logistic_grid(
    trace: Trace, assignment: RoleAssignment, variants: Sequence[Variant], split: Split = "identity"
) -> list[Predictions]:
    """What `Predictions.fit` gives for each variant's k, families and layers."""
    settings = list(dict.fromkeys(map(_parts, variants)))
    parts = {part for setting in settings for part in setting}
    feature_sets = {(family, k, layers): malto(trace, k, (family,), layers) for family, k, layers in parts}
    logits = np.full((len(settings), 3, len(trace)), np.nan, dtype=np.float32)
    size = max(_CELLS_AT_ONCE // len(trace) ** 2, 1)
    with one_thread():
        for train in training_sets(assignment, split):
            blocks = {
                part: _block(feature_set, assignment.roles, train)
                for part, feature_set in feature_sets.items()
            }
            for start in range(0, len(settings), size):
                batch = slice(start, start + size)
                kernels = [Kernel([blocks[part] for part in setting]) for setting in settings[batch]]
                labels = np.tile(assignment.roles[train], (len(kernels), 1))
                logits[batch, :, ~train] = fit_kernels(kernels, labels)
    return [Predictions(assignment, logits[settings.index(_parts(variant))]) for variant in variants]


def _parts(variant: Variant) -> tuple[_FamilyKey, ...]:
    """Only the head family depends on k."""
    families = sorted(set(variant.families))
    return tuple((family, variant.k if family == "head" else 1, variant.layers) for family in families)


def _block(feature_set: FeatureSet, roles: np.ndarray, train: np.ndarray) -> Block:
    if not feature_set.heads:
        return Block(feature_set.kept_fixed(train)[0], train)
    features, (uses,) = feature_set.kept_heads(roles[None], train)
    return Block.repeated(features, uses, train)
