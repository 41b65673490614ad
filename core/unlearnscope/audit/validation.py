"""Cross-validate a classifier, score it by identity, and repeat the whole fit on permuted roles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from unlearnscope import stats
from unlearnscope.audit.cohort import FORGET, NEVER_TESTED, UNSEEN, Cohort
from unlearnscope.audit.design import Design
from unlearnscope.audit.logistic import logistic
from unlearnscope.facts import ROLES
from unlearnscope.records import Advance, unwatched
from unlearnscope.spec import Split

Fit = Callable[[Sequence[np.ndarray], np.ndarray, np.ndarray, int], np.ndarray]

THREE_WAY_PERMUTATIONS = 39  # they give a reference level only; the test that counts is forget against unseen
_CELLS_AT_ONCE = 4_000_000
# numpy and scipy each bring a pool of threads, and on matrices this small the pools only fight.
_BLAS = ThreadpoolController().select(user_api="blas")


def cross_validate(
    design: Design, cohort: Cohort, labels: np.ndarray, split: Split = "identity", fit: Fit = logistic
) -> np.ndarray:
    """Held-out logits [B, 3, texts] for `labels` [B, texts]; NaN for texts that are never held out."""
    folds = cohort.folds(split)
    logits = np.full((len(labels), 3, len(folds)), np.nan, dtype=np.float32)
    with _BLAS.limit(limits=1):
        for fold in np.unique(folds[folds != NEVER_TESTED]):
            train = folds != fold
            logits[:, :, ~train] = fit(design.blocks(labels, train), labels, train, cohort.seed)
    return cohort.pool(logits) if design.pooled else logits


@dataclass(frozen=True)
class Predictions:
    cohort: Cohort
    logits: np.ndarray  # [3, texts]

    @staticmethod
    def fit(design: Design, cohort: Cohort, split: Split = "identity", fit: Fit = logistic) -> "Predictions":
        return Predictions(cohort, cross_validate(design, cohort, cohort.roles[None], split, fit)[0])

    @property
    def tested(self) -> np.ndarray:
        return ~np.isnan(self.logits[0])

    @property
    def predicted(self) -> np.ndarray:
        return self.logits.argmax(0)

    @property
    def forget_score(self) -> np.ndarray:
        return _forget_score(self.logits)

    def confusion_draws(self) -> np.ndarray:
        """[1 + resamples, true role, predicted role]"""
        cells = np.eye(9)[3 * self.cohort.roles + self.predicted] * self.tested[:, None]
        return (self.cohort.resamples @ cells).reshape(-1, 3, 3)

    def macro_f1_draws(self) -> np.ndarray:
        return stats.f1_scores(self.confusion_draws()).mean(-1)

    def auc_draws(self) -> np.ndarray:
        return privacy_auc(self.forget_score, self.cohort.roles, self.cohort.resamples)

    def scores(self) -> dict[str, Any]:
        """Every score with its interval, and with what guessing by class frequency would get."""
        cohort, confusion = self.cohort, self.confusion_draws()

        def estimate(draws: np.ndarray, *roles: int) -> stats.Estimate:
            rows = self.tested & np.isin(cohort.roles, roles or range(3))
            return stats.estimate(draws, cohort.identity_count(rows), stats.REFIT_VARIANCE)

        f1_draws = stats.f1_scores(confusion)
        f1 = {role: estimate(f1_draws[:, index], index) for index, role in enumerate(ROLES)}
        macro_f1 = estimate(f1_draws.mean(-1))
        accuracy = estimate(np.trace(confusion, axis1=1, axis2=2) / np.maximum(confusion.sum((1, 2)), 1))
        auc = estimate(self.auc_draws(), FORGET, UNSEEN)
        shares = confusion[0].sum(1) / confusion[0].sum()
        return {
            "macro_f1": macro_f1.value,
            "macro_f1_interval": macro_f1.interval,
            "f1": {role: score.value for role, score in f1.items()},
            "f1_intervals": {role: score.interval for role, score in f1.items()},
            "accuracy": accuracy.value,
            "accuracy_interval": accuracy.interval,
            "forget_vs_unseen_auc": auc.value,
            "auc_interval": auc.interval,
            "confusion": confusion[0].astype(int).tolist(),
            "chance": {
                "macro_f1": float(shares.mean()),
                "f1": dict(zip(ROLES, shares.tolist(), strict=True)),
                "accuracy": float(shares @ shares),
                "auc": 0.5,
            },
        }


def privacy_auc(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Forget against unseen, over the texts that have a score. `labels` or `weights` may hold many rows."""
    weights = weights * ~np.isnan(scores)
    return stats.weighted_auc(
        np.nan_to_num(scores), weights * (labels == FORGET), weights * (labels == UNSEEN)
    )


def permuted_aucs(
    design: Design,
    cohort: Cohort,
    count: int,
    split: Split = "identity",
    fit: Fit = logistic,
    advance: Advance = unwatched,
) -> np.ndarray:
    """[count]: forget against unseen when those two roles are drawn again and everything is refitted."""
    labels = cohort.permuted(count)[1:]
    logits = _refit(design, cohort, labels, split, fit, advance)
    aucs = [privacy_auc(_forget_score(one), row) for one, row in zip(logits, labels, strict=True)]
    return np.nan_to_num(np.array(aucs), nan=0.5)


def permuted_macro_f1s(
    design: Design, cohort: Cohort, split: Split = "identity", fit: Fit = logistic
) -> np.ndarray:
    """The same for macro F1, with all three roles drawn again."""
    labels = cohort.permuted(THREE_WAY_PERMUTATIONS, among=(0, 1, 2))[1:]
    logits = _refit(design, cohort, labels, split, fit, unwatched)
    cells = (3 * labels + logits.argmax(1))[:, ~np.isnan(logits[0, 0])]
    return stats.f1_scores(np.eye(9)[cells].sum(1).reshape(-1, 3, 3)).mean(-1)


def _refit(
    design: Design, cohort: Cohort, labels: np.ndarray, split: Split, fit: Fit, advance: Advance
) -> np.ndarray:
    own_cells = len(design.names) if design.heads else 20
    size = max(_CELLS_AT_ONCE // (own_cells * labels.shape[1]), 1) if fit is logistic else 1
    parts = []
    for start in range(0, len(labels), size):
        parts.append(cross_validate(design, cohort, labels[start : start + size], split, fit))
        advance(min((start + size) / len(labels), 1))
    return np.concatenate(parts)


def _forget_score(logits: np.ndarray) -> np.ndarray:
    return logits[FORGET] - logits[UNSEEN]
