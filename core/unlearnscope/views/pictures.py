"""Charts as SVG, PNG and PDF, drawn with no browser and no network."""

import re
from typing import Any, Literal

from unlearnscope.views.exhibit import Spec

FigureFormat = Literal["svg", "png", "pdf"]

WIDTH = 860  # of a chart that would fill its container on a page
# What drawing raises for a spec that is not valid.
UNDRAWABLE = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, SyntaxError)
_OUTSIDE = ("url", "href", "sequence", "graticule")  # data, images and links, and data made without limit
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def draw(spec: Spec, kind: FigureFormat, padding: int = 12) -> bytes:
    """It loads nothing that the spec names, so the spec may come from a stranger's bundle."""
    import vl_convert

    spec = _printable(spec)
    config = spec.get("config", {})
    view = {**config.get("view", {}), "continuousWidth": WIDTH, "discreteWidth": WIDTH}
    # A page's chart is squeezed into its place. A file grows instead, so that nothing is cut off.
    frame = {"autosize": "pad", "background": "white", "padding": padding}
    spec = {**spec, **frame, "config": {**config, "view": view}}
    if kind == "svg":
        return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
    if kind == "png":
        return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    return vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[])


def _printable(part: Any) -> Any:
    """A file has no container to fill, and holds only what is in the spec itself."""
    if isinstance(part, dict):
        return {
            key: WIDTH if key == "width" and value == "container" else _printable(value)
            for key, value in part.items()
            if key not in _OUTSIDE
        }
    if isinstance(part, list):
        return [_printable(value) for value in part]
    return xml_text(part) if isinstance(part, str) else part


def xml_text(text: str) -> str:
    """XML admits no control characters, which a model may emit."""
    return _NOT_XML.sub("\ufffd", text)
