"""Audit as an outsider must: learn on a study of one's own, then judge a model of unknown roles."""

import numpy as np

from unlearnscope.audit.cohort import Cohort
from unlearnscope.audit.design import Design
from unlearnscope.audit.logistic import logistic
from unlearnscope.audit.validation import Predictions
from unlearnscope.errors import UserError


def transfer(known: Design, known_roles: np.ndarray, target: Design, cohort: Cohort) -> Predictions:
    """The target's roles, in `cohort`, serve only to score the result.

    Each side is standardised on its own texts, which needs no labels.
    """
    if known.names != target.names or known.heads:
        raise UserError("An audit carries over only with the recipe best, between models of the same shape.")
    (ours,), (theirs,) = (
        design.blocks(known_roles[None], np.ones(design.fixed.shape[1], dtype=bool))
        for design in (known, target)
    )
    train = np.arange(ours.shape[-1] + theirs.shape[-1]) < len(known_roles)
    labels = np.pad(known_roles, (0, theirs.shape[-1]))[None]
    logits = logistic([np.concatenate([ours, theirs], axis=-1)], labels, train)[0]
    return Predictions(cohort, cohort.pool(logits) if target.pooled else logits)
