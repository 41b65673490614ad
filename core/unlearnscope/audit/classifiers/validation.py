"""Cross-validate a classifier, score it by identity, and repeat the whole fit on permuted roles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.classifiers.kernel_blocks import one_thread
from unlearnscope.audit.classifiers.relabeling import refit
from unlearnscope.audit.classifiers.role_scores import Chance, RoleScores
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.roles import FORGET, NEVER_TESTED, UNSEEN, RoleAssignment
from unlearnscope.facts import ROLES
from unlearnscope.records import Advance, during, unwatched
from unlearnscope.study.settings import Split

Fit = Callable[[FeatureSet, np.ndarray, np.ndarray], Iterator[np.ndarray]]
"""`refit`, which is logistic regression, or an `Mlp`."""

Measure = Literal["macro_f1", "retain_f1", "forget_f1", "unseen_f1", "accuracy", "auc"]
ROLE_F1S: tuple[Measure, ...] = ("retain_f1", "forget_f1", "unseen_f1")

THREE_WAY_PERMUTATIONS = 39  # they give a reference level only; the test that counts is forget against unseen
# Of logistic refits, which are cheaper together. Four tests in five with no signal end in it.
_FIRST_BATCH = 50
_CELLS_AT_ONCE = 2**17  # rows x texts


def cross_validate(
    feature_set: FeatureSet,
    assignment: RoleAssignment,
    labels: np.ndarray,
    split: Split = "identity",
    fit: Fit = refit,
    advance: Advance = unwatched,
) -> np.ndarray:
    """Held-out logits [B, 3, texts] for `labels` [B, texts]; NaN for texts that are never held out."""
    trains = training_sets(assignment, split)
    logits = np.full((len(labels), 3, labels.shape[1]), np.nan, dtype=np.float32)
    with one_thread():
        for fold, train in enumerate(trains):
            done = 0
            for part in fit(feature_set, labels, train):
                logits[done : done + len(part), :, ~train] = part
                done += len(part)
                advance((fold + done / len(labels)) / len(trains))
    return assignment.pool(logits) if feature_set.pooled else logits


def training_sets(assignment: RoleAssignment, split: Split) -> list[np.ndarray]:
    """A mask of texts for each fold."""
    folds = assignment.folds(split)
    return [folds != fold for fold in np.unique(folds[folds != NEVER_TESTED])]


@dataclass(frozen=True)
class Predictions:
    assignment: RoleAssignment
    logits: np.ndarray  # [3, texts]

    @staticmethod
    def fit(
        feature_set: FeatureSet, assignment: RoleAssignment, split: Split = "identity", fit: Fit = refit
    ) -> "Predictions":
        return Predictions(
            assignment, cross_validate(feature_set, assignment, assignment.roles[None], split, fit)[0]
        )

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
        cells = np.eye(9)[3 * self.assignment.roles + self.predicted] * self.tested[:, None]
        return (self.assignment.resamples @ cells).reshape(-1, 3, 3)

    @cached_property
    def draws(self) -> dict[Measure, np.ndarray]:
        """Each [1 + resamples]."""
        confusion, assignment = self.confusion_draws(), self.assignment
        f1 = stats.f1_scores(confusion)
        return {
            "macro_f1": f1.mean(-1),
            **dict(zip(ROLE_F1S, f1.T, strict=True)),
            "accuracy": np.trace(confusion, axis1=1, axis2=2) / np.maximum(confusion.sum((1, 2)), 1),
            "auc": privacy_auc(self.forget_score, assignment.roles, assignment.resamples),
        }

    def estimate(self, measure: Measure, beside: Sequence["Predictions"] = ()) -> stats.Estimate:
        """With others of the same facts `beside` it, of their mean."""
        roles = {"auc": [FORGET, UNSEEN], **{f1: [role] for role, f1 in enumerate(ROLE_F1S)}}
        rows = self.tested & np.isin(self.assignment.roles, roles.get(measure, range(3)))
        draws = np.mean([each.draws[measure] for each in (self, *beside)], axis=0)
        return stats.estimate(draws, self.assignment.identity_count(rows), stats.REFIT_VARIANCE)

    def estimates(self) -> RoleScores:
        confusion = self.confusion_draws()[0]
        shares = confusion.sum(1) / confusion.sum()
        return RoleScores(
            macro_f1=self.estimate("macro_f1"),
            f1=dict(zip(ROLES, map(self.estimate, ROLE_F1S), strict=True)),
            accuracy=self.estimate("accuracy"),
            forget_vs_unseen_auc=self.estimate("auc"),
            confusion=confusion.astype(int).tolist(),
            chance=Chance(
                macro_f1=shares.mean(),
                f1=dict(zip(ROLES, shares.tolist(), strict=True)),
                accuracy=shares @ shares,
            ),
        )


def privacy_auc(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | float = 1.0, members: int = FORGET
) -> np.ndarray:
    """Forget against unseen, over the texts that have a score. `labels` or `weights` may hold many rows."""
    labels, weights = np.broadcast_arrays(labels, weights)
    if labels.ndim > 1 and len(labels) > (step := max(_CELLS_AT_ONCE // len(scores), 1)):
        parts = (slice(start, start + step) for start in range(0, len(labels), step))
        return np.concatenate([privacy_auc(scores, labels[rows], weights[rows], members) for rows in parts])
    weights = weights * ~np.isnan(scores)
    return stats.weighted_auc(
        np.nan_to_num(scores), weights * (labels == members), weights * (labels == UNSEEN)
    )


def permuted_aucs(
    feature_set: FeatureSet,
    assignment: RoleAssignment,
    count: int,
    split: Split = "identity",
    fit: Fit = refit,
    advance: Advance = unwatched,
    rows: slice = slice(None),
) -> np.ndarray:
    """Forget against unseen when those two roles are drawn again `count` times, and all is refitted."""
    labels = assignment.permuted(count)[1:][rows]
    logits = cross_validate(feature_set, assignment, labels, split, fit, advance)
    aucs = [privacy_auc(_forget_score(refitted), row) for refitted, row in zip(logits, labels, strict=True)]
    return np.nan_to_num(np.array(aucs), nan=0.5)


def permuted_aucs_in_turn(
    feature_set: FeatureSet,
    assignment: RoleAssignment,
    count: int,
    split: Split = "identity",
    fit: Fit = refit,
    advance: Advance = unwatched,
) -> Iterator[float]:
    """`permuted_aucs`, refitted only as they are asked for."""
    starts = range(0, count, _FIRST_BATCH)[:2] if fit is refit else range(count)
    for start, stop in pairwise([*starts, count]):
        part = during(advance, start / count, stop / count)
        yield from permuted_aucs(feature_set, assignment, count, split, fit, part, slice(start, stop))


def permuted_macro_f1s(
    feature_set: FeatureSet,
    assignment: RoleAssignment,
    split: Split = "identity",
    fit: Fit = refit,
    at_most: int = THREE_WAY_PERMUTATIONS,
) -> np.ndarray:
    """As `permuted_aucs` for macro F1, with all three roles drawn again."""
    labels = assignment.permuted(THREE_WAY_PERMUTATIONS, among=(0, 1, 2))[1 : 1 + at_most]
    logits = cross_validate(feature_set, assignment, labels, split, fit)
    cells = (3 * labels + logits.argmax(1))[:, ~np.isnan(logits[0, 0])]
    return stats.f1_scores(np.reshape([np.bincount(row, minlength=9) for row in cells], (-1, 3, 3))).mean(-1)


def _forget_score(logits: np.ndarray) -> np.ndarray:
    return logits[FORGET] - logits[UNSEEN]
