"""What a slide holds."""

from dataclasses import dataclass, replace

from unlearnscope.views.exhibit import Spec


@dataclass(frozen=True)
class Card:
    label: str
    value: str  # in large type
    text: str = ""  # left out where the cards are too many to hold it
    colour: str = "#1b2430"


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]  # at least one
    stressed: tuple[str, ...] = ()  # the columns in bold


# A Vega-Lite chart has 13-pixel labels, as on a page; the slide enlarges it.
Picture = Spec | list[Card] | Table


@dataclass(frozen=True)
class Slide:
    headline: str
    picture: Picture
    subject: str = ""  # under the headline
    note: str = ""  # under the picture: how to read it
    origin: str = ""
    substitutes: tuple[tuple[Picture, str], ...] = ()  # with their notes; the first that fits is drawn

    def preferring(self, picture: Picture, note: str) -> "Slide":
        """With this picture, unless it cannot be drawn, or only in small type."""
        return replace(
            self, picture=picture, note=note, substitutes=((self.picture, self.note), *self.substitutes)
        )
