"""Figures to read while a study runs. They have met no control and no test."""

import numpy as np

from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import UNSEEN
from unlearnscope.facts import ROLES


def recall_so_far(checkpoint: str, recall: np.ndarray, roles: np.ndarray) -> str:
    shares = [
        f"{recall[own].mean():.0%} of {own.sum()} {role} facts"
        for index, role in enumerate(ROLES)
        if (own := roles == index).any()
    ]
    return f"Provisional: {checkpoint} gives {', '.join(shares)}."


def attacks_so_far(checkpoint: str, scores: dict[str, np.ndarray], roles: np.ndarray) -> str | None:
    if UNSEEN not in roles:
        return None
    aucs = ", ".join(f"{name} {privacy_auc(own, roles):.2f}" for name, own in scores.items())
    return f"Provisional: {checkpoint}'s AUC of forget against unseen, where 0.50 is chance: {aucs}."
