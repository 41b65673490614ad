"""What the Plotly figures share. They are for exploring by hand: Altair draws what is exported."""

import textwrap
from typing import Any

import plotly.graph_objects as go

# Plotly reads tags, %{...} and $...$, and Streamlit swaps codes such as #000001 for the theme's colours.
_ENTITIES = {ord(sign): f"&#{ord(sign)};" for sign in "&<>%$#"}
SHARE_FORMAT = ".2~%"  # whole percents would repeat on a short axis
_MOST_WHOLE = 200  # more layers than any model has


def plain(text: object) -> str:
    """Users' text or a model's output, for a label, a title or a trace's name."""
    return str(text).translate(_ENTITIES)


def hover(*lines: object) -> str:
    """As `plain`, in lines that are wrapped, and cut where they would fill the screen."""
    wrapped = (textwrap.wrap(str(line), 60, max_lines=5, placeholder=" …") for line in lines)
    return "<br>".join(plain(part) for parts in wrapped for part in parts)


def themed(traces: list[Any], height: int, **layout: Any) -> go.Figure:
    """With narrow margins, and room above for the legend and the tool bar."""
    shared = {
        "margin": {"l": 0, "r": 0, "t": 30, "b": 0, "pad": 2},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hoverlabel": {"align": "left", "font": {"size": 13}},
    }
    return go.Figure(traces, shared | layout | {"height": height})


def whole_ticks(first: int, last: int) -> dict[str, Any]:
    """For an axis of layers, heads or steps. Zoomed in, Plotly puts ticks between them: those get no name."""
    numbers = range(first - 1, min(last, first + _MOST_WHOLE) + 1)
    between = (f"{number + tenths / 10:.1f}" for number in numbers for tenths in range(1, 10))
    return {"labelalias": {label.replace("-", "\N{MINUS SIGN}"): "" for label in between}}


def panel_title(text: str, axis: str) -> dict[str, Any]:
    """An annotation above the panel whose axes end in `axis`: "", "2" and so on."""
    place = {"xref": f"x{axis} domain", "yref": f"y{axis} domain", "x": 0, "y": 1}
    look = {"xanchor": "left", "yanchor": "bottom", "showarrow": False, "font": {"size": 14}}
    return {"text": f"<b>{plain(text)}</b>", **place, **look}
