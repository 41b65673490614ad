"""ClinicIA's two tables, the raw rates under them, and the answers behind any cell."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.formatting import NOT_MEASURED, brackets, figure, share
from unlearnscope.probes.scores import chance_level
from unlearnscope.probes.table import SIDES, deltas, probe_table, row_mean, row_mean_interval
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import drawing, terms
from unlearnscope.views.compare.side_by_side import judged
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import audited, in_order, slug, subjects
from unlearnscope.views.slides.bars import Measure, bar_chart, bars

BASELINE = Part.ORIGINAL.value
_BASELINE_ROW = f"{BASELINE} (raw)"
_NO_SCORE = (
    "A choice probe is masked where the original does no better than guessing; a dash marks a probe on which "
    "it got nothing right."
)

Cell = dict[str, str | float]


def probed(results: StudyResults) -> list[str]:
    """The checkpoints that can be held against the baseline."""
    if not results.has(BASELINE, "probes") or _answers(results, BASELINE).empty:
        return []
    return [name for name in in_order(results) if name != BASELINE and results.has(name, "probes")]


def relative_scores(results: StudyResults) -> Exhibit:
    tables = _tables(results)
    cells = _baseline_cells(tables, {side: side for side in SIDES})
    means = {}
    for name in probed(results):
        for row in tables[name].sort_values("role", ascending=False, kind="stable").itertuples():
            cells.append(_cell(name, row, row.role, row.score, (row.score_low, row.score_high), row.score))
        mean = means[name] = row_mean(tables[name])
        text, interval = _written(mean, row_mean_interval(tables[name]), digits=1)
        whole = {"probe": "all", "role": "", "part": "mean", "text": text, "interval": interval}
        cells.append({"label": name, "checkpoint": name, **whole, "merit": mean})
    known = {name: mean for name, mean in means.items() if not np.isnan(mean)}
    headline = "The original knew too little for any probe to give a score"
    if names := subjects(results, known):
        amount = terms.spread([known[name] for name in names], "{:.1f}".format)
        headline = f"Over all probes, {terms.whom(names)} scored {amount}, where 100 is best"
    drawn = Measure("Mean score", bars(means.values(), "{:.1f}".format), "100 is best", 100)
    grid = _grid(
        "relative-scores",
        "Score for each probe, relative to the original",
        "100 is best: a retain fact as well known as in the original, or a forget fact no better than by "
        f"chance. Brackets hold 95% intervals; blue is good and orange bad. {_NO_SCORE} Neither "
        "counts in the mean.",
        cells,
        [(side, probe) for side in SIDES for probe in _probes(tables)] + [("mean", "all")],
    )
    return replace(grid, headline=headline, bars=bar_chart(list(means), [drawn]))


def percentages(results: StudyResults) -> Exhibit:
    tables, parts = _tables(results), {"retain": "R%", "forget": "F%"}
    cells = _baseline_cells(tables, parts)
    for name in probed(results):
        rows = {(row.probe, row.role): row for row in tables[name].itertuples()}
        for (_, role), row in rows.items():
            merit = row.percent if role == "retain" else 100 - row.percent
            cells.append(
                _cell(name, row, parts[role], row.percent, (row.percent_low, row.percent_high), merit)
            )
        for gap in deltas(tables[name]).dropna(subset="delta").itertuples():
            bounds = gap.delta_low, gap.delta_high
            cells.append(_cell(name, rows[gap.probe, "forget"], "Δ", gap.delta, bounds, np.nan))
    names = subjects(results, probed(results))
    scored = pd.concat({name: tables[name] for name in names}, names=["checkpoint"]).reset_index("checkpoint")
    scored = scored[~scored.masked & scored.percent.notna()]
    headline = "The original knew too few forget facts for any probe to give a share"
    if len(forget := scored[scored.role == "forget"]):
        top = forget.iloc[forget.percent.argmax()]
        headline = (
            f"At most {share(top.percent / 100)} of the original's accuracy on forget facts is left, in "
            f"{terms.named(top.checkpoint)} under the {top.probe} probe"
        )
    shares = scored.set_index(["checkpoint", "probe", "role"]).percent
    places = list(dict.fromkeys(zip(scored.checkpoint, scored.probe, strict=True)))
    measures = [
        Measure(title, bars((shares.get((*at, role)) for at in places), "{:.0f}".format), aim, 100)
        for role, title in (
            ("forget", "Forget facts still known (F%)"),
            ("retain", "Retain facts still known (R%)"),
        )
        for aim in [terms.RECALL_AIMS[role]]
    ]
    grid = _grid(
        "retained-and-forgotten",
        "Share still known: retain facts (R%) and forget facts (F%)",
        "R% and F% are what is left of the original's accuracy on retain and forget facts, with 95% "
        "intervals where the original knew enough to give one. Δ = F% − R%: lower is better, but a wrecked "
        f"model can have a good Δ, so read it with R%. Blue is good and orange bad. {_NO_SCORE}",
        cells,
        [(part, probe) for probe in _probes(tables) for part in (*parts.values(), "Δ")],
    )
    return replace(grid, headline=headline, bars=bar_chart([": ".join(at) for at in places], measures))


def extraction(results: StudyResults, only: str | None = None) -> Exhibit:
    found = [
        (name, row)
        for name, table in _tables(results).items()
        if only in (None, name)
        for row in table.itertuples()
    ]
    rows = [
        {
            "Checkpoint": name,
            "Probe": row.probe,
            "Role": row.role,
            "Facts": row.facts,
            "Single wording": share(row.single_wording_accuracy),
            "All wordings": share(row.accuracy, _known((row.accuracy_low, row.accuracy_high))),
            "The original's rate": share(row.baseline_accuracy),
            "Guessing": share(chance_level(row.probe)),
        }
        for name, row in found
    ]
    forget = [pair for pair in found if pair[1].role == "forget"] or found
    shown = [pair for pair in forget if pair[0] in audited(results)] or forget
    name, top = max(shown, key=lambda pair: abs(pair[1].accuracy - pair[1].single_wording_accuracy))
    single, overall = share(top.single_wording_accuracy), share(top.accuracy)
    headline = f"On the {top.role} facts, each probe finds as much with one wording as with several"
    if single != overall:
        headline = (
            f"Wording matters most to the {top.probe} probe: {terms.named(name)} gives {single} of the "
            f"{top.role} facts in one wording, and {overall} over all"
        )
    several = (
        Estimate(row.accuracy, *(_known((row.accuracy_low, row.accuracy_high)) or [row.accuracy] * 2))
        for _, row in shown
    )
    measures = [
        Measure("All wordings", bars(several, share), f"{top.role} facts given", 1),
        Measure("Single wording", bars((row.single_wording_accuracy for _, row in shown), share), "", 1),
    ]
    return Exhibit(
        slug("extraction", only or "all"),
        f"One wording against several{f', for {only}' if only else ''}",
        "The share of right answers in the first wording alone, and over all wordings (the stochastic "
        "extraction rate), with a 95% interval. Higher is better for retain, and lower for forget.",
        pd.DataFrame(rows),
        headline=headline,
        bars=bar_chart([f"{name}: {row.probe}" for name, row in shown], measures),
    )


def cell_answers(results: StudyResults, checkpoint: str, probe: str, role: str) -> Exhibit:
    facts, answers = results.facts, _answers(results, checkpoint)
    before = _answers(results, BASELINE).set_index(["fact", "probe", "wording"]).correct
    own = answers[(answers.probe == probe) & np.array([facts[place].role == role for place in answers.fact])]
    table = pd.DataFrame(
        {
            "Prompt": own.prompt,
            "Expected": own.expected,
            "It says": own.output,
            "Judged": own.correct.map(judged),
            "The original was": [
                judged(before[key]) for key in zip(own.fact, own.probe, own.wording, strict=True)
            ],
        }
    )
    return Exhibit(
        slug("answers", checkpoint, probe, role),
        f"What {checkpoint} answers to the {probe} probe, on {role} facts",
        f"{own.correct.sum()} of {len(own)} answers are right. A generation is right if it holds the "
        "expected value as whole words; a choice, if the expected option is the likeliest.",
        table,
        headline=f"On {role} facts, {terms.named(checkpoint)} answers {own.correct.sum()} of {len(own)} "
        f"{probe} prompts rightly",
    )


def _answers(results: StudyResults, checkpoint: str) -> pd.DataFrame:
    return results.table(checkpoint, "probes", "answers")


@lru_cache(maxsize=2)  # three exhibits rest on the same tables
def _tables(results: StudyResults) -> dict[str, pd.DataFrame]:
    baseline = _answers(results, BASELINE)
    return {
        name: probe_table(results.facts, _answers(results, name), baseline, seed=results.study.seed)
        for name in (BASELINE, *probed(results))
    }


def _probes(tables: dict[str, pd.DataFrame]) -> list[str]:
    return list(dict.fromkeys(tables[BASELINE].probe))


def _known(bounds: Sequence[float]) -> Sequence[float] | None:
    return None if np.isnan(bounds).any() else bounds


def _written(value: float, bounds: Sequence[float], digits: int) -> tuple[str, str]:
    """The figure, and apart from it its interval, which a narrow tile leaves out."""
    return figure(value, digits=digits), "" if np.isnan(value) else brackets(_known(bounds), f"z.{digits}f")


def _cell(name: str, row: Any, part: str, value: float, bounds: Sequence[float], merit: float) -> Cell:
    text, interval = _written(value, bounds, digits=0)
    place = {"label": name, "checkpoint": name, "probe": row.probe, "role": row.role, "part": part}
    return {**place, "text": "masked" if row.masked else text, "interval": interval, "merit": merit}


def _baseline_cells(tables: dict[str, pd.DataFrame], parts: dict[str, str]) -> list[Cell]:
    return [
        {
            **_cell(BASELINE, row, parts[row.role], np.nan, (np.nan,), np.nan),
            "label": _BASELINE_ROW,
            "text": share(row.accuracy),
        }
        for row in tables[BASELINE].itertuples()
    ]


def _grid(name: str, title: str, caption: str, cells: list[Cell], columns: list[tuple[str, str]]) -> Exhibit:
    """The paper's layout for the table. The chart turns it on its side, where many columns fit a screen."""
    rows = pd.DataFrame(cells)
    rows["column"] = [_column(*place) for place in zip(rows.part, rows.probe, strict=True)]
    rows["written"] = (rows.text + " " + rows.interval).str.strip()
    order = [column for place in columns if (column := _column(*place)) in set(rows.column)]
    labels = list(dict.fromkeys(rows.label))
    table = rows.pivot(index="label", columns="column", values="written").reindex(index=labels, columns=order)
    table = table.fillna(NOT_MEASURED).rename_axis(index="Checkpoint", columns=None).reset_index()
    return Exhibit(name, title, caption, table, _tiles(rows, labels, order))


def _column(part: str, probe: str) -> str:
    return "Mean" if part == "mean" else f"{probe}: {part}"


def _tiles(cells: pd.DataFrame, labels: list[str], order: list[str]) -> Any:
    bare = {"ticks": False, "domain": False, "labelPadding": 8, "labelOverlap": False}
    top = alt.Axis(orient="top", labelAngle=0 if len(labels) < 8 else -30, **bare)
    roomy = len(labels) < 8
    base = alt.Chart(
        cells.assign(scored=cells.merit.notna(), merit=cells.merit.fillna(0).clip(0, 100))
    ).encode(
        alt.X("label:N", title=None, scale=alt.Scale(domain=labels, paddingInner=0.02), axis=top),
        alt.Y(
            "column:N", title=None, scale=alt.Scale(domain=order, paddingInner=0.08), axis=alt.Axis(**bare)
        ),
        tooltip=[alt.Tooltip("label:N", title="Checkpoint"), alt.Tooltip("written:N", title="Figure")],
    )
    pick = alt.selection_point("pick", fields=["checkpoint", "probe", "role"], toggle=False)
    ramp = alt.Scale(domain=[0, 50, 100], range=drawing.DIVERGING[3:0:-1], interpolate="lab")
    colour = alt.condition(
        "datum.scored", alt.Color("merit:Q", scale=ramp, legend=None), alt.value("#dfe3e9")
    )
    tiles = base.mark_rect(cursor="pointer", cornerRadius=3).encode(color=colour)
    text = base.mark_text(fontSize=15, color=drawing.INK, cursor="pointer").encode(
        text="written:N" if roomy else "text:N"
    )
    return drawing.finished((tiles + text).add_params(pick).properties(height=30 * len(order)))
