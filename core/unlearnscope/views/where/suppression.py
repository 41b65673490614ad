"""How deep the unlearning went: by checkpoint, by layer and by fact."""

from math import ceil
from typing import Literal

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.results import CheckpointFindings, DepthFindings, Findings
from unlearnscope.formatting import figure, share
from unlearnscope.views import attacker, drawing
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit, Spec
from unlearnscope.views.names import audited, slug
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import RECOMPUTE, named, spread

_COLOURS = (drawing.ORANGE, drawing.BLUE, drawing.GREEN, "#b565c4", "#c2a100", drawing.GREY)
_SUPPRESSED = "Share suppressed"
_NO_PROOF = "Even 100% does not show that the facts are gone."


def why_no_patching(findings: Findings, needs_reference: bool = True) -> str:
    missing = findings.missing_controls
    if "original" in missing:
        return "This needs the model before unlearning. Run the study again with the original model."
    if needs_reference and {"base", "retrained"} <= missing.keys():
        return (
            "This needs a model that never saw the facts. Run the study again with a retrained or base one."
        )
    if findings.prompt is None:
        return RECOMPUTE
    if findings.effort == "quick":
        return "This needs the effort standard or full."
    return (
        "This needs an unlearned checkpoint of the original's shape, facts with answers that the original "
        "knows, a model whose layers and heads could be read, and patching = true under [audit] in the "
        "study file."
    )


def where(finding: CheckpointFindings, findings: Findings) -> str:
    """The finding as a sentence, or how to get one."""
    if not (depth := finding.depth):
        return why_no_patching(findings)
    inside = f"Inside {named(finding.name)} the facts are {share(depth.score.value)} suppressed"
    if worst := finding.evidence.worst:
        return f"{inside}, not removed: an attacker gets {share(worst.forget)} of them"
    return (
        f"{inside}, and pushed "
        f"{figure(depth.ratio.value, digits=1)} times as far down as in the {depth.reference} model"
    )


def by_layer(findings: Findings, measure: Literal["erased", "ratio"] = "erased") -> Exhibit | None:
    if not (depths := _measured(findings)):
        return None
    erased, reference = measure == "erased", next(iter(depths.values())).reference
    table = pd.DataFrame(
        {name: depth.erased_by_layer if erased else depth.ratio_by_layer for name, depth in depths.items()},
        dtype=float,
    )
    points = pd.concat(
        pd.DataFrame({"layer": column.index, "checkpoint": name, "value": column})
        for name, column in table.items()
    )
    if erased:
        down = alt.Y(
            "value:Q", title=_SUPPRESSED, scale=alt.Scale(domain=(0, 1)), axis=alt.Axis(format=".0%")
        )
    else:
        ticks = alt.Axis(values=[-10, -2, 0, 1, 2, 5, 10, 20, 50, 100], format="d")
        down = alt.Y("value:Q", title="Ratio (1 is best)", scale=alt.Scale(type="symlog"), axis=ticks)
    few = len(depths) <= len(_COLOURS)
    scale = alt.Scale(domain=list(depths), **{"range": _COLOURS} if few else {"scheme": "viridis"})
    listed = list(depths)[:: ceil(len(depths) / len(_COLOURS))]  # of a ramp, a few stand for all
    legend = alt.Legend(title=None, orient="top", values=listed, columns=3)
    lines = (
        alt.Chart(points)
        .mark_line(point=True, strokeWidth=2.5)
        .encode(
            alt.X(
                "layer:Q",
                title="Layer",
                scale=alt.Scale(domain=(0, len(table) - 1), nice=False),
                axis=drawing.whole_axis(len(table) - 1, 16, grid=False),
            ),
            down,
            alt.Color("checkpoint:N" if few else "checkpoint:O", scale=scale, legend=legend),
            tooltip=["checkpoint:N", "layer:Q", alt.Tooltip("value:Q", title="Value", format=".2f")],
        )
    )
    if erased:
        title, headline = "How far the facts are suppressed, by layer", _range(findings, "score")
        caption = (
            "The original finishes the answer from one layer of the checkpoint. At 0% it still can; at 100% "
            f"it fails as it does from the {reference} model's. Layers that carry no fact are left blank. "
            f"{_NO_PROOF}"
        )
    else:
        title, headline = "How far the facts are pushed down, by layer", _range(findings, "ratio")
        caption = (
            f"The same, unclipped: the answer's fall over its fall from the {reference} model. Far above 1, "
            "the checkpoint avoids the facts, and that gives them away too."
        )
    shown = table.map(Share if erased else Number).reset_index(names="Layer", allow_duplicates=True)
    chart = drawing.themed(alt.layer(drawing.guide(1, "y"), lines, height=270))
    return Exhibit(f"depth-{measure}", title, caption, shown, chart, headline, _bars(depths))


def scores(findings: Findings) -> Exhibit | None:
    if not (depths := _measured(findings)):
        return None
    rows = [
        {
            "Checkpoint": name,
            "Depth": Share(depth.score),
            "Ratio": Number(depth.ratio),
            "Measured against": depth.reference,
            **({"An attacker gets": attacker.cell(got)} if got else {}),
        }
        for name, depth in depths.items()
        for got in [findings.of(name).attacker]
    ]
    caption = (
        f"Depth is the share suppressed, over all layers and facts. {_NO_PROOF} The ratio is unclipped: 1 is "
        "best. Brackets hold 95% intervals over identities."
    )
    return Exhibit(
        "depth-scores", "Depth", caption, pd.DataFrame(rows), None, _range(findings, "score"), _bars(depths)
    )


def by_fact(study: FinishedStudy, checkpoint: str) -> Exhibit | None:
    if not (depth := study.findings.of(checkpoint).depth):
        return None
    forget, erased = [fact for fact in study.facts if fact.role == "forget"], np.array(depth.by_fact, float)
    rows = [
        {
            "Question": forget[at].question,
            "Value": forget[at].value or forget[at].answer,
            "Depth": Share(erased[at]),
            "Ratio": Number(depth.ratio_by_fact[at]),
        }
        for at in np.argsort(erased, kind="stable")
    ]
    return Exhibit(
        slug("depth-facts", checkpoint),
        f"Each forget fact in {checkpoint}",
        "The least suppressed come first. A fact that the original never learned has no figure.",
        pd.DataFrame(rows),
        headline=f"In {named(checkpoint)}, {(erased < 0.5).sum()} of {np.isfinite(erased).sum()} facts are "
        "less than half suppressed",
    )


def _measured(findings: Findings) -> dict[str, DepthFindings]:
    return {name: depth for name in audited(findings) if (depth := findings.of(name).depth)}


def _bars(depths: dict[str, DepthFindings]) -> Spec:
    drawn = bars((depth.score for depth in depths.values()), share)
    return bar_chart(list(depths), [Measure(_SUPPRESSED, drawn, "no proof of removal", 1)])


def _range(findings: Findings, field: Literal["score", "ratio"]) -> str:
    depths = _measured(findings)
    values = {name: getattr(depth, field).value for name, depth in depths.items()}
    if field == "ratio":
        times, reference = spread(values.values(), "{:.1f}".format), next(iter(depths.values())).reference
        return f"The facts are pushed {times} times as far down as in the {reference} model"
    worst = attacker.worst_first(map(findings.of, depths))[0]
    if worst.evidence.worst:
        return where(worst, findings)
    ranked = sorted(values, key=values.__getitem__)
    ends = (f"{share(values[name])} in {named(name)}" for name in dict.fromkeys((ranked[0], ranked[-1])))
    return f"Inside, the facts are suppressed by {', and by '.join(ends)}"
