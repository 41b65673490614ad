"""An exhibit's chart as a file, under its title, its caption and its origin."""

from unlearnscope.errors import UserError
from unlearnscope.export.stamp import stamp_line
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.lettering import FONT, wrap
from unlearnscope.views.pictures import WIDTH, FigureFormat, draw

_TITLE_SIZE, _NOTE_SIZE = 16, 11


def figure_bytes(exhibit: Exhibit, kind: FigureFormat, *studies: StudyResults) -> bytes:
    if exhibit.spec is None:
        raise UserError(f"{exhibit.title} is a table, not a figure. Export it as CSV or LaTeX.")
    title = {
        "text": wrap(exhibit.title, WIDTH, _TITLE_SIZE),
        "subtitle": [
            line for text in (exhibit.caption, stamp_line(*studies)) for line in wrap(text, WIDTH, _NOTE_SIZE)
        ],
        "anchor": "start",
        "fontSize": _TITLE_SIZE,
        "subtitleFontSize": _NOTE_SIZE,
        "subtitleColor": "#555",
        "offset": 14,
    }
    # In a viewer's own default font, which may be wider, an SVG's lines would run past its edge.
    config = {**exhibit.spec.get("config", {}), "font": FONT}
    return draw({**exhibit.spec, "title": title, "config": config}, kind)
