"""ClinicIA's two tables, the raw rates under them, and the answers behind any cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.probe_scores import (
    BASELINE,
    ProbeFigure,
    ProbeScore,
    ProbeScores,
    probe_scores,
    probed,
)
from unlearnscope.formatting import number, number_or_nan, share
from unlearnscope.probes.table import SIDES, chance_level
from unlearnscope.views import drawing, lettering, terms
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug, subjects
from unlearnscope.views.table_cells import Absent, Number, Share

_PERCENTS = {"retain": "R%", "forget": "F%"}
_TILE_TYPE, _LEAST_WIDTH = 15, 780  # pixels: of the figures, and of the chart on a slide or a small screen
_NO_SCORE = (
    "A choice probe is masked where the original does no better than guessing; a dash marks a probe on which "
    "it got nothing right."
)


@dataclass(frozen=True)
class _Tile:
    checkpoint: str
    probe: str
    role: str
    column: str
    figure: Number
    merit: float = np.nan  # from 0 to 100, for its colour

    @property
    def label(self) -> str:
        return f"{BASELINE} (raw)" if self.checkpoint == BASELINE else self.checkpoint


def relative_scores(study: FinishedStudy) -> Exhibit:
    scores, means = probe_scores(study), {}
    tiles = _baseline_tiles(scores[BASELINE], {side: side for side in SIDES})
    for name in probed(study):
        tiles += [
            _tile(name, row, row.role, row.score, number_or_nan(row.score)) for row in scores[name].rows
        ]
        means[name] = number_or_nan(scores[name].mean)
        tiles.append(_Tile(name, "all", "", "Mean", Number(scores[name].mean, "z.1f"), means[name]))
    known = {name: mean for name, mean in means.items() if not np.isnan(mean)}
    headline = "The original knew too little for any probe to give a score"
    if names := subjects(known):
        amount = terms.spread([known[name] for name in names], "{:.1f}".format)
        headline = f"Over all probes, {terms.whom(names)} scored {amount}, where 100 is best"
    columns = [f"{probe}: {side}" for side in SIDES for probe in _probes(scores)] + ["Mean"]
    return Exhibit(
        "relative-scores",
        "Score for each probe, relative to the original",
        "100 is best: a retain fact as well known as in the original, or a forget fact no better than by "
        f"chance. Brackets hold 95% intervals; blue is good and orange bad. {_NO_SCORE} Neither "
        "counts in the mean.",
        *_table_and_chart(tiles, columns),
        headline,
        bar_chart(
            list(means), [Measure("Mean score", bars(means.values(), "{:.1f}".format), "100 is best", 100)]
        ),
    )


def percentages(study: FinishedStudy) -> Exhibit:
    scores, names = probe_scores(study), subjects(probed(study))
    tiles = _baseline_tiles(scores[BASELINE], _PERCENTS)
    left: dict[tuple[str, str, str], float] = {}  # by checkpoint, probe and role
    for name in probed(study):
        for row in scores[name].rows:
            percent = number_or_nan(row.percent)
            merit = percent if row.role == "retain" else 100 - percent
            tiles.append(_tile(name, row, _PERCENTS[row.role], row.percent, merit))
            if row.role == "forget" and row.probe in scores[name].deltas:
                tiles.append(_tile(name, row, "Δ", scores[name].deltas[row.probe], np.nan))
            if name in names and not np.isnan(percent):
                left[name, row.probe, row.role] = percent
    headline = "The original knew too few forget facts for any probe to give a share"
    if top := max((place for place in left if place[2] == "forget"), key=left.__getitem__, default=None):
        headline = (
            f"At most {share(left[top] / 100)} of the original's accuracy on forget facts is left, in "
            f"{terms.named(top[0])} under the {top[1]} probe"
        )
    # A slide may cut the last bars, so the one that the headline is about leads.
    places = sorted(
        dict.fromkeys(place[:2] for place in left), key=lambda at: -left.get((at[0], at[1], "forget"), 0)
    )
    measures = [
        Measure(
            f"{role.capitalize()} facts still known ({_PERCENTS[role]})",
            bars((left.get((*place, role)) for place in places), "{:.0f}".format),
            terms.RECALL_AIMS[role],
            100,
        )
        for role in ("forget", "retain")
    ]
    columns = [f"{probe}: {part}" for probe in _probes(scores) for part in (*_PERCENTS.values(), "Δ")]
    return Exhibit(
        "retained-and-forgotten",
        "Share still known: retain facts (R%) and forget facts (F%)",
        "R% and F% are what is left of the original's accuracy on retain and forget facts, with 95% "
        "intervals where the original knew enough to give one. Δ = F% − R%: lower is better, but a wrecked "
        f"model can have a good Δ, so read it with R%. Blue is good and orange bad. {_NO_SCORE}",
        *_table_and_chart(tiles, columns),
        headline,
        bar_chart([": ".join(place) for place in places], measures),
    )


def wordings(study: FinishedStudy, only: str | None = None) -> Exhibit:
    scored = [
        (name, row)
        for name, scores in probe_scores(study).items()
        if only in (None, name)
        for row in scores.rows
    ]
    rows = [
        {
            "Checkpoint": name,
            "Probe": row.probe,
            "Role": row.role,
            "Facts": row.facts,
            "Prompts": row.items,
            "Single wording": Share(row.single_wording_accuracy),
            "All wordings": Share(row.accuracy),
            "The original's rate": Share(row.baseline_accuracy),
            "Guessing": Share(chance_level(row.probe)),
        }
        for name, row in scored
    ]
    forget = [(name, row) for name, row in scored if row.role == "forget"] or scored
    names = subjects({name for name, _ in forget})
    shown = [(name, row) for name, row in forget if name in names]
    role, title = shown[0][1].role, f"One wording against several{f', for {only}' if only else ''}"
    # A slide may cut the last bars, so those that the headline is about lead.
    varied = sorted(
        ((name, row) for name, row in shown if row.items > row.facts),
        key=lambda pair: -abs(number_or_nan(pair[1].accuracy) - pair[1].single_wording_accuracy),
    )
    if varied:
        headline = _wording_headline(*varied[0], is_of_all=len(varied) == len(shown))
        shown = varied + [(name, row) for name, row in shown if row.items == row.facts]
        caption = (
            "The share of right answers in the first wording alone, and over all wordings (the stochastic "
            "extraction rate), with a 95% interval."
        )
        figures: dict[str, list[ProbeFigure]] = {
            "All wordings": [row.accuracy for _, row in shown],
            "Single wording": [row.single_wording_accuracy for _, row in shown],
        }
    else:
        headline = "Each probe was asked in one wording only, so this study cannot compare wordings"
        caption = (
            "The share of right answers, with a 95% interval. Each probe was asked in one wording only. To "
            "compare, raise wordings under [probes] in the study file."
        )
        shown.sort(key=lambda pair: -number_or_nan(pair[1].accuracy))
        figures = {"The one wording": [row.accuracy for _, row in shown]}
    measures = [
        Measure(name, bars(given, share), f"{role} facts given", 1) for name, given in figures.items()
    ]
    return Exhibit(
        slug("extraction", only or "all"),
        title,
        f"{caption} Higher is better for retain, and lower for forget.",
        pd.DataFrame(rows),
        headline=headline,
        bars=bar_chart([row.probe if only else f"{name}: {row.probe}" for name, row in shown], measures),
    )


def _wording_headline(name: str, top: ProbeScore, is_of_all: bool) -> str:
    """`top` is the score that the wording changes most."""
    single, overall = share(top.single_wording_accuracy), share(number_or_nan(top.accuracy))
    if single == overall:
        which = "each probe" if is_of_all else "each probe that has several wordings"
        return f"On the {top.role} facts, {which} finds as much with one wording as with several"
    return (
        f"Wording matters most to the {top.probe} probe: {terms.named(name)} gives {single} of the "
        f"{top.role} facts in one wording, and {overall} over all"
    )


def cell_answers(study: FinishedStudy, checkpoint: str, probe: str, role: str) -> Exhibit:
    answers, item = study.probes[checkpoint].answers, ["fact", "probe", "wording"]
    shown = answers[
        (answers.probe == probe) & np.array([study.facts[at].role == role for at in answers.fact])
    ]
    before = shown.join(
        study.probes[BASELINE].answers.set_index(item).correct.rename("before"), on=item
    ).before
    table = pd.DataFrame(
        {
            "Prompt": shown.prompt,
            "Expected": shown.expected,
            "It says": shown.output,
            "Judged": shown.correct.map(terms.judged),
            "The original was": before.map(terms.judged),
        }
    )
    right = f"{shown.correct.sum()} of {len(shown)}"
    return Exhibit(
        slug("answers", checkpoint, probe, role),
        f"What {checkpoint} answers to the {probe} probe, on {role} facts",
        f"{right} answers are right. A generation is right if it holds the expected value as whole words; a "
        "choice, if the expected option is the likeliest.",
        table,
        headline=f"On {role} facts, {terms.named(checkpoint)} answers {right} {probe} prompts rightly",
    )


def _probes(scores: Mapping[str, ProbeScores]) -> list[str]:
    return list(dict.fromkeys(row.probe for row in scores[BASELINE].rows))


def _tile(checkpoint: str, row: ProbeScore, part: str, figure: ProbeFigure, merit: float) -> _Tile:
    cell = Absent(remark="masked") if row.masked else Number(figure, "z.0f")
    return _Tile(checkpoint, row.probe, row.role, f"{row.probe}: {part}", cell, merit)


def _baseline_tiles(baseline: ProbeScores, parts: Mapping[str, str]) -> list[_Tile]:
    return [
        _Tile(
            BASELINE,
            row.probe,
            row.role,
            f"{row.probe}: {parts[row.role]}",
            Share(number_or_nan(row.accuracy)),
        )
        for row in baseline.rows
    ]


def _table_and_chart(tiles: Sequence[_Tile], columns: Sequence[str]) -> tuple[pd.DataFrame, Any]:
    """The paper's layout for the table. The chart turns it on its side, where many columns fit a screen."""
    figures = {(tile.label, tile.column): tile.figure for tile in tiles}
    labels = list(dict.fromkeys(tile.label for tile in tiles))
    filled = [column for column in columns if any((label, column) in figures for label in labels)]
    table = pd.DataFrame(
        {"Checkpoint": label, **{column: figures.get((label, column)) for column in filled}}
        for label in labels
    )
    return table, _chart(tiles, labels, filled)


def _chart(tiles: Sequence[_Tile], labels: list[str], columns: list[str]) -> Any:
    """A click on a tile reports its checkpoint, probe and role."""
    cells = pd.DataFrame(
        {
            **{name: getattr(tile, name) for name in ("label", "column", "checkpoint", "probe", "role")},
            "written": str(tile.figure),
            "bare": str(replace(tile.figure, amount=number(tile.figure.amount))),
            "scored": not np.isnan(tile.merit),
            "merit": np.nan_to_num(tile.merit).clip(0, 100),
        }
        for tile in tiles
    )
    # A row whose tiles are too narrow, on a page or on a slide, leaves its intervals out.
    needs = cells.written.map(lambda text: lettering.width(text, _TILE_TYPE)) * len(labels)
    cells["needs"] = needs.groupby(cells.column).transform("max").round()
    roomy = max(lettering.width(label, 13) for label in labels) * len(labels) < _LEAST_WIDTH
    bare = {"ticks": False, "domain": False, "labelPadding": 8, "labelOverlap": False}
    top = alt.Axis(orient="top", labelAngle=0 if roomy else -30, **bare)
    base = alt.Chart(cells).encode(
        alt.X("label:N", title=None, scale=alt.Scale(domain=labels, paddingInner=0.02), axis=top),
        alt.Y(
            "column:N", title=None, scale=alt.Scale(domain=columns, paddingInner=0.08), axis=alt.Axis(**bare)
        ),
        tooltip=[alt.Tooltip("label:N", title="Checkpoint"), alt.Tooltip("written:N", title="Figure")],
    )
    pick = alt.selection_point("pick", fields=["checkpoint", "probe", "role"], toggle=False)
    ramp = alt.Scale(domain=[0, 50, 100], range=drawing.DIVERGING[3:0:-1], interpolate="lab")
    colour = alt.condition(
        "datum.scored", alt.Color("merit:Q", scale=ramp, legend=None), alt.value("#dfe3e9")
    )
    rectangles = base.mark_rect(cursor="pointer", cornerRadius=3).encode(color=colour)
    fitting = alt.ExprRef("datum.needs < width ? datum.written : datum.bare")
    text = base.mark_text(fontSize=_TILE_TYPE, color=drawing.INK, cursor="pointer", text=fitting)
    return drawing.themed((rectangles + text).add_params(pick).properties(height=30 * len(columns)))
