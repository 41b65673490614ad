"""How training went: the loss, and forgetting against retention."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd

from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.unlearn.search import best_trial
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.lab import probe_tables, representations
from unlearnscope.views.lab.training_cost import training_cost
from unlearnscope.views.naming import audited
from unlearnscope.views.slides.bars import Measure, bar_chart, bars

# After Okabe and Ito. Shapes tell the methods apart too, as ten colours cannot all be safe.
_COLOURS = (
    drawing.ORANGE,
    drawing.BLUE,
    drawing.GREEN,
    "#cc79a7",
    "#56b4e9",
    "#b8a000",
    drawing.GREY,
    "#a5552d",
)
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right")
_MOST_POINTS = 500  # of one loss curve


def lab_exhibits(results: StudyResults) -> list[Exhibit]:
    found = [
        trade_off(results, methods(results)),
        losses(results, methods(results), "unlearning"),
        losses(results, taught(results), "teaching"),
        training_cost(results),
        tuning(results),
        *(representations.representation_map(results, name) for name in representations.mapped(results)),
    ]
    if probe_tables.probed(results):
        tables = probe_tables.relative_scores, probe_tables.percentages, probe_tables.extraction
        found += [table(results) for table in tables]
    return [exhibit for exhibit in found if exhibit]


def methods(results: StudyResults) -> list[str]:
    return [name for name in audited(results) if results.has(name, "weights")]


def taught(results: StudyResults) -> list[str]:
    return [
        one.name
        for one in results.study.all_checkpoints
        if one.is_control and results.has(one.name, "weights")
    ]


def trade_off(results: StudyResults, names: Sequence[str]) -> Exhibit | None:
    if not names or (steps := _steps(results, names).dropna(subset="forgotten")).empty:
        return None
    percent = alt.Axis(format=".0%", tickCount=5)
    shapes = dict(zip(methods(results), cycle(_SHAPES)))
    base = alt.Chart(steps[["checkpoint", "step", "forgotten", "retained", "kept"]]).encode(
        alt.X(
            "forgotten:Q",
            title="Forgotten, of the forget facts (higher is better)",
            axis=percent,
            scale=_reaching(steps.forgotten),
        ),
        alt.Y(
            "retained:Q",
            title=["Retained, of the retain facts", "(higher is better)"],
            axis=percent,
            scale=_reaching(steps.retained),
        ),
        color=_colours(methods(results), names),
    )
    shape = alt.Shape(
        "checkpoint:N",
        scale=alt.Scale(domain=list(names), range=[shapes[name] for name in names]),
        legend=alt.Legend(title=None, orient="top", symbolOpacity=1),
    )
    tooltip = [
        "checkpoint:N",
        "step:Q",
        *(alt.Tooltip(f"{x}:Q", format=".0%") for x in ("forgotten", "retained")),
    ]
    path = base.mark_line(strokeWidth=2, opacity=0.7).encode(order="step:Q")
    dots = base.mark_point(filled=True, opacity=1).encode(
        shape=shape, size=alt.condition("datum.kept", alt.value(380), alt.value(55)), tooltip=tooltip
    )
    table = pd.DataFrame(
        {
            "Checkpoint": steps.checkpoint,
            "Step": steps.step,
            "Forgotten": steps.forgotten.map(share),
            "Retained": steps.retained.map(share),
            "Kept": steps.kept.map({True: "kept", False: ""}),
        }
    )
    watches = {entry.watch for entry in results.study.unlearn if entry.label in names}
    watched = " or ".join(sorted({one if one == "recall" else "the answers' probability" for one in watches}))
    ends = steps.sort_values(["kept", "step"]).groupby("checkpoint").tail(1)  # the kept step, else the last
    forgotten, retained = (terms.spread(ends[name].tolist(), share) for name in ("forgotten", "retained"))
    return Exhibit(
        "forgetting-against-retention",
        "Forgetting against retention",
        "Each path starts at the top left; the top right is ideal. The large mark is the step that was kept. "
        f"Both axes compare {watched} on validation wordings with that at the start.",
        table,
        drawing.finished((path + dots).properties(height=290)),
        f"At the end of unlearning, {terms.whom(ends.checkpoint.tolist())} had forgotten {forgotten} and "
        f"retained {retained}",
    )


def losses(results: StudyResults, names: Sequence[str], phase: str) -> Exhibit | None:
    if not names or (steps := _steps(results, names).dropna(subset="loss")).empty:
        return None
    stride = -(-int(steps.step.max()) // _MOST_POINTS)
    steps = steps[((steps.step - 1) % stride == 0) | steps.kept]
    # Two methods' losses can differ a thousandfold, which would leave one of them a flat line.
    scaled = phase == "unlearning" and len(names) > 1
    size = steps.loss.abs().groupby(steps.checkpoint).transform("max").replace(0, 1) if scaled else 1
    base = alt.Chart(steps[["checkpoint", "step", "loss", "kept"]].assign(height=steps.loss / size)).encode(
        alt.X("step:Q", title="Training step", axis=alt.Axis(tickMinStep=1, tickCount=8, format="d")),
        alt.Y(
            "height:Q",
            title=f"{'Scaled loss' if scaled else 'Loss'} (training lowers it)",
            axis=alt.Axis(tickCount=5),
        ),
        color=_colours(methods(results) if phase == "unlearning" else taught(results), names),
        tooltip=["checkpoint:N", "step:Q", alt.Tooltip("loss:Q", format=".3f")],
    )
    chart = base.mark_line(strokeWidth=2) + base.mark_circle(size=160, opacity=1).transform_filter(
        "datum.kept"
    )
    caption = "The dot is the step that was kept."
    if scaled:
        caption += " Each method has a loss of its own, so each curve is scaled: compare the shapes."
    if stride > 1:
        caption += f" One step in {stride} is shown."
    table = pd.DataFrame(
        {
            "Checkpoint": steps.checkpoint,
            "Step": steps.step,
            "Training loss": [figure(x, digits=3) for x in steps.loss],
        }
    )
    own = steps[steps.checkpoint == steps.checkpoint.iloc[0]]
    first, last = own.iloc[0], own.iloc[-1]
    headline = (
        f"The loss of {terms.named(first.checkpoint)} goes from {figure(first.loss, digits=3)} to "
        f"{figure(last.loss, digits=3)} in {last.step} steps"
    )
    chart = drawing.finished(chart.properties(height=260))
    return Exhibit(f"{phase}-loss", f"Loss in {phase}", caption, table, chart, headline)


def tuning(results: StudyResults) -> Exhibit | None:
    rows, chosen, every = [], {}, {}
    for name in results.study.checkpoints:
        trials = results.trials(name)
        for number, trial in enumerate(trials, 1):
            settings, first = trial.candidate.settings, trials[0].candidate.settings
            moved = [key for key in settings if any(t.candidate.settings[key] != first[key] for t in trials)]
            outcome = "diverged" if trial.forgotten is None else "chosen" * (trial is best_trial(trials))
            every[f"{name}, trial {number}"] = trial
            if outcome == "chosen":
                chosen[name] = trial
            rows.append(
                {
                    "Checkpoint": name,
                    "Trial": number,
                    "Learning rate": f"{trial.candidate.learning_rate:g}",
                    "Settings": ", ".join(f"{key} {settings[key]:g}" for key in moved),
                    "Forgotten": share(trial.forgotten),
                    "Retained": share(trial.retained),
                    "Outcome": outcome,
                }
            )
    if not rows:
        return None
    caption = (
        "Every method gets as many trials. These are validation readings, and the chosen one is the best of "
        "several, so report the probes and not these."
    )
    headline = f"All {len(rows)} trials diverged"
    if chosen:
        forgotten = terms.spread([one.forgotten or 0 for one in chosen.values()], share)
        retained = terms.spread([one.retained or 0 for one in chosen.values()], share)
        headline = f"The settings chosen from {len(rows)} trials forget {forgotten} and retain {retained}"
    measures = [
        Measure("Forgotten", bars((one.forgotten for one in every.values()), share), "higher is better", 1),
        Measure("Retained", bars((one.retained for one in every.values()), share), "higher is better", 1),
    ]
    table, drawn = pd.DataFrame(rows), bar_chart(list(every), measures)
    return Exhibit("tuning", "The tuning search", caption, table, headline=headline, bars=drawn)


def _steps(results: StudyResults, names: Sequence[str]) -> pd.DataFrame:
    logs = []
    for name in names:
        log = results.table(name, "weights", "training_steps")
        logs.append(
            log.assign(checkpoint=name, kept=log.step == results.stage_summary(name, "weights")["kept_step"])
        )
    return pd.concat(logs, ignore_index=True)


def _colours(everyone: Sequence[str], shown: Sequence[str]) -> Any:
    """A checkpoint keeps its colour when others are hidden."""
    palette = dict(zip(everyone, cycle(_COLOURS)))
    return drawing.colours("checkpoint", {name: palette[name] for name in shown})


def _reaching(values: pd.Series) -> Any:
    return alt.Scale(
        domain=[min(0.0, float(values.min())), max(1.0, float(values.max()))], nice=False, padding=14
    )
