"""Early stopping: weigh what is forgotten against what is lost, and keep the best step."""

from collections.abc import Sequence

import numpy as np
import torch

from unlearnscope.lm.tuning import Trainee
from unlearnscope.records import Passage

_PATIENCE = 2  # a retain term often pulls utility back after a first dip


class Stopper:
    """Watches the answers' probability on validation wordings, as a share of what it was at the start."""

    def __init__(
        self, trainee: Trainee, forget: Sequence[Passage], retain: Sequence[Passage], active: bool = True
    ) -> None:
        """A stopper that is not `active` only takes readings."""
        self._trainee, self._forget, self._retain, self._active = trainee, forget, retain, active
        self._start: tuple[float, float] | None = None
        self._balances: list[float] = []
        self._best_weights: list[torch.Tensor] = []
        self.best_step = 0

    def check(self, step: int) -> dict[str, float]:
        forget, retain = self._probability(self._forget), self._probability(self._retain)
        if self._start is None:
            self._start = forget, retain
            return {"forgotten": 0.0, "retained": 1.0}
        forgotten, retained = 1 - forget / self._start[0], retain / self._start[1]
        balance = forgotten - max(1 - retained, 0)
        # The untrained start is no candidate: a method that does nothing useful should show that.
        if not self._active or balance >= max(self._balances, default=-np.inf):
            self.best_step = step
            if self._active:
                self._best_weights = [w.detach().to("cpu", copy=True) for w in self._trainee.parameters]
        self._balances.append(balance)
        return {"forgotten": forgotten, "retained": retained}

    def should_stop(self) -> bool:
        """True once the loss of utility has outgrown the gain in forgetting, and is not recovering."""
        recent = self._balances[-_PATIENCE - 1 :]
        falling = len(recent) > _PATIENCE and recent == sorted(recent, reverse=True)
        return self._active and falling and recent[-1] < max(self._balances) - 0.05

    @torch.no_grad()
    def restore_best(self) -> None:
        for weight, best in zip(self._trainee.parameters, self._best_weights, strict=False):
            weight.copy_(best)

    def _probability(self, passages: Sequence[Passage]) -> float:
        scores = self._trainee.model.log_probabilities(passages)
        return max(float(np.mean([np.exp(tokens[:-1].mean()) for tokens in scores])), 1e-12)  # no end token
