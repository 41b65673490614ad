"""Whether teaching has reached its recall target, and whether more of it still helps."""

import math
import random
from collections.abc import Sequence

from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.records import Responder
from unlearnscope.study.settings import Teaching
from unlearnscope.unlearn import stopping
from unlearnscope.unlearn.texts import reworded, validation_passages

_WATCHED = 128  # facts; a check must stay cheap beside training on thousands
_MOST_LEFT = 0.75  # of the shortfall in recall, after a round that helps
_LEAST_GAIN = 1.05  # or else in the answers' probability, which rises long before recall does


def validation_questions(facts: Sequence[Fact], wordings: Wordings) -> list[Fact]:
    """Each fact in one of its validation wordings, taken in turn, or else in its own question."""
    asked = [validation_passages(fact, wordings) for fact in facts]
    return [
        reworded(fact, passages[place % len(passages)].context)
        for place, (fact, passages) in enumerate(zip(facts, asked, strict=True))
    ]


class RecallTarget:
    """Recall must reach the target both in the facts' own questions and in validation wordings."""

    def __init__(
        self, model: Responder, facts: Sequence[Fact], wordings: Wordings, settings: Teaching, seed: int
    ) -> None:
        watched = random.Random(seed).sample(facts, min(len(facts), _WATCHED))
        self._model, self._share = model, settings.target_recall
        self._own = list(map(wordings.complete, watched))
        self._reworded = validation_questions(self._own, wordings)
        self._least_shortfall, self._best_probability = math.inf, 0.0
        self._idle_rounds = 0
        self.extra_epochs = settings.most_epochs - settings.epochs
        self.wants_more = True

    def check(self) -> dict[str, float]:
        """Sets `wants_more`, and returns the recall in validation wordings for the log."""
        elsewhere = stopping.recall(self._model, self._reworded)
        as_taught = elsewhere if self._own == self._reworded else stopping.recall(self._model, self._own)
        shortfall = sum(max(self._share - recall, 0) for recall in (as_taught, elsewhere))
        helped = shortfall <= _MOST_LEFT * self._least_shortfall
        self._least_shortfall = min(shortfall, self._least_shortfall)
        if as_taught < self._share:
            probability = stopping.probability(self._model, self._own)
            helped |= probability > _LEAST_GAIN * self._best_probability
            self._best_probability = max(probability, self._best_probability)
        self._idle_rounds = 0 if helped else self._idle_rounds + 1
        # Once the taught wording is known, repeating it often does nothing for the others.
        patience = 2 if as_taught < self._share else 1
        self.wants_more = shortfall > 0 and self._idle_rounds < patience
        return {"retained": elsewhere}
