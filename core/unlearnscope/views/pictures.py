"""Charts as SVG, PNG and PDF, drawn with no browser and no network."""

import re
import textwrap
from typing import Any, Literal

from unlearnscope.errors import UserError
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit, Spec
from unlearnscope.views.stamp import stamp_line

FigureFormat = Literal["svg", "png", "pdf"]

_WIDTH = 860  # of a chart that would fill its container on a page
_SUBTITLE_COLUMNS = 150
# What drawing raises for a spec that is not valid.
UNDRAWABLE = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, SyntaxError)
_OUTSIDE = ("url", "href", "sequence", "graticule")  # data, images and links, and data made without limit
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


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


def draw(spec: Spec, kind: FigureFormat, padding: int = 12) -> bytes:
    """It loads nothing that the spec names, so the spec may come from a stranger's bundle."""
    import vl_convert

    spec = _printable(spec)
    config = spec.get("config", {})
    view = {**config.get("view", {}), "continuousWidth": _WIDTH, "discreteWidth": _WIDTH}
    spec = {**spec, "background": "white", "padding": padding, "config": {**config, "view": view}}
    if kind == "svg":
        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
    if kind == "png":
        return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    return vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[])


def _printable(part: Any) -> Any:
    """A file has no container to fill, and holds only what is in the spec itself."""
    if isinstance(part, dict):
        return {
            key: _WIDTH if key == "width" and value == "container" else _printable(value)
            for key, value in part.items()
            if key not in _OUTSIDE
        }
    if isinstance(part, list):
        return [_printable(value) for value in part]
    return xml_text(part) if isinstance(part, str) else part


def xml_text(text: str) -> str:
    """XML admits no control characters, which a model may emit."""
    return _NOT_XML.sub("\ufffd", text)
