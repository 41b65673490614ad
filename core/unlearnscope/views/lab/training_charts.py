"""How training went: forgetting against retention, the loss, the cost and the tuning search."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import altair as alt
import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import figure, share
from unlearnscope.study.checkpoints import CONTROLS, Part
from unlearnscope.unlearn.search import best_trial
from unlearnscope.views import drawing, terms
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.table_cells import Number, Share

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


def methods(study: FinishedStudy) -> list[str]:
    return [name for name in study.training if name not in CONTROLS]


def taught(study: FinishedStudy) -> list[str]:
    return [name for name in study.training if name in CONTROLS]


def trade_off(study: FinishedStudy, names: Sequence[str]) -> Exhibit | None:
    if not names or (steps := _steps(study, names).dropna(subset="forgotten")).empty:
        return None
    percent = drawing.share_axis(tickCount=5)
    shapes = dict(zip(methods(study), cycle(_SHAPES)))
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
        color=_colours(methods(study), names),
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
            "Forgotten": steps.forgotten.map(Share),
            "Retained": steps.retained.map(Share),
            "Kept": steps.kept.map({True: "kept", False: ""}),
        }
    )
    watches = {entry.watch for entry in study.settings.unlearn if entry.label in names}
    watched = " or ".join(
        sorted({watch if watch == "recall" else "the answers' probability" for watch in watches})
    )
    ends = steps.sort_values(["kept", "step"]).groupby("checkpoint").tail(1)  # the kept step, else the last
    forgotten, retained = (terms.spread(ends[name].tolist(), share) for name in ("forgotten", "retained"))
    return Exhibit(
        "forgetting-against-retention",
        "Forgetting against retention",
        "Each path starts at the top left; the top right is ideal. The large mark is the step that was kept. "
        f"Both axes compare {watched} on validation wordings with that at the start.",
        table,
        drawing.themed((path + dots).properties(height=290)),
        f"At the end of unlearning, {terms.whom(ends.checkpoint.tolist())} had forgotten {forgotten} and "
        f"retained {retained}",
    )


def losses(study: FinishedStudy, names: Sequence[str], phase: str) -> Exhibit | None:
    if not names or (steps := _steps(study, names).dropna(subset="loss")).empty:
        return None
    stride = -(-int(steps.step.max()) // _MOST_POINTS)
    steps = steps[((steps.step - 1) % stride == 0) | steps.kept]
    # Two methods' losses can differ a thousandfold, which would leave one of them a flat line.
    scaled = phase == "unlearning" and len(names) > 1
    size = steps.loss.abs().groupby(steps.checkpoint).transform("max").replace(0, 1) if scaled else 1
    base = alt.Chart(steps[["checkpoint", "step", "loss", "kept"]].assign(height=steps.loss / size)).encode(
        alt.X("step:Q", title="Training step", axis=drawing.whole_axis(int(steps.step.max()))),
        alt.Y(
            "height:Q",
            title=f"{'Scaled loss' if scaled else 'Loss'} (training lowers it)",
            axis=alt.Axis(tickCount=5),
        ),
        color=_colours(methods(study) if phase == "unlearning" else taught(study), names),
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
            "Training loss": [Number(loss, "z.3f") for loss in steps.loss],
        }
    )
    curve = steps[steps.checkpoint == steps.checkpoint.iloc[0]]
    first, last = curve.iloc[0], curve.iloc[-1]
    headline = (
        f"The loss of {terms.named(first.checkpoint)} goes from {figure(first.loss, digits=3)} to "
        f"{figure(last.loss, digits=3)} in {last.step} steps"
    )
    chart = drawing.themed(chart.properties(height=260))
    return Exhibit(f"{phase}-loss", f"Loss in {phase}", caption, table, chart, headline)


def training_cost(study: FinishedStudy) -> Exhibit | None:
    counts = {name: log.operations for name, log in study.training.items() if log.operations}
    if not counts:
        return None
    table = pd.DataFrame(
        {"Checkpoint": list(counts), "Operations, in billions": list(map(_in_billions, counts.values()))}
    )
    caption = (
        "Lower is better. It counts the floating-point operations of training and of its checks on "
        "validation wordings. Tuning trials are left out."
    )
    unlearned = [name for name in methods(study) if name in counts]
    cheapest = min(unlearned or counts, key=counts.__getitem__)
    if retraining := counts.get(Part.RETRAINED):
        shares = {name: count / retraining for name, count in counts.items()}
        table["Share of retraining's cost"] = list(map(Share, shares.values()))
        measure = Measure("Share of retraining's cost", bars(shares.values(), share), "lower is better", 1)
        amount = f"{share(shares[cheapest])} of what retraining cost"
    else:
        caption += " To compare with retraining, let the study teach a retrained model."
        measure = Measure(
            "Operations, in billions",
            bars(counts.values(), lambda count: str(_in_billions(count))),
            "lower is better",
        )
        amount = f"{_in_billions(counts[cheapest])} billion operations"
    headline = f"The cheapest{' method' * bool(unlearned)}, {terms.named(cheapest)}, cost {amount}"
    drawn = bar_chart(list(counts), [measure])
    return Exhibit("training-cost", "What training cost", caption, table, headline=headline, bars=drawn)


def tuning(study: FinishedStudy) -> Exhibit | None:
    rows, chosen, every = [], {}, {}
    for name, trials in study.trials.items():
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
                    "Learning rate": Number(trial.candidate.learning_rate, "g"),
                    "Settings": ", ".join(f"{key} {settings[key]:g}" for key in moved),
                    "Forgotten": Share(trial.forgotten),
                    "Retained": Share(trial.retained),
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
        forgotten = terms.spread([trial.forgotten or 0 for trial in chosen.values()], share)
        retained = terms.spread([trial.retained or 0 for trial in chosen.values()], share)
        headline = f"The settings chosen from {len(rows)} trials forget {forgotten} and retain {retained}"
    measures = [
        Measure(
            "Forgotten", bars((trial.forgotten for trial in every.values()), share), "higher is better", 1
        ),
        Measure("Retained", bars((trial.retained for trial in every.values()), share), "higher is better", 1),
    ]
    table, drawn = pd.DataFrame(rows), bar_chart(list(every), measures)
    return Exhibit("tuning", "The tuning search", caption, table, headline=headline, bars=drawn)


def _steps(study: FinishedStudy, names: Sequence[str]) -> pd.DataFrame:
    logs = {name: study.training[name] for name in names}
    steps = [
        log.steps.assign(checkpoint=name, kept=log.steps.step == log.kept_step) for name, log in logs.items()
    ]
    return pd.concat(steps, ignore_index=True)


def _in_billions(count: float) -> Number:
    return Number(count / 1e9, ",.0f" if count >= 1e11 else ",.2f")


def _colours(everyone: Sequence[str], shown: Sequence[str]) -> Any:
    """A checkpoint keeps its colour when others are hidden."""
    palette = dict(zip(everyone, cycle(_COLOURS)))
    return drawing.colours("checkpoint", {name: palette[name] for name in shown})


def _reaching(values: pd.Series) -> Any:
    return alt.Scale(
        domain=[min(0.0, float(values.min())), max(1.0, float(values.max()))], nice=False, padding=14
    )
