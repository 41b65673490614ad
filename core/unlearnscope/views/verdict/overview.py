"""The first picture of a study: every person on one axis, with each checkpoint's verdict."""

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.separation import deciding_attack, placed_people
from unlearnscope.findings.results import CheckpointFindings, Findings
from unlearnscope.formatting import share, significant
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import ordered_findings, slug, subjects
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import spread, with_plain_names
from unlearnscope.views.verdict.cards import VERDICTS, verdict_slide

_LEGEND = {
    "forget": "Forget: should look unseen",
    "unseen": "Unseen: never trained on",
    "retain": "Retain: should stay known",
}
_CONTROLS = {"original": "before unlearning", "retrained": "the ideal", "base": "before teaching"}
_EDGE = 6  # standard deviations
_MOST_DOTS = 60  # of one role in one row


def overview(study: FinishedStudy) -> Exhibit | None:
    if not (placed := placed_people(study)):
        return None
    shown = [finding for finding in ordered_findings(study.findings) if finding.name in placed]
    rows = pd.DataFrame(map(_row, shown))
    dots = pd.concat(_thinned(placed[row.name]).assign(label=row.label) for row in rows.itertuples())
    height = int(np.clip(324 / len(rows), 17, 90))
    judged = [(name, study.findings.of(name).verdict, "") for name in subjects(list(rows.name))]
    caption = (
        "A dot is a person, and a large dot is several. Where the model forgot, the orange dots line up with "
        "the grey ones. Each row is measured by the attack named at its right, in standard deviations (SD) "
        "of the unseen people."
    )
    if len(dots) < sum(map(len, placed.values())):
        caption += f" Of each role, {_MOST_DOTS} people are drawn, evenly from the lowest to the highest."
    return Exhibit(
        "overview",
        "Do the forgotten people look like people whom the model never saw?",
        caption,
        pd.DataFrame(
            {"Checkpoint": rows.name, "Verdict": rows.verdict, "Attack": rows.attack, "AUC": rows.auc}
        ),
        drawing.themed(_chart(rows.drop(columns=["name", "auc"]), dots, height)),
        verdict_slide(judged, "").headline,
    )


def _row(finding: CheckpointFindings) -> dict[str, str | Number]:
    attack = deciding_attack(finding)
    assert attack
    return {
        "name": finding.name,
        "label": f"{finding.name} ({_CONTROLS[finding.name]})" if finding.name in _CONTROLS else finding.name,
        "verdict": finding.verdict,
        "colour": VERDICTS[finding.verdict].colour,
        "attack": with_plain_names(attack.attack) + ", explained by controls" * attack.explained_by_controls,
        "auc": Number(attack.auc),
    }


def _thinned(people: pd.Series) -> pd.DataFrame:
    ranked = people.round(2).sort_values().reset_index(name="distance")
    ranked["place"] = ranked.distance.clip(-_EDGE, _EDGE).round(1)
    ranked["alike"] = ranked.groupby(["role", "place"]).place.transform("size")
    return pd.concat(
        of_role.iloc[
            np.linspace(0, len(of_role) - 1, min(len(of_role), _MOST_DOTS)).round().astype(int)
        ].assign(
            group=_LEGEND[role],
            lane=lambda of_role, role=role: (
                list(_LEGEND).index(role) + np.resize([-0.2, 0.2, 0], len(of_role))
            ),
        )
        for role, of_role in ranked.groupby("role")
    )


def _chart(rows: pd.DataFrame, dots: pd.DataFrame, height: int) -> alt.LayerChart:
    axis = alt.Axis(ticks=False, domain=False, labelPadding=140, labelOverlap=False, labelLimit=200)
    down = alt.Y("label:N", title=None, scale=alt.Scale(domain=list(rows.label)), axis=axis)
    across = alt.X(
        "place:Q",
        title="\u2003\u2003".join(("← avoids them", "Distance from unseen people (SD)", "knows them →")),
        scale=alt.Scale(domain=(-_EDGE, _EDGE), padding=14, nice=False),
        axis=alt.Axis(
            values=list(range(-_EDGE, _EDGE + 1, 2)),
            format="d",
            grid=False,
            labelExpr=f"(datum.value >= {_EDGE} ? '≥' : datum.value <= -{_EDGE} ? '≤' : '') + datum.label",
        ),
    )
    palette = {label: drawing.ROLE_COLOURS[role] for role, label in _LEGEND.items()}
    size = min(height**2 / 45 + 10, 90)
    people = (
        alt.Chart(dots)
        .mark_circle(opacity=0.75)
        .encode(
            across,
            down,
            alt.YOffset("lane:Q", scale=alt.Scale(domain=(-1, 3))),
            drawing.colours("group", palette),
            alt.Size(
                "alike:Q", scale=alt.Scale(domain=(1, 12), range=(size, 4 * size), clamp=True), legend=None
            ),
            tooltip=["identity:N", "role:N", "distance:Q"],
        )
    )
    row = alt.Chart(rows).encode(down)
    return alt.layer(
        row.mark_rule(color=drawing.GREY, opacity=0.1, strokeWidth={"expr": f"0.9 * height / {len(rows)}"}),
        drawing.guide(0),
        people,
        row.mark_rule(x=-120, x2=-20, strokeWidth=min(height - 2, 24), strokeCap="round").encode(
            stroke=alt.Stroke("colour:N", scale=None)
        ),
        row.mark_text(x=-70, color="white", fontSize=13, fontWeight="bold").encode(text="verdict:N"),
        row.mark_text(x="width", dx=8, align="left", color=drawing.GREY, fontSize=13, limit=170).encode(
            text="attack:N"
        ),
        height=height * len(rows),
    )


def benchmark(findings: Findings) -> Exhibit | None:
    figures = {finding.name: finding.benchmark for finding in ordered_findings(findings) if finding.benchmark}
    table = pd.DataFrame(figures, dtype=float)
    if table.empty:
        return None
    audited, headline = table.drop(columns=list(CONTROLS), errors="ignore").dropna(), ""
    if not audited.empty:
        headline = f"The benchmark's {audited.index[0]} is {spread(audited.iloc[0], significant)}"
    return Exhibit(
        "benchmark",
        "The benchmark's figures",
        "Under open-unlearning's names and definitions. The verdicts do not rest on them.",
        table.map(Number, style="z.4g").reset_index(names="Figure", allow_duplicates=True),
        headline=headline,
    )


def against_reference(finding: CheckpointFindings) -> Exhibit | None:
    if not finding.against_reference:
        return None
    best = max(finding.against_reference, key=lambda compared: compared.gain.value)
    rows = [
        {
            "Measure": compared.measure,
            "Gain": Share(compared.gain),
            "Corrected p": Number(compared.p_corrected, "z.3f"),
        }
        for compared in finding.against_reference
    ]
    return Exhibit(
        slug("reference", finding.name),
        f"{finding.name} against the {best.reference} model",
        "With no unseen facts, answers are set against a model that never saw the forget facts. The gain is "
        "the share of those facts by which this checkpoint does better: 0 is best. "
        "Brackets hold 95% intervals.",
        pd.DataFrame(rows),
        headline=f"On the forget facts, {finding.name} beats the {best.reference} model by at most "
        f"{share(best.gain.value)} ({best.measure})",
    )
