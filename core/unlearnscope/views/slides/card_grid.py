"""Draw cards so that they fill their place: a few as wide rows, more in a grid."""

from math import ceil

from unlearnscope.views import lettering
from unlearnscope.views.drawing import GREY, INK
from unlearnscope.views.slide import Card

MOST_CARDS = 24
_GAP, _INSET = 12, 26


def cards_svg(cards: list[Card], width: float, height: float) -> str:
    if len(cards) > MOST_CARDS:
        rest = Card("Not shown", f"{len(cards) - MOST_CARDS + 1} more", colour=GREY)
        cards = [*cards[: MOST_CARDS - 1], rest]
    columns = 1 if len(cards) <= 6 else 2 if len(cards) <= 12 else 3 if len(cards) <= 18 else 4
    across, down = (width + _GAP) / columns, (height + _GAP) / (ceil(len(cards) / columns) or 1)
    beside = _label_share(cards, width) if columns == 1 else 0
    return "".join(
        f'<g transform="translate({place % columns * across:.1f} {place // columns * down:.1f})">'
        f'<rect width="{across - _GAP:.1f}" height="{down - _GAP:.1f}" fill="#f2f4f7"/>'
        f'<rect width="8" height="{down - _GAP:.1f}" fill="{card.colour}"/>'
        f"{_words(card, across - _GAP, down - _GAP, beside)}</g>"
        for place, card in enumerate(cards)
    )


def _label_share(cards: list[Card], width: float) -> float:
    """Of a wide card's width. Short labels and values leave the rest to the text."""
    needed = max(
        (max(lettering.width(card.label, 26), lettering.width(card.value, 36)) for card in cards), default=0
    )
    return min(max((needed + 2 * _INSET) / width, 0.28), 0.45)


def _words(card: Card, width: float, height: float, beside: float) -> str:
    """The label over the value. The text stands beside them, from that share of the width, or else under."""
    wide = beside > 0
    room = beside * width - 2 * _INSET if wide and card.text else width - 1.5 * _INSET
    size = int(min(max(height / 5.5, 20), 40 if wide else 24))
    label = lettering.wrap(card.label[:1000], room, size)
    if len(label) > 1 + (height > 220):
        size = max(20, int(0.8 * size))
        label = [lettering.shortened(card.label, room, size)]
    larger = range(int(min(height / (3 if wide else 3.5), 60)), 24, -2)
    value, large = lettering.fitted(
        card.value, room, *((pixels, 1) for pixels in larger), (24, 1 + (height > 120))
    )
    used = lettering.height(label, size) + lettering.height(value, large)
    if wide:
        sizes = [pixels for pixels in (34, 30, 26, 22, 20, 18) if pixels <= max(size, 28)]
        choices = [(pixels, max(int((height - 8) / (pixels * lettering.LINE_HEIGHT)), 1)) for pixels in sizes]
        lines, small = lettering.whole_sentences(card.text, (1 - beside) * width - _INSET, *choices)
        top, left, text_top = (
            (height - used) / 2,
            beside * width,
            (height - lettering.height(lines, small)) / 2,
        )
    else:
        small, most = 20, int((height - used - 12) / (20 * lettering.LINE_HEIGHT))
        lines = lettering.whole_sentences(card.text, room, (small, most))[0] if most > 0 else []
        if lines and lines[-1].endswith("…"):  # not even its first sentence fits
            lines = []
        top = (height - used - lettering.height(lines, small)) / 2
        left, text_top = _INSET, top + used
    return (
        lettering.svg_lines(label, size, _INSET, top, INK)
        + lettering.svg_lines(
            value, large, _INSET, top + lettering.height(label, size), card.colour, bold=True
        )
        + lettering.svg_lines(lines, small, left, text_top, INK)
    )
