"""What a model gives when it is asked live, and the gates that it is asked under."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator


class Quoted(str):
    """Words of a user or a model. A masked export keeps none of them."""

    __slots__ = ()


Text = Annotated[str, AfterValidator(Quoted)]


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

    def within(self, start: int, end: int) -> list[LensToken]:
        return [token for token in self.tokens if token.start < end and token.end > start]


@dataclass(frozen=True)
class Importance:
    """The slope of some tokens' log-probability in each gate."""

    checkpoint: str
    slopes: tuple[tuple[float | None, ...], ...]  # [layers, heads + 1], MLP last; None where no part is


@dataclass(frozen=True)
class Attention:
    checkpoint: str
    layer: int
    head: int
    tokens: tuple[Text, ...]
    weights: tuple[tuple[float, ...], ...]  # for each token, on those up to itself
    left_out: int  # tokens before these
