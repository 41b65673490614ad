"""Layer by head grids in Altair, from 2 x 4 to 80 x 64, for exports and slides."""

from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.head_importance import HeadGrids
from unlearnscope.views import drawing
from unlearnscope.views.terms import capitalised

_MOST_SVG_CELLS = 3000  # a browser draws more than this faster on a canvas
_VALUE = "Value"  # a title becomes part of a Vega expression, so it holds no checkpoint's name
FADED = 0.2  # of its colour, that a cell keeps


@dataclass(frozen=True)
class Colouring:
    title: str
    limit: float
    signed: bool = False
    exponent: float = 1.0
    style: str = ".2~g"
    centre: float = 0  # of a signed ramp with an exponent of 1
    fades_others: bool = False  # than the chosen cells

    @property
    def ramp(self) -> list[str]:
        return drawing.DIVERGING if self.signed else drawing.SEQUENTIAL

    @property
    def stops(self) -> list[float]:
        """The value that each colour of the ramp stands for."""
        even = np.linspace(-1 if self.signed else 0, 1, len(self.ramp))
        return (self.centre + self.limit * np.sign(even) * np.abs(even) ** (1 / self.exponent)).tolist()

    def position(self, values: np.ndarray) -> np.ndarray:
        """Along the ramp: from 0 to 1, or from -1 if it is signed."""
        offsets = values - self.centre
        return np.sign(offsets) * np.minimum(np.abs(offsets) / self.limit, 1) ** self.exponent


def heatmaps(grids: HeadGrids, colouring: Colouring, marked: Head | None = None) -> Any:
    """One map under another, on one scale, with the chosen cells of each outlined."""
    panels, chosen = grids.panels, grids.chosen
    _, layers, heads = chosen.shape
    dense = layers > 48 or heads > 24
    layer, head = np.indices((layers, heads)).reshape(2, -1)
    cells = pd.DataFrame({"layer": layer, "head": head})
    for index, values in enumerate(panels.values()):
        cells[f"value{index}"] = values.ravel().astype(float).round(8)
        cells[f"chosen{index}"] = chosen[index].ravel()
    limit, domain = colouring.limit, colouring.stops
    scale = alt.Scale(
        type="pow",
        exponent=colouring.exponent,
        domain=domain,
        range=colouring.ramp,
        clamp=True,
        interpolate="rgb",
    )
    legend = alt.Legend(
        title=colouring.title,
        orient="top" if dense else "bottom",
        gradientLength=320,
        format=colouring.style,
        values=domain,
        titleLimit=600,
    )
    maps = []
    for index, panel in enumerate(panels):
        value = f"value{index}"
        base = alt.Chart().encode(
            alt.X(
                "layer:O",
                scale=alt.Scale(domain=list(range(layers))),
                title="Layer" if index == len(panels) - 1 else None,
                axis=_axis(layers, 16),
            ),
            alt.Y(
                "head:O", title="Head", axis=_mlp_axis(heads - 1) if grids.ends_with_mlp else _axis(heads, 12)
            ),
        )
        tiles = base.mark_rect().encode(
            color=alt.Color(f"{value}:Q", title=_VALUE, scale=scale, legend=legend),
            tooltip=[
                alt.Tooltip("layer:O", title="Layer"),
                alt.Tooltip("head:O", title="Head"),
                alt.Tooltip(f"{value}:Q", title=_VALUE, format=".3~g"),
            ],
        )
        if colouring.fades_others:
            whole = {"test": f"datum.chosen{index}", "value": 1}
            tiles = tiles.encode(fillOpacity=alt.FillOpacityValue(FADED, condition=whole))
        # An outline inside a dark cell is white. Around a tiny cell, white would pass for a gap.
        dark_from = limit * 0.55 ** (1 / colouring.exponent)
        dark = "false" if dense else f"abs(datum.{value} - {colouring.centre}) > {dark_from}"
        inset = {"band": 1 if dense else 0.78}
        outlines = (
            base.mark_rect(
                fill=None,
                strokeWidth=1,
                strokeOpacity=1 if dense else 0.5,
                width=inset,
                height=inset,
                aria=False,
            )
            .encode(stroke=alt.StrokeValue(drawing.INK, condition={"test": dark, "value": "white"}))
            .transform_filter(f"datum.chosen{index}")
        )
        parts = [tiles, outlines]
        if marked:
            ring = base.mark_rect(fill=None, stroke=drawing.MARKED, strokeWidth=3, aria=False)
            parts.append(ring.transform_filter("datum.layer == {} && datum.head == {}".format(*marked)))
        title = alt.Title(capitalised(panel), anchor="start", fontSize=14, offset=4, frame="group")
        maps.append(alt.layer(*parts, title=title, height=heads * int(np.clip(150 / heads, 7, 28))))
    chart = alt.vconcat(*maps, data=cells, spacing=12)
    if chosen.size > _MOST_SVG_CELLS:
        chart.usermeta = {"embedOptions": {"renderer": "canvas"}}
    return drawing.themed(chart)


def _axis(count: int, most_labels: int) -> Any:
    bare = {"labelAngle": 0, "domain": False, "ticks": False, "labelPadding": 4, "labelOverlap": False}
    return drawing.whole_axis(count - 1, most_labels, **bare)


def ticks_up_to_mlp(heads: int) -> list[int]:
    step = max(heads // 4, 1)
    return [*range(0, heads - step + 1, step), heads]


def _mlp_axis(heads: int) -> Any:
    labels = f"datum.value == {heads} ? 'MLP' : datum.value"
    return alt.Axis(values=ticks_up_to_mlp(heads), labelExpr=labels, ticks=False)
