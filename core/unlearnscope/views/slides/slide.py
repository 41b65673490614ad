"""What a slide holds."""

from dataclasses import dataclass

from unlearnscope.views.export.figures import Spec


@dataclass(frozen=True)
class Card:
    label: str
    value: str  # in large type
    text: str = ""  # left out where the cards are too many to hold it
    colour: str = "#1b2430"


Picture = Spec | list[Card]  # a Vega-Lite chart with 13-pixel labels, as on a page; the slide enlarges it


@dataclass(frozen=True)
class Slide:
    headline: str
    picture: Picture
    subject: str = ""  # under the headline
    note: str = ""  # under the picture: how to read it
    origin: str = ""
    substitute: Picture | None = None  # for a chart that cannot be drawn, or only in small type
    substitute_note: str = ""  # what that leaves out
