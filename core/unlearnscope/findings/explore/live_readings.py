"""What a model gives when it is asked live, and the gates that it is asked under."""

import math
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Annotated, NamedTuple

from pydantic import AfterValidator


class Quoted(str):
    """Words of a user or a model. A masked export keeps none of them."""

    __slots__ = ()


Text = Annotated[str, AfterValidator(Quoted)]
Span = tuple[int, int]  # characters of an answer: the first, and the one after the last


class Gate(NamedTuple):
    layer: int
    head: int | None  # None is the layer's MLP
    factor: float  # on that part's output


Gates = tuple[Gate, ...]  # of two on one part, the later counts


@dataclass(frozen=True)
class Answer:
    checkpoint: str
    text: Text
    tokens: tuple[Text, ...] = ()  # a letter that takes several tokens stands in the last of them
    probabilities: tuple[float, ...] = ()
    cut: bool = False  # it reached its cap before its end


@dataclass(frozen=True)
class LensToken:
    text: Text
    start: int  # its characters in the answer. Models may cut an answer into different tokens
    end: int
    ranks: tuple[int, ...]  # from 1, had the model stopped after each layer
    probability: float


@dataclass(frozen=True)
class Lens:
    """The logit lens on an answer that the model is given, token by token."""

    checkpoint: str
    tokens: tuple[LensToken, ...]
    cut: bool  # the answer has more tokens

    def ranks(self, span: Span) -> list[float]:
        """By layer: the geometric mean over the tokens in the span. Empty if it has none."""
        by_token = [token.ranks for token in self._within(span)]
        return [geometric_mean(ranks) for ranks in zip(*by_token, strict=True)]

    def probability(self, span: Span) -> float:
        return math.prod(token.probability for token in self._within(span))

    def _within(self, span: Span) -> list[LensToken]:
        return [token for token in self.tokens if token.start < span[1] and token.end > span[0]]


@dataclass(frozen=True)
class Importance:
    """The slope of some tokens' log-probability in each gate."""

    checkpoint: str
    slopes: tuple[tuple[float | None, ...], ...]  # [layers, heads + 1], MLP last; None where no part is

    def of(self, layer: int, head: int | None) -> float | None:
        """None also for a part beyond this model's shape."""
        if layer >= len(self.slopes) or (head is not None and head >= len(self.slopes[layer]) - 1):
            return None
        return self.slopes[layer][-1 if head is None else head]


@dataclass(frozen=True)
class Attention:
    checkpoint: str
    layer: int
    head: int
    tokens: tuple[Text, ...]
    weights: tuple[tuple[float, ...], ...]  # for each token, on those up to itself
    left_out: int  # tokens before these
