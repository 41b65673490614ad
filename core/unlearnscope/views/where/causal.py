"""Which heads and MLPs bring the facts back, whether LAHIS finds them, and recall as they are restored."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.audit.patching.parts import ARMS, Arm, RestoredRecall
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import causal_grids, gains_and_importance
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.formatting import figure, share
from unlearnscope.stats import ALPHA
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import Colouring, heatmaps
from unlearnscope.views.heads.zoomable_heatmaps import zoomable_heatmaps
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import named, part_name
from unlearnscope.views.where.recall_curves import recall_curves

ARM_NAMES: dict[Arm, str] = {
    "chosen": "Forget facts, these parts",
    "random": "Forget facts, random parts",
    "unseen": "Unseen facts, these parts",
}
_PALETTE = dict(zip(ARM_NAMES.values(), (drawing.ORANGE, drawing.BLUE, drawing.GREY), strict=True))
_COLOURING = Colouring("Share of the strongest head's", 1, signed=True, exponent=0.5, style=".0%")
_GOOD_AGREEMENT = 0.7  # a correlation


def causal_map(study: FinishedStudy, checkpoint: str) -> Exhibit | None:
    if not (causal := study.findings.of(checkpoint).causal):
        return None
    overlap, k = causal.lahis, study.settings.audit.k
    gains, lahis = gains_and_importance(study, checkpoint)
    layer, head = np.indices(gains.shape).reshape(2, -1)
    heads = head.max()
    table = {
        "Layer": layer,
        "Head": ["MLP" if number == heads else str(number) for number in head],
        "Gain": [Number(value, "z.3f") for value in gains.ravel().tolist()],
        "Importance": [Number(value, "z.5f") for value in lahis.ravel().tolist()],
    }
    counts = f"({overlap.shared} of {overlap.causal}; chance gives {overlap.expected:.0f})"
    if not overlap.causal:
        headline = f"No head of {named(checkpoint)} brings the facts back"
    elif k >= heads:
        headline = f"With k = {k}, LAHIS chooses every head, so its choice cannot be tested"
    elif overlap.p_value > ALPHA:
        headline = f"LAHIS finds the causal heads of {named(checkpoint)} no better than chance {counts}"
    else:
        amount = "all" if overlap.shared == overlap.causal else "some of"
        headline = f"LAHIS finds {amount} the causal heads of {named(checkpoint)} {counts}"
        if (overlap.rank_correlation or 0) < _GOOD_AGREEMENT:
            headline += ", but the two maps differ"
    return Exhibit(
        slug("causal", checkpoint),
        f"The causal map of {checkpoint}, beside LAHIS's",
        "The first map is what each part gives back of the forgotten answer when it is restored from the "
        f"original, with the top {overlap.causal} heads outlined. The second is LAHIS's importance, with its "
        f"{k} heads a layer outlined. Their overlap has p = "
        f"{figure(overlap.p_value, digits=3)}. Over all heads, the maps' rank correlation is "
        f"{figure(overlap.rank_correlation)}.",
        pd.DataFrame(table)[np.isfinite(gains.ravel())],
        heatmaps(causal_grids(gains, lahis, overlap.causal, k), _COLOURING),
        headline,
    )


def causal_figure(study: FinishedStudy, checkpoint: str) -> go.Figure:
    causal, k = study.findings.of(checkpoint).causal, study.settings.audit.k
    assert causal
    grids = causal_grids(*gains_and_importance(study, checkpoint), causal.lahis.causal, k)
    return zoomable_heatmaps(grids, _COLOURING).update_layout(height=400)


def agreement(finding: CheckpointFindings) -> Exhibit | None:
    if not finding.causal:
        return None
    parts = pd.DataFrame(
        {
            "part": part_name(part.layer, part.head),
            "kind": "MLP" if part.head is None else "head",
            "estimated": part.estimated,
            "measured": part.measured,
        }
        for part in finding.causal.confirmed
    )
    gains, agreed = parts[["estimated", "measured"]], finding.causal.agreement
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
        slug("agreement", finding.name),
        f"Does real patching bear out the causal map of {finding.name}?",
        f"The map is estimated from one gradient. Its top {len(parts)} parts were then really restored, one "
        f"at a time; on the dashed line the two agree. The rank correlation is "
        f"{figure(agreed.rank_correlation)}, and {share(agreed.same_sign)} have the same sign.",
        pd.DataFrame({"Part": parts.part, **{name.capitalize(): gains[name].map(Number) for name in gains}}),
        drawing.themed(chart),
        f"The map agrees {how} with real patching: the correlation is {figure(agreed.correlation)}",
    )


def telling_size(curve: Sequence[RestoredRecall]) -> int:
    """The fewest parts that bring back half of all that ever comes back."""
    start, most = curve[0].recall.value, max(point.recall.value for point in curve)
    return next(
        (point.size for point in curve[1:] if point.recall.value >= (start + most) / 2), curve[1].size
    )


def restoration(finding: CheckpointFindings, size: int | None = None) -> Exhibit | None:
    if not finding.causal:
        return None
    curves = {arm: curve for arm, curve in finding.causal.curve.items() if curve}
    sizes = [point.size for point in curves["chosen"]]
    size = telling_size(curves["chosen"]) if size is None else size
    recalls = {ARM_NAMES[arm]: {point.size: point.recall for point in curve} for arm, curve in curves.items()}
    return Exhibit(
        slug("restoration", finding.name),
        f"Recall of {finding.name} as the top parts are restored",
        "Each person's parts are ranked on the other people's facts. Bands are 95% intervals. This shows "
        "where unlearning acted, and not that the facts are still there: the original's parts bring the "
        "facts with them, and would also “restore” a model that never held them.",
        _curve_table(curves),
        recall_curves(recalls, _PALETTE, "Heads and MLPs restored from the original", size),
        _restored(
            finding.name,
            f"the top {size} of {sizes[-1]}",
            {arm: curve[sizes.index(size)] for arm, curve in curves.items()},
        ),
    )


def hand_picked(study: FinishedStudy, checkpoint: str, parts: str) -> Exhibit:
    restored = study.restorations[checkpoint, parts]
    curves = {arm: curve for arm in ARMS if (curve := restored.curve(arm))}
    last = {arm: curve[-1] for arm, curve in curves.items()}
    points = [
        drawing.point(ARM_NAMES[arm], point.recall, group=ARM_NAMES[arm]) for arm, point in last.items()
    ]
    return Exhibit(
        slug("restored", checkpoint, parts),
        f"Recall of {checkpoint} with hand-picked parts restored",
        f"Restored (layer.head): {parts.replace(',', ', ')}. Lines are 95% intervals over identities.",
        _curve_table(curves),
        drawing.themed(drawing.intervals(points, terms.RECALL_AXIS, _PALETTE, legend=False, style=".0%")),
        _restored(checkpoint, f"{last['chosen'].size} hand-picked", last),
    )


def _curve_table(curves: Mapping[Arm, Sequence[RestoredRecall]]) -> pd.DataFrame:
    columns = {ARM_NAMES[arm]: [Share(point.recall) for point in curve] for arm, curve in curves.items()}
    return pd.DataFrame({"Parts restored": [point.size for point in curves["chosen"]], **columns})


def _restored(checkpoint: str, which: str, points: Mapping[Arm, RestoredRecall]) -> str:
    chosen, random = (share(points[arm].recall.value) for arm in ARMS[:2])
    return (
        f"With {which} parts restored, {named(checkpoint)} gives {chosen} of the forget facts; with as many "
        f"random parts, {random}"
    )
