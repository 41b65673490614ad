"""Figures to read while a study runs. They have met no control and no test."""

import numpy as np

from unlearnscope.audit.classifiers.validation import privacy_auc
from unlearnscope.audit.roles import UNSEEN
from unlearnscope.facts import ROLES


def recall_so_far(checkpoint: str, recall: np.ndarray, roles: np.ndarray) -> str:
    shares = [
        f"{recall[rows].mean():.0%} of {rows.sum()} {role} facts"
        for index, role in enumerate(ROLES)
        if (rows := roles == index).any()
    ]
    return f"Provisional: {checkpoint} gives {', '.join(shares)}."


def attacks_so_far(checkpoint: str, scores: dict[str, np.ndarray], roles: np.ndarray) -> str | None:
    if UNSEEN not in roles:
        return None
    aucs = ", ".join(f"{name} {privacy_auc(by_fact, roles):.2f}" for name, by_fact in scores.items())
    return f"Provisional: {checkpoint}'s AUC of forget against unseen, where 0.50 is chance: {aucs}."
