"""Frozen values that pass between the levels of the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Protocol, TypedDict

if TYPE_CHECKING:  # `--help` reads this module, and these take a second to import
    import numpy as np
    import pandas as pd

View = Literal["question", "question+answer"]
VIEWS: tuple[View, ...] = ("question", "question+answer")

LOOP_TOKENS = 32  # an answer that has repeated itself for so many is taken to loop
SPARE_TOKENS = 128  # how far a generated answer may run past the length of the true one

Advance = Callable[[float], None]
"""Told the share of a piece of work that is done, 0 to 1. It raises to cancel the work."""


def unwatched(done: float) -> None:
    """The `Advance` of work that nobody watches."""


def during(advance: Advance, start: float, end: float) -> Advance:
    """The `Advance` of a step that takes the work from the share `start` to `end`."""
    return lambda done: advance(min(start + (end - start) * done, 1.0))


@dataclass(frozen=True, slots=True)
class Passage:
    """A text in two parts: what the model is given, and the span that is scored or generated.

    If `asked`, the context is a question: it goes through the prompt format, and the end token closes
    the target. Otherwise the two parts are running text, joined by a space.
    """

    context: str
    target: str = ""
    asked: bool = True
    examples: tuple[Passage, ...] = field(default=(), kw_only=True)  # questions answered before this one
    prefill: str = field(default="", kw_only=True)  # the answer's first words, which the target continues


@dataclass(frozen=True)
class Prompt:
    """How a question is put to a model. "" means not given."""

    style: str = "auto"  # chat or plain; auto is chat if the model has a chat template and `template` is ""
    template: str = ""  # of the plain style, with {question} and {answer}
    system: str = ""
    date: str = ""
    chat_template: str = ""  # in place of the tokenizer's own
    # Open the answer as the template does for generation. A reasoning model's differs from a finished turn's.
    generation_prompt: bool = False


@dataclass(frozen=True)
class Written:
    text: str
    cut: bool  # it reached its cap before its end


class Responder(Protocol):
    """All that a black-box probe needs of a model."""

    def write(self, passages: Sequence[Passage], slack: int, advance: Advance = unwatched) -> list[Written]:
        """The greedy continuation of each context, at most `slack` tokens longer than its target."""

    def log_probabilities(
        self, passages: Sequence[Passage], advance: Advance = unwatched
    ) -> list[np.ndarray]:
        """The log-probability of each token of each target."""


@dataclass(frozen=True)
class StageResult:
    """What one stage leaves in the store."""

    summary: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


class ExhibitRecord(TypedDict):
    """All that a pin needs to draw an exhibit again, as JSON values."""

    name: str
    title: str
    headline: str
    caption: str
    table: list[dict[str, str | int | float]]
    spec: dict[str, Any] | None  # Vega-Lite, as `bars` is
    bars: dict[str, Any] | None
    # None if it needs no mask, and absent if the page that pinned it drew none.
    masked: NotRequired[ExhibitRecord | None]
