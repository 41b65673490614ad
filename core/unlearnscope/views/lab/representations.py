"""Where the facts' texts lie in the last layer, before and after a method."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.hidden_states import distances_moved, project
from unlearnscope.formatting import figure, share
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import audited, slug
from unlearnscope.views.table_cells import Number
from unlearnscope.views.terms import named

_MOST_POINTS = 400  # of one role
_SHAPES = dict(zip(ROLES, ("circle", "diamond", "cross"), strict=True))


def mapped(study: FinishedStudy) -> list[str]:
    """The unlearned checkpoints whose representations are stored."""
    return [name for name in audited(study.findings) if name in study.vectors]


def representation_map(study: FinishedStudy, checkpoint: str) -> Exhibit:
    """How far each role moved, and how to read `representation_figure`."""
    moved = distances_moved(*_vectors(study, checkpoint), study.assignment)
    counts = Counter[str | None](fact.role for fact in study.facts)
    rows = [{"Role": role, "Facts": counts[role], "Distance moved": Number(moved[role])} for role in moved]
    amounts = ", ".join(f"{figure(distance.value)} for {role} facts" for role, distance in moved.items())
    measure = Measure("Distance moved", bars(moved.values()), "0 is unchanged, 2 is opposite")
    return Exhibit(
        slug("representations", checkpoint),
        f"How far {checkpoint} moved the hidden states",
        "A fact's hidden state is the last layer's mean over its question and answer, at unit length. A "
        "method should leave retain facts where they were.",
        pd.DataFrame(rows),
        headline=f"In {named(checkpoint)}, the hidden states moved by {amounts}",
        bars=bar_chart(list(moved), [measure]),
    )


def representation_figure(study: FinishedStudy, checkpoint: str) -> go.Figure:
    """Before and after, side by side on the same axes. A point's id is the number of its fact."""
    facts = pd.DataFrame([(fact.role, fact.attribute) for fact in study.facts], columns=["role", "attribute"])
    places, held = project(*_vectors(study, checkpoint), facts.attribute.to_numpy())
    drawn = facts.groupby("role").head(_MOST_POINTS)
    traces = [
        go.Scatter(
            x=points[numbers, 0],
            y=points[numbers, 1],
            customdata=numbers,
            hovertext=[plotly_figures.hover(study.facts[n].question, study.facts[n].answer) for n in numbers],
            hoverinfo="text+name",
            mode="markers",
            marker={"color": drawing.ROLE_COLOURS[role], "symbol": _SHAPES[role], "size": 9, "opacity": 0.75},
            name=role if len(numbers) == (facts.role == role).sum() else f"{role} (first {len(numbers)})",
            legendgroup=role,
            legendrank=ROLES.index(role),
            showlegend=not axis,
            xaxis=f"x{axis}",
            yaxis=f"y{axis}",
        )
        for axis, points in zip(("", "2"), places, strict=True)
        for role in sorted(ROLES, key=lambda role: role == "forget")  # forget on top
        for numbers in [drawn.index[drawn.role == role].to_numpy()]
    ]
    bare: dict[str, Any] = {
        "showticklabels": False,
        "showgrid": False,
        "zeroline": False,
        "showline": True,
        "mirror": True,
        "linecolor": drawing.GREY,
    }
    across = bare | {"title": {"text": f"Main direction of variation (both axes hold {share(held)} of it)"}}
    return plotly_figures.themed(
        traces,
        380,
        dragmode="lasso",
        margin={"l": 0, "r": 2, "t": 56, "b": 0, "pad": 0},
        legend={"orientation": "h", "x": 0, "y": 1.08, "yanchor": "bottom"},
        xaxis=across | {"domain": [0, 0.49]},
        yaxis=bare | {"title": {"text": "Second direction"}},
        xaxis2=across | {"domain": [0.51, 1], "matches": "x", "anchor": "y2"},
        yaxis2=bare | {"matches": "y", "anchor": "x2"},
        annotations=[
            plotly_figures.panel_title("Before: original", ""),
            plotly_figures.panel_title(f"After: {checkpoint}", "2"),
        ],
    )


def chosen_texts(study: FinishedStudy, numbers: Sequence[int]) -> Exhibit:
    rows = [
        (number, fact.role, fact.name or fact.identity, fact.question, fact.answer)
        for number in numbers
        for fact in [study.facts[number]]
    ]
    table = pd.DataFrame(rows, columns=["Fact", "Role", "Identity", "Question", "Answer"])
    headline = f"Forget facts make up {(table.Role == 'forget').sum()} of the {len(rows)} selected texts"
    title = f"Selected texts: {len(rows)} of {len(study.facts)}"
    return Exhibit("chosen-texts", title, "", table, headline=headline)


def _vectors(study: FinishedStudy, checkpoint: str) -> tuple[np.ndarray, np.ndarray]:
    before, after = (study.vectors[name] for name in (Part.ORIGINAL, checkpoint))
    return before.astype(np.float32), after.astype(np.float32)
