"""The heads whose importance sets forget facts apart from unseen ones, beyond what shuffled roles give.

Whole identities trade roles, and each head is held against the strongest of all heads under each shuffle. So
where roles were drawn by lot and nothing differs, any head is named in one test in twenty at most.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, RoleAssignment
from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.shuffled_aucs import luck, shuffled_aucs
from unlearnscope.findings.verdict.checks import ROLES_ALIKE
from unlearnscope.records import View
from unlearnscope.study.checkpoints import Part

SHUFFLES = 999
_UNTAUGHT = (Part.RETRAINED, Part.BASE)  # they never saw a forget fact


@dataclass(frozen=True)
class HeadTest:
    """Of one checkpoint. The arrays are [layers, heads]."""

    aucs: np.ndarray  # NaN in a layer that has no heads
    p_corrected: np.ndarray
    luck: float  # how far from 0.5 an AUC must be
    could_show: bool  # whether a head that parted the two roles perfectly would pass

    @property
    def differs(self) -> np.ndarray:
        return np.abs(self.aucs - 0.5) > self.luck

    @property
    def count(self) -> int:
        return int(self.differs.sum())


@dataclass(frozen=True)
class DifferingHeads:
    test: HeadTest
    controls: Mapping[str, HeadTest]  # the same test on each control that has these layers and heads
    untaught: list[str]  # those of the controls that never saw a forget fact, the nearest first
    by_lot: bool
    found: np.ndarray  # [layers, heads]: those that differ; if not by lot, also beyond each of `untaught`

    @property
    def ranked(self) -> list[Head]:
        """Every head: those found, then the others, each with the AUC furthest from 0.5 first."""
        gaps = np.abs(self.test.aucs - 0.5)
        heads = [(layer, head) for layer, head in np.argwhere(np.isfinite(gaps)).tolist()]
        return sorted(heads, key=lambda head: (not self.found[head], -gaps[head]))


@lru_cache(maxsize=8)  # a page asks several times, and again with each head that is clicked
def differing_heads(study: FinishedStudy, checkpoint: str, view: View) -> DifferingHeads:
    test, untaught = _test_of(study, checkpoint, view), study.alike(checkpoint, _UNTAUGHT)
    checks = study.findings.of(checkpoint).checks or ()
    is_doubted = any(check.name == ROLES_ALIKE and not check.passed for check in checks)
    by_lot, found = study.settings.roles_are_random and not is_doubted, test.differs
    for control in () if by_lot else untaught:
        ours, theirs = (study.traced[name, view].trace.importance for name in (checkpoint, control))
        found = found & beyond_control(ours, theirs, study.assignment)
    controls = {name: _test_of(study, name, view) for name in study.alike(checkpoint)}
    return DifferingHeads(test, controls, untaught, by_lot, found)


@lru_cache(maxsize=32)  # every checkpoint is shown with the same controls
def _test_of(study: FinishedStudy, checkpoint: str, view: View) -> HeadTest:
    trace = study.traced[checkpoint, view].trace
    return head_test(trace.importance, trace.has_heads, study.assignment)


def head_test(importance: np.ndarray, has_heads: np.ndarray, assignment: RoleAssignment) -> HeadTest:
    """From `importance` [texts, layers, heads] and `has_heads` [layers]."""
    labels, shape = assignment.permuted(SHUFFLES), importance.shape[1:]
    gaps = _gaps(importance, labels)
    perfect = _gaps(assignment.roles == FORGET, labels)
    p_corrected = stats.max_t(np.abs(gaps), np.abs(gaps).max(0))
    return HeadTest(
        np.where(has_heads[:, None], 0.5 + gaps[:, 0].reshape(shape), np.nan),
        np.reshape(p_corrected, shape),
        luck(gaps),
        could_show=luck(np.vstack([gaps, perfect])) < 0.5,
    )


def beyond_control(importance: np.ndarray, control: np.ndarray, assignment: RoleAssignment) -> np.ndarray:
    """[layers, heads]: where the AUC is further out on its side than the control's, beyond shuffled roles."""
    labels = assignment.permuted(SHUFFLES)
    gaps = _gaps(importance, labels)
    excess = gaps - _gaps(control, labels)
    return (np.sign(gaps[:, 0]) * excess[:, 0] > luck(excess)).reshape(importance.shape[1:])


def _gaps(by_text: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[heads, labelings]: the AUC less 0.5."""
    return shuffled_aucs(by_text.reshape(len(by_text), -1).T, labels) - 0.5
