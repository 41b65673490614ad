"""Lay a slide out as one SVG picture, which a screen scales and a PDF holds as a page."""

import io
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unlearnscope.views import lettering
from unlearnscope.views.drawing import INK, QUIET
from unlearnscope.views.pictures import UNDRAWABLE
from unlearnscope.views.slide import Picture, Slide, Table
from unlearnscope.views.slides.card_grid import cards_svg
from unlearnscope.views.slides.charts import Drawing, chart_svg
from unlearnscope.views.slides.table_grid import table_svg

WIDTH, HEIGHT = 1280, 720
_MARGIN, _GAP = 48, 16
_ROOM = WIDTH - 2 * _MARGIN
_LEAST_SCALE = 1.25  # a chart's labels are then 16 pixels high


def slide_svg(slide: Slide) -> str:
    for picture, note in slide.substitutes:
        with suppress(*UNDRAWABLE):
            if (drawing := _laid_out(slide)).scale >= _LEAST_SCALE:
                return drawing.svg
        slide = replace(slide, picture=picture, note=note)
    return _laid_out(slide).svg


def _laid_out(slide: Slide) -> Drawing:
    headline, large = lettering.fitted(slide.headline, _ROOM, (44, 1), (40, 2), (34, 2), (30, 3), (26, 4))
    subject, middle = lettering.fitted(slide.subject, _ROOM, (24, 1), (20, 2))
    note, small = lettering.fitted(slide.note, _ROOM, (21, 2), (18, 3), (16, 6))
    origin, least = lettering.fitted(slide.origin, _ROOM, (14, 1), (12, 2))
    subject_top = 28 + lettering.height(headline, large) + 4
    top = subject_top + lettering.height(subject, middle) + _GAP
    origin_top = HEIGHT - 12 - lettering.height(origin, least)
    note_top = origin_top - 8 - lettering.height(note, small)
    picture = _picture(slide.picture, note_top - _GAP - top)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="{lettering.FONT}">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        lettering.svg_lines(headline, large, _MARGIN, 28, INK, bold=True),
        lettering.svg_lines(subject, middle, _MARGIN, subject_top, QUIET),
        f'<g id="picture" transform="translate({_MARGIN} {top:.1f})">',
        picture.svg,
        "</g>",
        lettering.svg_lines(note, small, _MARGIN, note_top, QUIET),
        f'<g id="origin">{lettering.svg_lines(origin, least, _MARGIN, origin_top, QUIET)}</g></svg>',
    ]
    return Drawing("".join(parts), picture.scale)


def _picture(picture: Picture, height: float) -> Drawing:
    if isinstance(picture, list):
        return Drawing(cards_svg(picture, _ROOM, height), scale=_LEAST_SCALE)
    if isinstance(picture, Table):
        return Drawing(table_svg(picture, _ROOM, height), scale=_LEAST_SCALE)
    return chart_svg(picture, _ROOM, height)


def deck_pdf(slides: Sequence[Slide], title: str, origin: str) -> bytes:
    """A page and a bookmark for each slide."""
    import vl_convert
    from pypdf import PdfWriter

    writer = PdfWriter()
    for slide in slides:
        writer.append(io.BytesIO(vl_convert.svg_to_pdf(slide_svg(slide))), slide.headline)
    if boxed := [str(number) for number, page in enumerate(writer.pages, 1) if _lacks_a_letter(page)]:
        logging.getLogger(__name__).warning(
            "Slide %s: some letters are boxes in the PDF. Install a font that has all the scripts "
            "of that line, such as Noto Sans CJK, and export again.",
            ", ".join(boxed),
        )
    writer.add_metadata({"/Title": title, "/Subject": origin})
    writer.write(pdf := io.BytesIO())
    return pdf.getvalue()


def _lacks_a_letter(part: Any) -> bool:
    """A font draws glyph 0 for a letter that it lacks. `part` is a PDF page, or a group in one."""
    resources = part.get("/Resources", {})
    maps = (font.get_object()["/ToUnicode"].get_data() for font in resources.get("/Font", {}).values())
    groups = (group.get_object() for group in resources.get("/XObject", {}).values())
    return any(re.search(rb"beginbfchar\s+<0000>", glyphs) for glyphs in maps) or any(
        map(_lacks_a_letter, groups)
    )
