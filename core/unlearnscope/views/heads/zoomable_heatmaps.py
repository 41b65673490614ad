"""Layer by head grids in Plotly, from the values and the colouring that `heatmaps` draws for export."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from unlearnscope.findings.explore.head_importance import HeadGrids
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.heads.heatmaps import FADED, Colouring, ticks_up_to_mlp
from unlearnscope.views.terms import capitalised

_HEIGHT = 460
_MOST_STACKED_HEADS = 16  # more rows than this need the whole height, so the maps stand side by side
_MOST_SVG_POINTS = 3000


def zoomable_heatmaps(grids: HeadGrids, colouring: Colouring) -> go.Figure:
    """The maps zoom together. A cell's id is its place in the flattened [layers, heads]."""
    chosen = grids.chosen
    count, layers, heads = chosen.shape
    stacked = heads <= _MOST_STACKED_HEADS
    traces: list[Any] = []
    layout: dict[str, Any] = {"annotations": []}
    for index, (panel, values) in enumerate(grids.panels.items()):
        axis = str(index + 1) if index else ""
        on = {"xaxis": f"x{axis}", "yaxis": f"y{axis}"}
        shades = colouring.position(values).T.astype(np.float32)
        if colouring.fades_others:
            shades[~chosen[index].T] *= FADED
        traces.append(go.Heatmap(z=shades, coloraxis="coloraxis", hoverinfo="skip", **on))
        dark = (np.abs(shades.T) > 0.55) & stacked  # around a tiny cell, white would pass for a gap
        for ink, cells in ((drawing.INK, chosen[index] & ~dark), ("white", chosen[index] & dark)):
            traces.append(_outlines(cells, ink, on))
        traces.append(_targets(grids, panel, on))
        start, end = index / count, (index + 1) / count
        across = _axis("Layer", layers, not stacked or index == count - 1)
        down = _axis("Head", heads, stacked or index == 0)
        if grids.ends_with_mlp:
            ticks = ticks_up_to_mlp(heads - 1)
            down |= {"tickmode": "array", "tickvals": ticks, "ticktext": [*map(str, ticks[:-1]), "MLP"]}
        layout[f"xaxis{axis}"] = across | {
            "anchor": on["yaxis"],
            "matches": "x" if index else None,
            "domain": [0, 1] if stacked else [start, end - 0.015],
        }
        layout[f"yaxis{axis}"] = down | {
            "anchor": on["xaxis"],
            "matches": "y" if index else None,
            "domain": [1 - end, 1 - start - 0.055] if stacked else [0, 0.96],
            "range": down["range"][::-1],
            "showticklabels": stacked or index == 0,
        }
        layout["annotations"].append(plotly_figures.panel_title(capitalised(panel), axis))
    return plotly_figures.themed(
        traces,
        _HEIGHT,
        coloraxis=_colour_axis(colouring),
        dragmode="zoom",
        hoverdistance=-1,
        showlegend=False,
        margin={"l": 44, "r": 0, "t": 8, "b": 0, "pad": 2},
        **layout,
    )


def _axis(title: str, count: int, labelled: bool) -> dict[str, Any]:
    return {
        "title": {"text": title if labelled else None, "standoff": 10},
        "showticklabels": labelled,
        "range": [-0.5, count - 0.5],
        "minallowed": -0.5,
        "maxallowed": count - 0.5,
        **plotly_figures.whole_ticks(0, count - 1),
        "showgrid": False,
        "zeroline": False,
    }


def _outlines(cells: np.ndarray, ink: str, on: dict[str, str]) -> go.Scatter:
    corners = 0.42 * np.array([[-1, 1, 1, -1, -1, np.nan], [-1, -1, 1, 1, -1, np.nan]])
    x, y = (np.add.outer(at, step).ravel() for at, step in zip(np.nonzero(cells), corners, strict=True))
    line = {"color": ink, "width": 1, "simplify": False}
    return go.Scatter(x=x, y=y, mode="lines", line=line, opacity=0.45, hoverinfo="skip", **on)


def _targets(grids: HeadGrids, panel: str, on: dict[str, str]) -> Any:
    """Plotly cannot select a heatmap's cell, so each has a point that shows only when it is selected."""
    values = grids.panels[panel]
    layer, head = np.indices(values.shape).reshape(2, -1)
    parts, part = None, "head %{y}"
    if grids.ends_with_mlp:
        parts = [f"head {number}" if number < values.shape[1] - 1 else "MLP" for number in head]
        part = "%{hovertext}"
    return (go.Scattergl if grids.chosen.size > _MOST_SVG_POINTS else go.Scatter)(
        x=layer,
        y=head,
        customdata=np.arange(values.size),
        text=["absent" if np.isnan(value) else f"{value:.3g}" for value in values.ravel()],
        hovertext=parts,
        hovertemplate=f"Layer %{{x}}, {part}<br>{plotly_figures.plain(panel)}: %{{text}}<extra></extra>",
        mode="markers",
        marker={
            "size": 11,
            "opacity": 0,
            "color": drawing.MARKED,
            "line": {"color": "white", "width": 2},
        },
        selected={"marker": {"opacity": 1}},
        unselected={"marker": {"opacity": 0}},
        **on,
    )


def _colour_axis(colouring: Colouring) -> dict[str, Any]:
    ticks = colouring.position(np.array(colouring.stops))
    percent = colouring.style.endswith("%")
    bar = {
        "title": {"text": colouring.title, "side": "right", "font": {"size": 13}},
        "tickvals": ticks,
        "ticktext": [f"{stop:.0%}" if percent else f"{stop:.3g}" for stop in colouring.stops],
        "thickness": 12,
        "len": 0.95,
        "y": 0.48,
        "xpad": 4,
        "outlinewidth": 0,
    }
    return {"colorscale": colouring.ramp, "cmin": ticks[0], "cmax": ticks[-1], "colorbar": bar}
