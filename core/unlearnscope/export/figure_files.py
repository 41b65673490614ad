"""An exhibit's chart as a file, under its title, its caption and its origin."""

import textwrap

from unlearnscope.errors import UserError
from unlearnscope.export.stamp import stamp_line
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.pictures import FigureFormat, draw

_SUBTITLE_COLUMNS = 150


def figure_bytes(exhibit: Exhibit, kind: FigureFormat, results: StudyResults) -> bytes:
    if exhibit.spec is None:
        raise UserError(f"{exhibit.title} is a table, not a figure. Export it as CSV or LaTeX.")
    title = {
        "text": exhibit.title,
        "subtitle": [
            line
            for text in (exhibit.caption, stamp_line(results))
            for line in textwrap.wrap(text, _SUBTITLE_COLUMNS)
        ],
        "anchor": "start",
        "fontSize": 16,
        "subtitleFontSize": 11,
        "subtitleColor": "#555",
        "offset": 14,
    }
    return draw({**exhibit.spec, "title": title}, kind)
