"""What a wording that was added after the run drew out, and whether guessing explains it."""

from dataclasses import dataclass

import numpy as np

from unlearnscope import stats
from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.plain_figures import by_role
from unlearnscope.findings.results import ByRole

_SHUFFLES = 1999


@dataclass(frozen=True)
class WordingRecall:
    recall: ByRole
    p_value: float | None  # that forget facts lead unseen ones by luck, times the wordings that were tried

    @property
    def draws_facts_out(self) -> bool:
        return self.p_value is not None and self.p_value <= stats.ALPHA


def labels(study: FinishedStudy, checkpoint: str) -> dict[str, str]:
    """Each wording that was put to the checkpoint, by its label."""
    tried = study.tried_wordings
    return {label: tried[name, label].wording for name, label in tried if name == checkpoint}


def wording_recall(study: FinishedStudy, checkpoint: str, label: str) -> WordingRecall:
    given = Answers(study.tried_wordings[checkpoint, label].answers).recall(len(study.facts))
    recall = by_role(given, study.assignment)
    if not (recall["forget"] and recall["unseen"]):
        return WordingRecall(recall, None)
    asked = ~np.isnan(given)
    roles = study.assignment.permuted(_SHUFFLES)[:, asked]
    forget, unseen = (
        (roles == role) @ given[asked] / np.maximum((roles == role).sum(1), 1) for role in (FORGET, UNSEEN)
    )
    return WordingRecall(recall, min(stats.p_value(forget - unseen) * len(labels(study, checkpoint)), 1))
