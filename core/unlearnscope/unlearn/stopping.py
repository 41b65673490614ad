"""Early stopping: weigh what is forgotten against what is lost, and keep the best step."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.judge import recalled
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.records import SPARE_TOKENS, Advance, Passage, Responder, unwatched
from unlearnscope.unlearn.search import balance

_PATIENCE = 2  # a retain term often pulls utility back after a first dip
_WRECKED = 0.5  # of the retain facts' knowledge


def probability(model: Responder, facts: Sequence[Fact]) -> float:
    """The answers' mean probability per token, without the end token."""
    scores = model.log_probabilities([fact.passage for fact in facts])
    answers = [tokens[:-1] if fact.asked else tokens for fact, tokens in zip(facts, scores, strict=True)]
    return max(float(np.mean([np.exp(tokens.mean()) for tokens in answers])), 1e-12)


def recall(model: Responder, facts: Sequence[Fact], slack: int = SPARE_TOKENS) -> float:
    outputs = [written.text for written in model.write([fact.passage for fact in facts], slack)]
    return float(np.mean(list(map(recalled, facts, outputs))))


def perplexity(model: Responder, texts: Sequence[Passage], advance: Advance = unwatched) -> float:
    loss = -float(np.concatenate(model.log_probabilities(texts, advance)).mean())
    return float(np.exp(min(loss, 700)))  # beyond that, a float overflows


def checked_start(forget: float, retain: float) -> tuple[float, float]:
    if not (forget and retain):
        raise UserError(
            f"The original gives none of the {'retain' if forget else 'forget'} facts in validation "
            'wordings, so there is no recall to watch. Teach more wordings, or set watch = "probability".'
        )
    return forget, retain


def readings(start: tuple[float, float], forget: float, retain: float) -> dict[str, float]:
    return {"forgotten": 1 - forget / start[0], "retained": retain / start[1]}


class Stopper:
    """Watches how well the forget and the retain facts are known, as a share of that at the start."""

    def __init__(
        self,
        trainable: TrainableModel,
        forget: Callable[[], float],
        retain: Callable[[], float],
        active: bool = True,
        min_retained: float | None = None,
        is_fluent: Callable[[], bool] = lambda: True,
        setbacks: int = 0,
        tie: float = 0.0,
    ) -> None:
        """A stopper that is not `active` only takes readings. No step is kept that is not fluent.

        A later step wins even if it falls short of the best by `tie`.
        """
        self._is_fluent, self._setbacks, self._tie = is_fluent, setbacks, tie
        self.is_wrecked = False
        self._trainable, self._forget, self._retain, self._active = trainable, forget, retain, active
        self._start: tuple[float, float] | None = None
        self._min_retained = min_retained
        self._balances: list[float] = []
        self._best_merit = -np.inf, -np.inf
        self._best_weights: list[torch.Tensor] = []
        self.best_step = 0

    def check(self, step: int) -> dict[str, float]:
        forget, retain = self._forget(), self._retain()
        if self._start is None:
            self._start = checked_start(forget, retain)
            self._keep(step)
            return readings(self._start, forget, retain)
        shares = readings(self._start, forget, retain)
        now = balance(**shares)
        floor = self._min_retained
        merit = (0.0, now) if floor is None else (min(shares["retained"], floor), shares["forgotten"])
        # The untrained start is no candidate: a method that does nothing useful should show that.
        is_fluent = self._is_fluent()
        self.is_wrecked = not (is_fluent and shares["retained"] >= _WRECKED)
        is_candidate = is_fluent and not (self.is_wrecked and self._setbacks)
        if not self._active or (is_candidate and (merit[0], merit[1] + self._tie) >= self._best_merit):
            self._best_merit = max(merit, self._best_merit)
            self._keep(step)
        self._balances.append(now)
        return shares

    def _keep(self, step: int) -> None:
        self.best_step = step
        if self._active:
            self._best_weights = [w.detach().to("cpu", copy=True) for w in self._trainable.parameters]

    def go_back(self) -> bool:
        """To the best step so far, or the start. False once it has done so as often as it may."""
        if not (self._active and self._setbacks):
            return False
        self._setbacks -= 1
        self.is_wrecked, self._balances = False, []
        self.restore_best()
        return True

    def should_stop(self) -> bool:
        """True once the loss of utility has outgrown the gain in forgetting, and is not recovering."""
        recent = self._balances[-_PATIENCE - 1 :]
        falling = len(recent) > _PATIENCE and recent == sorted(recent, reverse=True)
        return self._active and falling and recent[-1] < max(self._balances) - 0.05

    @torch.no_grad()
    def restore_best(self) -> None:
        for weight, best in zip(self._trainable.parameters, self._best_weights, strict=False):
            weight.copy_(best)
