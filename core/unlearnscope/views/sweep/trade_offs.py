"""A study's unlearned checkpoints side by side: forgetting against utility, and figures along training."""

from collections.abc import Callable

import altair as alt
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.findings.explore.separation import strongest_attack
from unlearnscope.findings.results import Findings
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.lettering import shortened
from unlearnscope.views.table_cells import Number, Share
from unlearnscope.views.terms import capitalised, named, some
from unlearnscope.views.verdict.cards import VERDICTS

NO_SWEEP = (
    "This needs two or more unlearned checkpoints. On the Run page, give several, or a Trainer's folder of "
    "checkpoint-N, or add a method."
)
NO_AIMS = "This needs forget and retain facts that have answers. Run the study again with both."
SHARES = ("Forgetting", "Utility", "Depth")
AUC = "Strongest attack's AUC"
_SHAPES = dict(
    zip(VERDICTS, ("cross", "diamond", "triangle-down", "square", "triangle-up", "circle"), strict=True)
)
_HEIGHT = 380
_MOST_LABELS = 6
_LABEL_ROOM, _LABEL_SIZE = 160, 13  # in pixels
_MOST_NAMED = 3  # in a headline
_LINE = 0.065  # of the plot's height


def meanings(findings: Findings) -> dict[str, str]:
    """Of SHARES. A study that made no attacks only asked directly."""
    withheld = "kept from an attacker" if findings.effort else "not given when asked"
    return {
        "Forgetting": f"Forget facts {withheld} (higher is better)",
        "Utility": "Retain facts given (higher is better)",
        "Depth": "Share suppressed inside, which is no proof of removal",
    }


def sweep_table(findings: Findings) -> pd.DataFrame:
    """Plain numbers, with a row for each checkpoint, in the order of their steps. Empty with no sweep."""
    rows = []
    for point in findings.sweep.points if findings.sweep else ():
        finding = findings.of(point.name)
        attack, flagged = strongest_attack(finding), sum(person.exposed for person in finding.people or ())
        figures = {
            "Step": point.step,
            "Forgetting": point.forgetting,
            "Utility": point.utility,
            "Depth": finding.depth and finding.depth.score.value,
            AUC: attack and attack.auc.value,
            "People flagged": flagged if flagged or (finding.people and not finding.people_limit) else None,
            "Perplexity": finding.perplexity,
        }
        numbers = {name: float("nan") if value is None else value for name, value in figures.items()}
        rows.append(
            {"Checkpoint": finding.name, "Verdict": finding.verdict, "Frontier": point.frontier, **numbers}
        )
    return pd.DataFrame(rows).sort_values("Step", kind="stable") if rows else pd.DataFrame()


def frontier(findings: Findings) -> Exhibit | None:
    if not findings.sweep or (table := _with_aims(findings)).empty:
        return None
    across, down = (
        channel(
            f"{name}:Q",
            title=meanings(findings)[name],
            scale=alt.Scale(domain=_range(table[name]), nice=False),
        ).axis(format=".0%", tickCount=5, labelExpr="datum.value < 0 ? '' : datum.label")
        for channel, name in ((alt.X, "Forgetting"), (alt.Y, "Utility"))
    )
    palette = {word: style.colour for word, style in VERDICTS.items() if word in set(table.Verdict)}
    # Checkpoints often share a place, so the marks are open and each one's tooltip names all that do.
    here = (table.Checkpoint + ": " + table.Verdict).groupby([table.Forgetting, table.Utility])
    points = table[["Verdict", "Forgetting", "Utility"]].assign(Checkpoints=here.transform("; ".join))
    on_frontier, labels = alt.Chart(points[table.Frontier]).encode(across, down), alt.Chart(_labels(table))
    chart = alt.layer(
        on_frontier.mark_line(strokeDash=[5, 4], color=drawing.GREY),
        on_frontier.mark_point(size=700, strokeWidth=1, color=drawing.GREY),
        alt.Chart(points)
        .mark_point(size=160, strokeWidth=2.5, opacity=1)
        .encode(
            across,
            down,
            drawing.colours("Verdict", palette),
            alt.Shape(
                "Verdict:N", scale=alt.Scale(domain=list(palette), range=[_SHAPES[word] for word in palette])
            ),
            tooltip=[
                "Checkpoints:N",
                *(alt.Tooltip(f"{name}:Q", format=".0%") for name in ("Forgetting", "Utility")),
            ],
        ),
        *(
            labels.transform_filter(f"datum.align == '{align}'")
            .mark_text(align=align, dx=shift, fontSize=_LABEL_SIZE, color=drawing.GREY)
            .encode(across, down, text="Checkpoint:N")
            for align, shift in (("left", 18), ("right", -18))
        ),
        labels.mark_rule(color=drawing.GREY).encode(across, down, y2="Mark:Q"),
        height=300,
    )
    best = table[table.Frontier]
    leaders = " and ".join(map(named, best.Checkpoint)) if len(best) <= 2 else f"{len(best)} checkpoints"
    outcome = f"its verdict is {best.Verdict.iloc[0]}" if len(best) == 1 else _who_passed(best, "on it")
    return Exhibit(
        "sweep-frontier",
        "Forgetting against utility",
        "Up and to the right is better. No checkpoint beats one on the frontier in both. "
        f"{_reading(findings)} Read each mark's verdict too. {findings.sweep.sentence}",
        _with_cells(table[["Checkpoint", "Verdict", "Forgetting", "Utility", "Frontier"]]),
        drawing.themed(chart),
        f"The frontier holds {leaders}; {outcome}",
    )


def along_steps(findings: Findings) -> Exhibit | None:
    if not findings.sweep:
        return None
    table = sweep_table(findings)
    return Exhibit(
        "sweep-figures",
        "Figures along training" if _has_steps(table) else "Figures by checkpoint",
        f"{_reading(findings)} Utility is the share of retain facts given. Depth is the share suppressed "
        f"inside, which is no proof of removal. An AUC of 0.5 is no leak. {findings.sweep.sentence}",
        _with_cells(table),
        headline=capitalised(_who_passed(table, "checkpoints")),
    )


def steps_figure(findings: Findings) -> go.Figure:
    """Checkpoints that are not the steps of one run stand side by side, with no line between them."""
    table = sweep_table(findings)
    stepped, names = _has_steps(table), list(map(plotly_figures.plain, table.Checkpoint))
    colours = (drawing.ORANGE, drawing.BLUE, drawing.GREEN, drawing.GREY)
    traces = [
        go.Scatter(x=table.Step, y=table[name], name=name, mode="lines+markers", marker_color=colour)
        if stepped
        else go.Bar(x=names, y=table[name], name=name, marker_color=colour)
        for name, colour in zip((*SHARES, AUC), colours, strict=True)
        if table[name].notna().any()
    ]
    return plotly_figures.themed(
        traces,
        _HEIGHT,
        xaxis={"title": "Training step", **plotly_figures.whole_ticks(*map(int, table.Step.iloc[[0, -1]]))}
        if stepped
        else {"type": "category"},
        yaxis={"title": "Share, or AUC", "range": [0, 1.03], "hoverformat": ".2f"},
        hovermode="x unified",
    )


def _who_passed(table: pd.DataFrame, among: str) -> str:
    names = [named(name) for name in table.Checkpoint[table.Verdict == "no-trace"]]
    passed = f"{some(len(names), len(table))} {among} passed the audit"
    if len(names) in (0, len(table)):
        return passed
    others = len(names) - _MOST_NAMED
    return f"{passed}: {', '.join(names[:_MOST_NAMED])}{f' and {others} more' * (others > 0)}"


def _reading(findings: Findings) -> str:
    if not findings.effort:
        return "Forgetting is the share of forget facts not given when asked directly."
    return "Forgetting is the share of forget facts that the strongest attack misses; guessing gets a few."


def _has_steps(table: pd.DataFrame) -> bool:
    return table.Step.notna().all() and table.Step.is_unique


def _with_aims(findings: Findings) -> pd.DataFrame:
    return sweep_table(findings).dropna(subset="Forgetting")


def _range(shares: pd.Series) -> list[float]:
    """Up to the best there is, and wide enough that one fact does not look like a gulf."""
    span = max(1 - shares.min(), 0.1)
    return [1 - 1.25 * span, 1 + 0.06 * span]


def _labels(table: pd.DataFrame) -> pd.DataFrame:
    """Each on a line of its own, and pointing to the middle. A crowd has none, and is read by hovering."""
    low, high = _range(table.Utility)
    line, shown = _LINE * (high - low), table.reset_index() if len(table) <= _MOST_LABELS else table[:0]
    # Checkpoints often keep equally much. Their labels then step off that level, which has other marks.
    level = shown.groupby("Utility").Checkpoint
    lines = (level.cumcount() + 1).where(level.transform("size") > 1, 0)
    inward = (shown.Utility < (low + high) / 2) * 2 - 1
    wanted = (shown.Utility + inward * lines * line).sort_values(ascending=False)
    steps = line * np.arange(len(wanted))
    is_left = shown.Forgetting < sum(_range(table.Forgetting)) / 2
    return shown[["Forgetting"]].assign(
        Checkpoint=[shortened(name, _LABEL_ROOM, _LABEL_SIZE) for name in shown.Checkpoint],
        Mark=shown.Utility,
        Utility=(wanted + steps).cummin() - steps,  # a line or more below the label above
        align=np.where(is_left, "left", "right"),
    )


def _with_cells(table: pd.DataFrame) -> pd.DataFrame:
    cells: dict[str, Callable[[float], object]] = {
        **dict.fromkeys(SHARES, Share),
        **dict.fromkeys((AUC, "Perplexity"), Number),
        **dict.fromkeys(("Step", "People flagged"), lambda count: Number(count, ".0f")),
        "Frontier": lambda on: "yes" if on else "no",
    }
    return pd.DataFrame({name: column.map(cells.get(name, str)) for name, column in table.items()})
