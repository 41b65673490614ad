"""Audit as an outsider must: learn on a study of one's own, then judge a model of unknown roles."""

import numpy as np

from unlearnscope.audit.classifiers.logistic import logistic
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.errors import UserError


def transfer(
    known: FeatureSet, known_roles: np.ndarray, target: FeatureSet, assignment: RoleAssignment
) -> Predictions:
    """The target's roles, in `assignment`, serve only to score the result.

    Each side is standardised on its own texts, which needs no labels.
    """
    if known.names != target.names or known.heads:
        raise UserError("An audit carries over only with the recipe best, between models of the same shape.")
    (ours,), (theirs,) = (
        feature_set.blocks(known_roles[None], np.ones(feature_set.fixed.shape[1], dtype=bool))
        for feature_set in (known, target)
    )
    train = np.arange(ours.shape[-1] + theirs.shape[-1]) < len(known_roles)
    labels = np.pad(known_roles, (0, theirs.shape[-1]))[None]
    logits = logistic([np.concatenate([ours, theirs], axis=-1)], labels, train)[0]
    return Predictions(assignment, assignment.pool(logits) if target.pooled else logits)
