"""Draw any Vega-Lite chart so that it fills a given place, in the largest type that leaves its rows apart."""

from dataclasses import dataclass
from xml.etree import ElementTree

from unlearnscope.views.exhibit import Spec
from unlearnscope.views.lettering import FONT
from unlearnscope.views.pictures import draw

_LARGEST_SCALE = 1.75
_TIGHTEST_ROWS = 0.62  # of their height on a page
_AXIS_AND_LEGEND = 75  # pixels of height
_LEAST_PANEL = 40
_LEGEND_COLUMNS = (5, 3, 2, 1)


@dataclass(frozen=True)
class Drawing:
    svg: str
    scale: float  # of its type, over that on a page


def chart_svg(spec: Spec, width: float, height: float) -> Drawing:
    panels = _panels(spec)
    heights = [panel.get("height") for panel in panels]
    natural = max((stated for stated in heights if isinstance(stated, int | float)), default=0)
    scale = min(height / (_TIGHTEST_ROWS * natural + _AXIS_AND_LEGEND), _LARGEST_SCALE)
    if "vconcat" in spec:  # maps, whose cells need no room for a label
        scale = 1.55
    tried = []
    for columns in _LEGEND_COLUMNS:  # long names get fewer to a line, and are not cut
        tried.append(_filling(spec, panels, columns, scale, width, height))
        if tried[-1].scale > 0.95 * scale or "role-legend" not in tried[-1].svg:
            break
    return max(tried, key=lambda drawing: drawing.scale)


def _filling(
    spec: Spec, panels: list[Spec], columns: int, scale: float, width: float, height: float
) -> Drawing:
    # Vega sizes the plots, and adds labels and legends around them. A first drawing shows what those take.
    across, down = width / scale / len(panels), height / scale - _AXIS_AND_LEGEND
    _, drawn_width, drawn_height = _drawn(spec, panels, columns, across, down)
    across += (width / scale - drawn_width) / len(panels)
    down += height / scale - drawn_height
    svg, drawn_width, drawn_height = _drawn(spec, panels, columns, across, down)
    scale = min(width / drawn_width, height / drawn_height)
    left, top = (width - scale * drawn_width) / 2, (height - scale * drawn_height) / 2
    return Drawing(f'<g transform="translate({left:.1f} {top:.1f}) scale({scale:.4f})">{svg}</g>', scale)


def _panels(spec: Spec) -> list[Spec]:
    """A slide is wide, so panels that a page stacks stand side by side."""
    if "vconcat" in spec:
        return [_with_axes_of(spec["vconcat"][-1], panel) for panel in spec["vconcat"]]
    return spec.get("hconcat", [spec])


def _with_axes_of(lowest: Spec, panel: Spec) -> Spec:
    """In a stack, only the lowest panel names the horizontal axis."""
    layers = [dict(layer) for layer in panel.get("layer", ())]
    for layer, model in zip(layers, lowest.get("layer", ()), strict=False):
        if across := model.get("encoding", {}).get("x"):
            layer["encoding"] = {**layer.get("encoding", {}), "x": {**across, "axis": _thinned(across)}}
    return {**panel, "layer": layers} if layers else panel


def _thinned(channel: Spec) -> Spec:
    return {**(channel.get("axis") or {}), "labelOverlap": True, "labelSeparation": 6}


def _drawn(
    spec: Spec, panels: list[Spec], columns: int, across: float, down: float
) -> tuple[str, float, float]:
    size = {"width": max(int(across), _LEAST_PANEL), "height": max(int(down), _LEAST_PANEL)}
    if "vconcat" in spec or "hconcat" in spec:
        whole = {key: value for key, value in spec.items() if key != "vconcat"}
        whole["hconcat"] = [panel | size for panel in panels]
    else:
        whole = spec | size
    config = spec.get("config", {})
    legend = {**config.get("legend", {}), "columns": columns, "labelLimit": 600}
    config = {**config, "font": FONT, "aria": False, "legend": legend, "view": {"stroke": None}}
    svg = draw({**whole, "config": config}, "svg", padding=2).decode()
    root = ElementTree.fromstring(svg)
    return svg, float(root.attrib["width"]), float(root.attrib["height"])
