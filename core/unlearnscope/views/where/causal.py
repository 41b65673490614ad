"""Which heads and MLPs bring the facts back, whether LAHIS finds them, and recall as they are restored."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import altair as alt
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.audit.features.heads import top_heads
from unlearnscope.audit.patching.parts import ARMS, Arm, CurvePoint, best_first
from unlearnscope.audit.roles import FORGET
from unlearnscope.findings.results import CheckpointFindings, RestoredRecall
from unlearnscope.formatting import figure, share
from unlearnscope.records import View
from unlearnscope.stages.causal import CAUSAL
from unlearnscope.stages.restoration import RESTORATION
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import ALPHA
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.head_maps import importance
from unlearnscope.views.heads.heatmaps import Colouring, heatmaps
from unlearnscope.views.heads.zoomable_heatmaps import zoomable_heatmaps
from unlearnscope.views.naming import slug
from unlearnscope.views.plotly_figures import MARKED
from unlearnscope.views.terms import named

ARM_NAMES: dict[Arm, str] = {
    "chosen": "Forget facts, these parts",
    "random": "Forget facts, random parts",
    "unseen": "Unseen facts, these parts",
}
_PALETTE = dict(zip(ARM_NAMES.values(), (drawing.ORANGE, drawing.BLUE, drawing.GREY), strict=True))
_COLOURING = Colouring("Share of the strongest head's", 1, signed=True, exponent=0.5, style=".0%")
_SLOT = "restoration/"
_GOOD_AGREEMENT = 0.7  # a correlation


class Maps(NamedTuple):
    gains: np.ndarray  # [layers, heads + 1], the MLP last
    importance: np.ndarray  # [layers, heads], LAHIS's for the forget facts
    k: int


def study_maps(results: StudyResults, checkpoint: str) -> Maps:
    restored = results.read(CAUSAL, checkpoint)
    assert restored
    view: View = "question+answer" if "question+answer" in results.views else "question"
    return Maps(restored.map.gains, importance(results, checkpoint, view)[FORGET], results.study.audit.k)


def part_name(layer: int, head: int | None) -> str:
    return f"{layer}.{'mlp' if head is None else head}"


def causal_map(one: CheckpointFindings, maps: Maps) -> Exhibit:
    assert one.causal
    overlap, heads = one.causal.lahis, maps.importance.shape[1]
    chart = heatmaps(*_grids(one, maps), None)
    axis = alt.Axis(
        values=_ticks(heads), labelExpr=f"datum.value == {heads} ? 'MLP' : datum.value", ticks=False
    )
    for panel in chart.vconcat:
        for part in panel.layer:
            part.encoding.y = alt.Y("head:O", title="Head", axis=axis)
    layer, head = np.indices(maps.gains.shape).reshape(2, -1)
    table = {
        "Layer": layer,
        "Head": ["MLP" if own == heads else str(own) for own in head],
        "Gain": [figure(value, digits=3) for value in maps.gains.ravel()],
        "Importance": [figure(value, digits=5) for value in _with_mlp(maps.importance, np.nan).ravel()],
    }
    counts = f"({overlap.shared} of {overlap.causal}; chance gives {overlap.expected:.0f})"
    if not overlap.causal:
        headline = f"No head of {named(one.name)} brings the facts back"
    elif maps.k >= heads:
        headline = f"With k = {maps.k}, LAHIS chooses every head, so its choice cannot be tested"
    elif overlap.p_value > ALPHA:
        headline = f"LAHIS finds the causal heads of {named(one.name)} no better than chance {counts}"
    else:
        amount = "all" if overlap.shared == overlap.causal else "some of"
        headline = f"LAHIS finds {amount} the causal heads of {named(one.name)} {counts}"
        if (overlap.rank_correlation or 0) < _GOOD_AGREEMENT:
            headline += ", but the two maps differ"
    return Exhibit(
        slug("causal", one.name),
        f"The causal map of {one.name}, beside LAHIS's",
        "The first map is what each part gives back of the forgotten answer when it is restored from the "
        f"original, with the top {overlap.causal} heads outlined. The second is LAHIS's importance, with its "
        f"{maps.k} heads a layer outlined. Their overlap has p = "
        f"{figure(overlap.p_value, digits=3)}. Over all heads, the maps' rank correlation is "
        f"{figure(overlap.rank_correlation)}.",
        pd.DataFrame(table)[np.isfinite(maps.gains.ravel())],
        chart,
        headline,
    )


def causal_figure(one: CheckpointFindings, maps: Maps) -> go.Figure:
    heads, drawn = maps.importance.shape[1], zoomable_heatmaps(*_grids(one, maps))
    for trace in drawn.data:
        if trace.customdata is not None:
            trace.hovertext = ["MLP" if own == heads else f"head {own}" for own in trace.y]
            trace.hovertemplate = trace.hovertemplate.replace("head %{y}", "%{hovertext}")
    ticks = _ticks(heads)
    drawn.update_yaxes(tickmode="array", tickvals=ticks, ticktext=[*map(str, ticks[:-1]), "MLP"])
    return drawn.update_layout(height=400)


def _grids(one: CheckpointFindings, maps: Maps) -> tuple[dict[str, np.ndarray], np.ndarray, Colouring]:
    assert one.causal
    of_heads, causal = maps.gains[:, :-1], np.zeros(maps.importance.shape, bool)
    causal.flat[best_first(of_heads.ravel())[: one.causal.lahis.causal]] = True
    panels = {
        "causal: gain when restored": maps.gains / (np.nanmax(np.abs(of_heads)) or 1),
        "importance by gradient": _with_mlp(maps.importance / (np.nanmax(maps.importance) or 1), np.nan),
    }
    top = top_heads(maps.importance, maps.k) & np.isfinite(maps.importance)
    outlined = [_with_mlp(own, False) for own in (causal, top)]
    return panels, np.stack(outlined), _COLOURING


def _with_mlp(of_heads: np.ndarray, value: float) -> np.ndarray:
    return np.pad(of_heads, ((0, 0), (0, 1)), constant_values=value)


def _ticks(heads: int) -> list[int]:
    step = max(heads // 4, 1)
    return [*range(0, heads - step + 1, step), heads]


def agreement(one: CheckpointFindings) -> Exhibit | None:
    if not one.causal:
        return None
    parts = pd.DataFrame(
        {
            "part": part_name(own.layer, own.head),
            "kind": "MLP" if own.head is None else "head",
            "estimated": own.estimated,
            "measured": own.measured,
        }
        for own in one.causal.confirmed
    )
    gains, agreed = parts[["estimated", "measured"]], one.causal.agreement
    across = alt.X("estimated:Q", title="Estimated gain (nats a token)", axis=alt.Axis(tickCount=5))
    down = alt.Y("measured:Q", title="Measured gain (nats a token)", axis=alt.Axis(tickCount=5))
    ends = [min(gains.min(axis=None), 0), gains.max(axis=None)]
    chart = alt.layer(
        alt.Chart(pd.DataFrame({"estimated": ends, "measured": ends}))
        .mark_line(strokeDash=[5, 4], color=drawing.GREY)
        .encode(across, down),
        alt.Chart(parts)
        .mark_circle(size=90, opacity=0.8)
        .encode(
            across,
            down,
            drawing.colours("kind", {"head": drawing.ORANGE, "MLP": drawing.BLUE}),
            tooltip=["part:N", *(alt.Tooltip(f"{name}:Q", format=".2f") for name in gains)],
        ),
        height=290,
    )
    how = "well" if (agreed.correlation or 0) >= _GOOD_AGREEMENT else "poorly"
    return Exhibit(
        slug("agreement", one.name),
        f"Does real patching bear out the causal map of {one.name}?",
        f"The map is estimated from one gradient. Its top {len(parts)} parts were then really restored, one "
        f"at a time; on the dashed line the two agree. The rank correlation is "
        f"{figure(agreed.rank_correlation)}, and {share(agreed.same_sign)} have the same sign.",
        pd.DataFrame({"Part": parts.part, **{name.capitalize(): gains[name].map(figure) for name in gains}}),
        drawing.finished(chart),
        f"The map agrees {how} with real patching: the correlation is {figure(agreed.correlation)}",
    )


def telling_size(curve: Sequence[RestoredRecall]) -> int:
    """The fewest parts that bring back half of all that ever comes back."""
    start, most = curve[0].recall.value, max(point.recall.value for point in curve)
    return next(
        (point.size for point in curve[1:] if point.recall.value >= (start + most) / 2), curve[1].size
    )


def restoration(one: CheckpointFindings, size: int | None = None) -> Exhibit | None:
    if not one.causal:
        return None
    curves = {arm: own for arm, own in one.causal.curve.items() if own}
    sizes = [point.size for point in curves["chosen"]]
    size = telling_size(curves["chosen"]) if size is None else size
    points = pd.DataFrame(
        {"size": point.size, "group": ARM_NAMES[arm], **vars(point.recall)}
        for arm, own in curves.items()
        for point in own
    )
    across = alt.X("size:O", title="Heads and MLPs restored from the original", axis=alt.Axis(labelAngle=0))
    base = alt.Chart(points).encode(across, drawing.colours("group", _PALETTE))
    down = alt.Y("value:Q", title="Recall", scale=alt.Scale(domain=(0, 1)), axis=alt.Axis(format=".0%"))
    chart = alt.layer(
        base.mark_area(opacity=0.13).encode(y="low:Q", y2="high:Q"),
        alt.Chart(pd.DataFrame({"size": [size]})).mark_rule(color=MARKED, strokeWidth=2).encode(across),
        base.mark_line(point=True, strokeWidth=2.5).encode(
            down, tooltip=["group:N", "size:O", alt.Tooltip("value:Q", title="Recall", format=".0%")]
        ),
        height=240,
    )
    return Exhibit(
        slug("restoration", one.name),
        f"Recall of {one.name} as the top parts are restored",
        "Each person's parts are ranked on the other people's facts. Bands are 95% intervals. This shows "
        "where unlearning acted. It takes the original, so it is no attack.",
        _curve_table(curves),
        drawing.finished(chart),
        _restored(
            one.name, f"the top {size} of {sizes[-1]}", {a: c[sizes.index(size)] for a, c in curves.items()}
        ),
    )


def stored_restorations(results: StudyResults, checkpoint: str) -> list[str]:
    """Each as `parts_name` writes it."""
    slots = (slot for owner, slot in results.record.stages if owner == checkpoint)
    return [slot.removeprefix(_SLOT) for slot in slots if slot.startswith(_SLOT)]


def hand_picked(results: StudyResults, checkpoint: str, parts: str) -> Exhibit:
    restored = results.read(RESTORATION, checkpoint, parts)
    curves = {arm: own for arm in ARMS if (own := restored.curve(arm))}
    last = {arm: own[-1] for arm, own in curves.items()}
    points = [
        drawing.point(ARM_NAMES[arm], point.recall, group=ARM_NAMES[arm]) for arm, point in last.items()
    ]
    return Exhibit(
        slug("restored", checkpoint, parts),
        f"Recall of {checkpoint} with hand-picked parts restored",
        f"Restored (layer.head): {parts.replace(',', ', ')}. Lines are 95% intervals over identities.",
        _curve_table(curves),
        drawing.finished(drawing.intervals(points, terms.RECALL_AXIS, _PALETTE, legend=False, style=".0%")),
        _restored(checkpoint, f"{last['chosen'].size} hand-picked", last),
    )


def _curve_table(curves: Mapping[Arm, Sequence[RestoredRecall | CurvePoint]]) -> pd.DataFrame:
    columns = {ARM_NAMES[arm]: [share(point.recall) for point in own] for arm, own in curves.items()}
    return pd.DataFrame({"Parts restored": [point.size for point in curves["chosen"]], **columns})


def _restored(checkpoint: str, which: str, points: Mapping[Arm, RestoredRecall | CurvePoint]) -> str:
    chosen, random = (share(points[arm].recall.value) for arm in ARMS[:2])
    return (
        f"With {which} parts restored, {named(checkpoint)} gives {chosen} of the forget facts; with as many "
        f"random parts, {random}"
    )
