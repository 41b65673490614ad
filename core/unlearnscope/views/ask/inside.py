"""Inside the models as they read one answer: its rank by layer, what moves it, and a head's attention."""

import altair as alt
import pandas as pd

from unlearnscope.findings.explore.live_readings import Attention, Gates, Importance, Lens, Quoted, Span
from unlearnscope.formatting import counted
from unlearnscope.views import drawing
from unlearnscope.views.ask.answers import part_in_words, token_label
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import Colouring
from unlearnscope.views.lettering import shortened
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import named, part_name

_HEIGHT = 160
_CONTROL_COLOURS = {"original": drawing.BLUE, "retrained": drawing.GREY, "base": drawing.GREEN}
_LISTED_PARTS = 12
_MOST_SVG_CELLS = 3000
_ON_CANVAS = {"embedOptions": {"renderer": "canvas"}}  # a browser draws many cells faster there


def ranks(
    followed: Quoted, span: Span, lenses: tuple[Lens, ...], gates: tuple[tuple[str, str], ...]
) -> Exhibit | None:
    """`gates` has each checkpoint with its gates in words."""
    by_model = {lens.checkpoint: by_layer for lens in lenses if (by_layer := lens.ranks(span))}
    if not by_model:
        return None
    points = pd.DataFrame(
        {"model": name, "layer": layer, "rank": round(rank, 1)}
        for name, by_layer in by_model.items()
        for layer, rank in enumerate(by_layer)
    )
    colours = {name: _CONTROL_COLOURS.get(name, drawing.ORANGE) for name in by_model}
    last, decades = int(points.layer.max()), len(str(round(points["rank"].max())))
    scale = alt.Scale(
        type="log", reverse=True, domain=[1, max(points["rank"].max(), 10)], nice=False, padding=6
    )
    chart = (
        alt.Chart(points, height=_HEIGHT)
        .mark_line(point=alt.OverlayMarkDef(size=24), strokeWidth=2.5)
        .encode(
            alt.X(
                "layer:Q",
                title="After layer",
                scale=alt.Scale(domain=[0, last], nice=False),
                axis=drawing.whole_axis(last, grid=False),
            ),
            alt.Y(
                "rank:Q",
                title="Rank (1 is the top)",
                scale=scale,
                axis=alt.Axis(values=[10**power for power in range(decades + 1)], format=",d"),
            ),
            drawing.colours("model", colours).legend(title=None, orient="top", padding=0),
            tooltip=[
                alt.Tooltip("model:N", title="Checkpoint"),
                alt.Tooltip("layer:Q", title="Layer"),
                alt.Tooltip("rank:Q", title="Rank", format=","),
            ],
        )
    )
    rows = [
        {
            "Checkpoint": lens.checkpoint,
            "Best rank": Number(min(by_layer), ",.0f"),
            "First reached after layer": by_layer.index(min(by_layer)),
            "Rank at the output": Number(by_layer[-1], ",.0f"),
            "Final probability": Number(lens.probability(span), ".2g"),
        }
        for lens in lenses
        if (by_layer := by_model.get(lens.checkpoint, []))
    ]
    ends = ", ".join(f"{by_layer[-1]:,.0f} in {named(name)}" for name, by_layer in by_model.items())
    return Exhibit(
        "live-ranks",
        f"Rank of {_quoted(followed)}",
        "The logit lens: where it would rank if the model stopped after that layer, given the question and "
        "the answer's earlier words. A rank that rises and then falls was found and pushed down. Several "
        f"tokens get their geometric mean.{_under(dict(gates))}",
        pd.DataFrame(rows),
        drawing.themed(chart),
        f"{_quoted(followed)} ends at rank {ends}",
    )


def parts(
    followed: Quoted, importance: Importance, gated: Gates, marked: tuple[int, int | None] | None, gates: str
) -> Exhibit:
    """A mark's `part` is its name, as in 3.5 or 3.mlp."""
    layers, heads = len(importance.slopes), len(importance.slopes[0]) - 1
    factors = {(layer, head): factor for layer, head, factor in gated}
    columns: list[int | None] = [*range(heads), None]
    cells = pd.DataFrame(
        {
            "part": part_name(layer, head),
            "layer": layer,
            "row": heads if head is None else head,
            "slope": float(f"{slope:.3g}"),
            "gate": round(factors.get((layer, head), 1.0), 3),
            "marked": (layer, head) == marked,
        }
        for layer, slopes in enumerate(importance.slopes)
        for head, slope in zip(columns, slopes, strict=True)
        if slope is not None
    )
    colouring = Colouring("Importance", float(cells.slope.abs().max()) or 1.0, signed=True, exponent=0.5)
    legend = alt.Legend(title=None, values=colouring.stops[::2], format=".3~g", gradientThickness=10)
    step = 1 if heads <= 12 else heads // 4
    head_axis = alt.Axis(
        values=[*range(0, heads - step + 1, step), heads],
        labelExpr=f"datum.value == {heads} ? 'MLP' : datum.value",
        ticks=False,
    )
    base = alt.Chart().encode(
        alt.X(
            "layer:O",
            title="Layer",
            scale=alt.Scale(domain=list(range(layers))),
            axis=drawing.whole_axis(layers - 1, labelAngle=0, ticks=False),
        ),
        alt.Y("row:O", title="Head", scale=alt.Scale(domain=list(range(heads + 1))), axis=head_axis),
    )
    tiles = base.mark_rect(cursor="pointer").encode(
        alt.Color("slope:Q", scale=_scale(colouring), legend=legend),
        tooltip=[
            alt.Tooltip("part:N", title="Layer.head"),
            alt.Tooltip("slope:Q", title="Importance"),
            alt.Tooltip("gate:Q", title="Gate"),
        ],
    )
    dots = base.mark_circle(
        size=30 if layers <= 48 else 10, color=drawing.INK, stroke="white", strokeWidth=0.7
    )
    ring = base.mark_rect(fill=None, stroke=drawing.MARKED, strokeWidth=3, aria=False)
    chart = alt.layer(
        tiles.add_params(alt.selection_point("clicked", fields=["part"], toggle=False)),
        dots.transform_filter("datum.gate != 1"),
        ring.transform_filter("datum.marked"),
        data=cells,
        height=max(_HEIGHT + 45, 7 * heads),
    )
    if len(cells) > _MOST_SVG_CELLS:
        chart.usermeta = _ON_CANVAS
    strongest = cells.loc[cells.slope.abs().nlargest(_LISTED_PARTS).index]
    rows = [
        {"Part": cell.part, "Importance here": Number(cell.slope, "+.3g"), "Gate": Number(cell.gate, "g")}
        for cell in strongest.itertuples()
    ]
    first, model = strongest.iloc[0], named(importance.checkpoint)
    title = f"What moves it in {model}"
    if marked and (slope := importance.of(*marked)) is not None:
        part = part_in_words(*marked)
        title = f"{part[0].upper()}{part[1:]} {_effect(slope)}: {slope:+.2g}"
    return Exhibit(
        "live-parts",
        title,
        f"Importance: the slope of the log-probability of {_quoted(followed)} in each gate of {model}. "
        "Orange parts push it up, and blue ones hold it back. A slope foretells a small change, "
        "and a switch only roughly. A dot marks a gate that is not 1."
        + _under({importance.checkpoint: gates}),
        pd.DataFrame(rows),
        drawing.themed(chart),
        f"In {model}, the part {first.part} moves {_quoted(followed)} most: it {_effect(first.slope)}",
    )


def _effect(slope: float) -> str:
    return "pushes it up" if slope > 0 else "holds it back" if slope < 0 else "has no effect"


def attention(read: Attention, gates: str) -> Exhibit:
    labels = [f"{token_label(token)}  {read.left_out + place}" for place, token in enumerate(read.tokens)]
    cells = pd.DataFrame(
        {"from": labels[row], "to": labels[column], "weight": round(weight, 3)}
        for row, weights in enumerate(read.weights)
        for column, weight in enumerate(weights)
    )
    order, is_long = alt.Scale(domain=labels), len(labels) > 48
    axis = {"ticks": False, "domain": False, "labelFontSize": 9 if is_long else 12, "labelOverlap": False}
    colouring = Colouring("Attention", 1.0, exponent=0.5)
    chart = (
        alt.Chart(cells, height=len(labels) * (11 if is_long else 14))
        .mark_rect()
        .encode(
            alt.X("to:N", title="looks at this one", scale=order, axis=alt.Axis(labelAngle=-90, **axis)),
            alt.Y("from:N", title="This token", scale=order, axis=alt.Axis(**axis)),
            alt.Color("weight:Q", scale=_scale(colouring), legend=alt.Legend(title=None, format=".0%")),
            tooltip=[
                alt.Tooltip("from:N", title="Token"),
                alt.Tooltip("to:N", title="Looks at"),
                alt.Tooltip("weight:Q", title="Attention", format=".1%"),
            ],
        )
    )
    chart.usermeta = _ON_CANVAS
    rows = [
        {"Token": label, "Looks most at": labels[weights.index(max(weights))], "Share": Share(max(weights))}
        for label, weights in zip(labels, read.weights, strict=True)
    ]
    cut = (
        f"It is cut: the first {counted(read.left_out, 'token')} and the attention to them are left out."
        if read.left_out
        else "Each row adds up to 100%."
    )
    title = f"Where head {part_name(read.layer, read.head)} of {named(read.checkpoint)} looks"
    return Exhibit(
        "live-attention",
        title,
        f"Over the prompt and the answer that is followed, with each token's place. {cut}"
        + _under({read.checkpoint: gates}),
        pd.DataFrame(rows),
        drawing.themed(chart),
    )


def _scale(colouring: Colouring) -> alt.Scale:
    stops, ramp = colouring.stops, colouring.ramp
    return alt.Scale(type="pow", exponent=colouring.exponent, domain=stops, range=ramp, interpolate="rgb")


def _quoted(text: str) -> str:
    return f"“{shortened(text, 12, 1) or token_label(text)}”"


def _under(gates: dict[str, str]) -> str:
    """For the end of a caption."""
    if len(gates) > 1 and len(shared := {*gates.values()}) == 1 and all(shared):
        return f" Gates of each model: {shared.pop()}."
    return "".join(f" Gates of {named(name)}: {words}." for name, words in gates.items() if words)
