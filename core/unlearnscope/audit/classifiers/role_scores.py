"""How well a classifier named the roles."""

import numpy as np

from unlearnscope.json_record import ByRole, Record
from unlearnscope.stats import Estimate


class Chance(Record):
    """What guessing by class frequency would get."""

    macro_f1: float
    f1: dict[str, float]
    accuracy: float
    auc: float = 0.5


class Permuted(Record):
    """The mean score with the roles drawn again, and the range of 95% of the draws."""

    auc: Estimate
    macro_f1: Estimate

    @staticmethod
    def of(aucs: np.ndarray, macro_f1s: np.ndarray) -> "Permuted":
        auc, macro_f1 = (
            Estimate(float(draws.mean()), *np.quantile(draws, [0.025, 0.975]).tolist())
            for draws in (aucs, macro_f1s)
        )
        return Permuted(auc=auc, macro_f1=macro_f1)


class RoleScores(Record):
    macro_f1: Estimate
    f1: ByRole
    accuracy: Estimate
    forget_vs_unseen_auc: Estimate
    confusion: list[list[int]]  # [true role, predicted role]
    chance: Chance
    p_value: float | None = None  # this and the next need a permutation test
    permuted: Permuted | None = None
