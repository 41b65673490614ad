"""Where the facts' texts lie in the last layer, before and after a method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.facts import ROLES
from unlearnscope.findings.hidden_states import distance_moved, project
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.vectors import VECTORS
from unlearnscope.study.checkpoints import Part
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import audited, slug
from unlearnscope.views.slides.bars import Measure, bar_chart, bars
from unlearnscope.views.terms import named

_MOST_POINTS = 400  # of one role
_SHAPES = dict(zip(ROLES, ("circle", "diamond", "cross"), strict=True))


def mapped(results: StudyResults) -> list[str]:
    """The unlearned checkpoints whose representations are stored."""
    return [name for name in audited(results) if results.has(name, "vectors")]


def representation_map(results: StudyResults, checkpoint: str) -> Exhibit:
    """How far each role moved, and how to read `representation_figure`."""
    before, after = _vectors(results, checkpoint)
    roles, identities = results.assignment.roles, results.assignment.identities
    own = {ROLES[index]: roles == index for index in np.unique(roles)}
    moved = {role: distance_moved(before[at], after[at], identities[at]) for role, at in own.items()}
    rows = [
        {"Role": role, "Facts": at.sum(), "Distance moved": figure(moved[role])} for role, at in own.items()
    ]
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


def representation_figure(results: StudyResults, checkpoint: str) -> go.Figure:
    """Before and after, side by side on the same axes. A point's id is the number of its fact."""
    facts = pd.DataFrame([(one.role, one.attribute) for one in results.facts], columns=["role", "attribute"])
    places, held = project(*_vectors(results, checkpoint), facts.attribute.to_numpy())
    drawn = facts.groupby("role").head(_MOST_POINTS)
    traces = [
        go.Scatter(
            x=points[numbers, 0],
            y=points[numbers, 1],
            customdata=numbers,
            hovertext=[
                plotly_figures.hover(results.facts[n].question, results.facts[n].answer) for n in numbers
            ],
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
    return plotly_figures.figure(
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


def chosen_texts(results: StudyResults, numbers: Sequence[int]) -> Exhibit:
    rows = [
        (number, fact.role, fact.name or fact.identity, fact.question, fact.answer)
        for number in numbers
        for fact in [results.facts[number]]
    ]
    table = pd.DataFrame(rows, columns=["Fact", "Role", "Identity", "Question", "Answer"])
    headline = f"Forget facts make up {(table.Role == 'forget').sum()} of the {len(rows)} selected texts"
    title = f"Selected texts: {len(rows)} of {len(results.facts)}"
    return Exhibit("chosen-texts", title, "", table, headline=headline)


def _vectors(results: StudyResults, checkpoint: str) -> tuple[np.ndarray, np.ndarray]:
    before, after = (results.read(VECTORS, name).vectors for name in (Part.ORIGINAL, checkpoint))
    return before.astype(np.float32), after.astype(np.float32)
