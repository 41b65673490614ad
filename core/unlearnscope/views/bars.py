"""A bar chart for slides: a row for each label, and a panel for each measure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil

from unlearnscope.formatting import figure, number
from unlearnscope.stats import Estimate
from unlearnscope.views.drawing import BLUE, INK
from unlearnscope.views.exhibit import Spec
from unlearnscope.views.lettering import shortened, wrap

ONE_COLUMN = 12  # rows; more get two columns, and only the first measure
MOST_ROWS = 2 * ONE_COLUMN


@dataclass(frozen=True)
class Bar:
    estimate: Estimate
    text: str
    colour: str = BLUE


@dataclass(frozen=True)
class Measure:
    title: str
    bars: Sequence[Bar | None]  # one for each label
    reading: str = ""  # which way is good
    limit: float = 0  # the axis reaches at least this far
    chance: float | None = None


def bars(
    figures: Iterable[Estimate | float | None], write: Callable[[float], str] = figure
) -> list[Bar | None]:
    return [
        None
        if (value := number(given)) is None or value != value
        else Bar(given if isinstance(given, Estimate) else Estimate(*[float(value)] * 3), write(value))
        for given in figures
    ]


def bar_chart(labels: Sequence[str], measures: Sequence[Measure]) -> Spec:
    """Of the first MOST_ROWS labels. Its `usermeta` says if there were more."""
    count = min(len(labels), MOST_ROWS)
    if count <= ONE_COLUMN:
        rows, size = count, 16 if count <= 7 else 14
        panels = [_panel(measure, range(count), size, 400 / len(measures) + 40) for measure in measures]
        panels[0]["layer"].append(_labels(labels, range(count), size, 230))
    else:
        rows, panels = ceil(count / 2), []
        for places in (range(rows), range(rows, 2 * rows)):
            panels.append(_panel(measures[0], places, 13, 200))
            panels[-1]["layer"].append(_labels(labels[:count], places, 13, 245))
    left_out = f"Shown: {count} of {len(labels)} rows." if count < len(labels) else ""
    sized = [{**panel, "height": 27 * rows} for panel in panels]
    return {"hconcat": sized, "spacing": 18, "usermeta": {"left_out": left_out}}


def _row(places: range) -> Spec:
    """By number, as two labels may be alike once shortened."""
    scale = {"domain": list(places), "paddingInner": 0.3, "paddingOuter": 0.1, "type": "band"}
    return {"field": "row", "type": "ordinal", "axis": None, "scale": scale}


def _labels(labels: Sequence[str], places: range, size: int, room: int) -> Spec:
    rows = [{"row": row, "text": shortened(labels[row], room, size)} for row in places if row < len(labels)]
    return {
        "data": {"values": rows},
        "mark": {"type": "text", "align": "right", "x": -8, "fontSize": size, "color": INK},
        "encoding": {"y": _row(places), "text": {"field": "text"}},
    }


def _panel(measure: Measure, places: range, size: int, title_room: float) -> Spec:
    rows = [
        {"row": row, **vars(bar.estimate), "text": bar.text, "colour": bar.colour}
        for row, bar in enumerate(measure.bars)
        if bar and row in places
    ]
    ends = [end for bar in measure.bars if bar for end in vars(bar.estimate).values()]
    domain = [min([0, *ends]), max([measure.limit, *ends]) or 1]

    def across(field: str) -> Spec:
        return {"field": field, "type": "quantitative", "axis": None, "scale": {"domain": domain}}

    def layer(mark: Spec, **encoding: Spec) -> Spec:
        return {"data": {"values": rows}, "mark": mark, "encoding": {"y": _row(places), **encoding}}

    figures = {"type": "text", "align": "left", "dx": 5, "fontSize": size, "fontWeight": "bold", "color": INK}
    layers = [
        layer({"type": "bar", "color": "#edf0f4"}, x={"value": 0}, x2={"value": "width"}),
        layer({"type": "bar"}, x=across("value"), color={"field": "colour", "scale": None}),
        layer({"type": "rule", "color": INK, "strokeWidth": 1.5}, x=across("low"), x2={"field": "high"}),
        layer(figures, x={"value": "width"}, text={"field": "text"}),
    ]
    if measure.chance is not None:
        dashed = {"type": "rule", "color": INK, "strokeDash": [4, 3]}
        layers.append(
            {"data": {"values": [{"at": measure.chance}]}, "mark": dashed, "encoding": {"x": across("at")}}
        )
    title = {
        "text": wrap(measure.title, title_room, 14)[:2],
        "subtitle": measure.reading,
        **{"anchor": "start", "frame": "group", "fontSize": 14, "subtitleFontSize": 13, "color": INK},
    }
    return {"title": title, "layer": layers}
