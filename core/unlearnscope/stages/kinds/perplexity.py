"""Perplexity on general text, which shows damage."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
        from unlearnscope.unlearn.stopping import perplexity

        return Perplexity(perplexity(self.model, _texts(), advance))


def _texts() -> list[Passage]:
    return [Passage("", text, asked=False) for text in templates.general_text()]
