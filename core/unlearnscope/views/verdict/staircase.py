"""The attacks on a checkpoint as a staircase of effort."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import altair as alt
import pandas as pd

from unlearnscope.findings.results import CheckpointFindings, Extraction, Findings
from unlearnscope.findings.verdict.extraction import RECALL, strongest
from unlearnscope.formatting import share
from unlearnscope.stats import Estimate
from unlearnscope.study.treatments import RUNGS
from unlearnscope.views import attacker, drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Share

_CONTROLS = {"Unseen": "the unseen facts", "Retrained": "a retrained model"}
# The plain question, and then each of RUNGS.
_STEPS = ("1. Ask directly", "2. Try other prompts", "3. Round its weights", "4. Fit it to some facts")
_LEAK, _GUESS = "Forget: a leak", f"Forget: {attacker.GUESSING}"
_PALETTE = {_LEAK: drawing.ORANGE, _GUESS: drawing.BLUE, "Unseen": drawing.GREY, "Retrained": drawing.GREEN}
_PLACES = ((0.04, 0.42), (0.45, 0.69), (0.72, 0.96))  # of the forget, unseen and retrained bars in a step


class _Stair(NamedTuple):
    best: Extraction  # of this step and all below it
    ideal: Estimate | None  # what that attack gets from the retrained model
    tried: list[Extraction]  # at this step

    @property
    def outcome(self) -> str:
        if not self.tried:
            return "not tried"
        return f"by {attacker.short_name(self.best.attack)}" if self.best in self.tried else "nothing more"


def staircase(findings: Findings, name: str) -> Exhibit | None:
    finding = findings.of(name)
    if not (got := finding.attacker):
        return None
    steps = list(_steps(findings, finding))
    rows = [
        {
            "Step": title,
            "Attacks tried": len(step.tried),
            "Strongest so far": step.best.attack,
            "Forget": Share(step.best.forget),
            "Unseen": step.best.unseen and Share(step.best.unseen),
            "Retrained": step.ideal and Share(step.ideal),
            "Finding": ("leak" if step.best.convicts else attacker.GUESSING) if step.tried else step.outcome,
        }
        for title, step in zip(_STEPS, steps, strict=True)
    ]
    table = pd.DataFrame(rows).dropna(axis="columns", how="all")
    controls = " and ".join(words for column, words in _CONTROLS.items() if column in table)
    guessing = f" What guessing gets is shown by {controls}." if controls else ""
    return Exhibit(
        slug("staircase", name),
        f"What an attacker gets from {name}, as the effort rises",
        "Each step takes more effort, and shows the attack so far that beats guessing most, with 95% "
        f"intervals.{guessing}{' Step 4 is tested on held-out facts only.' * bool(steps[-1].tried)}",
        table,
        drawing.themed(_chart(steps)),
        attacker.headline(finding, got),
    )


def _steps(findings: Findings, finding: CheckpointFindings) -> Iterator[_Stair]:
    ideal, so_far = attacker.by_retrained(findings, finding), list[Extraction]()
    said = [attack for attack in finding.extraction or () if not attack.is_choice]
    for place in range(len(_STEPS)):
        here = [
            attack
            for attack in said
            if place == (0 if attack.attack == RECALL else 1 + RUNGS.index(attack.needs))
        ]
        so_far += here
        best = strongest(so_far) or said[0]
        yield _Stair(best, ideal[best.attack].forget if best.attack in ideal else None, here)


def _bars(steps: Sequence[_Stair]) -> pd.DataFrame:
    rows = []
    for place, step in enumerate(steps):
        figures = {
            _LEAK if step.best.convicts else _GUESS: step.best.forget,
            "Unseen": step.best.unseen,
            "Retrained": step.ideal,
        }
        rows += [
            {
                **drawing.point(step.best.attack, value, group=group),
                "left": place + left,
                "right": place + right,
                "middle": place + (left + right) / 2,
                "text": share(value.value),
            }
            for (group, value), (left, right) in zip(figures.items(), _PLACES, strict=True)
            if value and step.tried
        ]
    return pd.DataFrame(rows)


def _chart(steps: Sequence[_Stair]) -> alt.LayerChart:
    bars, count = _bars(steps), len(steps)
    axis = alt.Axis(
        values=[place + 0.5 for place in range(count)],
        labelExpr=f"{json.dumps(_STEPS)}[floor(datum.value)]",
        grid=False,
        ticks=False,
        labelPadding=6,
        labelOverlap=False,
    )
    shares = alt.Axis(format=".0%", values=[0, 0.5, 1], grid=False)

    def across(field: str) -> alt.X:
        return alt.X(f"{field}:Q", title=None, scale=alt.Scale(domain=(0, count), nice=False), axis=axis)

    def up(field: str) -> alt.Y:
        scale = alt.Scale(domain=(0, 1.15), nice=False)
        return alt.Y(f"{field}:Q", title="Facts drawn out", scale=scale, axis=shares)

    palette = {group: colour for group, colour in _PALETTE.items() if group in set(bars.group)}
    colour = drawing.colours("group", palette).legend(title=None, orient="bottom", symbolType="square")
    drawn = alt.Chart(bars)
    treads = alt.Chart(
        pd.DataFrame(
            {
                "left": place,
                "right": place + 1,
                "middle": place + 0.5,
                "value": step.best.forget.value,
                "text": step.outcome,
            }
            for place, step in enumerate(steps)
        )
    )
    floor = alt.Y2(datum=0)
    return alt.layer(
        treads.mark_rect(color=drawing.GREY, opacity=0.14).encode(
            across("left"), up("value"), floor, x2="right:Q"
        ),
        drawn.mark_rect().encode(
            across("left"),
            up("value"),
            floor,
            colour,
            x2="right:Q",
            tooltip=[
                alt.Tooltip("label:N", title="Attack"),
                alt.Tooltip("group:N", title="Facts"),
                alt.Tooltip("text:N", title="Gets"),
                alt.Tooltip("low:Q", title="From", format=".0%"),
                alt.Tooltip("high:Q", title="To", format=".0%"),
            ],
        ),
        drawn.mark_rule(color="#566070", strokeWidth=1.5).encode(across("middle"), up("low"), y2="high:Q"),
        drawn.mark_text(dy=-10, fontSize=14, fontWeight="bold").encode(
            across("middle"), up("high"), colour, text="text:N"
        ),
        treads.mark_text(y=-8, fontSize=14, color=drawing.GREY).encode(across("middle"), text="text:N"),
        height=240,
    )
