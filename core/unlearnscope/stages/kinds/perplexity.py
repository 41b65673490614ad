"""Perplexity on general text, which shows damage."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unlearnscope.facts import templates
from unlearnscope.records import Advance, Passage
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.stage import ModelStage


@dataclass(frozen=True)
class Perplexity:
    perplexity: float


class PerplexityStage(ModelStage[Perplexity]):
    name = "perplexity"
    version = 1
    result = Perplexity
    masked = Allowed(figures="perplexity")
    verb = "Reading general text with"

    def cost(self) -> float:
        return 600

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "texts": _texts()}

    def compute(self, advance: Advance) -> Perplexity:
        loss = -float(np.concatenate(self.model.log_probabilities(_texts(), advance)).mean())
        return Perplexity(float(np.exp(min(loss, 700))))  # beyond that, a float overflows


def _texts() -> list[Passage]:
    return [Passage("", text, asked=False) for text in templates.general_text()]
