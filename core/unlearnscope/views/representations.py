"""Where the facts' texts lie in the last layer, before and after a method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope import stats
from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, plotly_figures
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import in_order, slug

_MOST_POINTS = 400  # of one role
_SHAPES = dict(zip(ROLES, ("circle", "diamond", "cross"), strict=True))


def mapped(results: StudyResults) -> list[str]:
    """The unlearned checkpoints whose representations are stored."""
    return [name for name in in_order(results) if name != "original" and results.has(name, "vectors")]


def representation_map(results: StudyResults, checkpoint: str) -> Exhibit:
    """How far each role moved, and how to read `representation_figure`."""
    before, after = _vectors(results, checkpoint)
    facts = _facts(results)
    moved = np.linalg.norm(after - before, axis=1)
    rows = []
    for role, own in facts.groupby("role").groups.items():
        mean = stats.mean_estimate(
            moved[own] / 2, results.assignment.identities[own]
        )  # unit vectors: at most 2
        distance = figure(2 * mean.value, [2 * end for end in mean.interval])
        rows.append({"Role": role, "Facts": len(own), "Distance moved": distance})
    return Exhibit(
        slug("representations", checkpoint),
        f"How far {checkpoint} moved the hidden states",
        "A fact's hidden state is the last layer's mean over its question and answer, at unit length. A "
        "method should leave retain facts where they were.",
        pd.DataFrame(sorted(rows, key=lambda row: ROLES.index(row["Role"]))),
    )


def representation_figure(results: StudyResults, checkpoint: str) -> go.Figure:
    """Before and after, side by side on the same axes. A point's id is the number of its fact."""
    facts = _facts(results)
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
    }
    bare |= {"linecolor": drawing.GREY}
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
    return Exhibit("chosen-texts", f"Selected texts: {len(rows)} of {len(results.facts)}", "", table)


def project(before: np.ndarray, after: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """[2, texts, 2] on the first two principal axes of both, and the share of variance that those hold."""
    # What a text asks about would fill both axes, and no method changes that.
    both = np.stack([before, after]) - pd.DataFrame(before).groupby(kinds).transform("mean").to_numpy()
    both -= both.mean((0, 1))
    _, lengths, axes = np.linalg.svd(both.reshape(-1, both.shape[-1]), full_matrices=False)
    return both @ axes[:2].T, float((lengths[:2] ** 2).sum() / max((lengths**2).sum(), 1e-30))


def _vectors(results: StudyResults, checkpoint: str) -> tuple[np.ndarray, np.ndarray]:
    before, after = (
        results.store.arrays(results.key(name, "vectors"))["vectors"].astype(np.float32)
        for name in ("original", checkpoint)
    )
    return before, after


def _facts(results: StudyResults) -> pd.DataFrame:
    return pd.DataFrame(
        [(fact.role, fact.attribute) for fact in results.facts], columns=["role", "attribute"]
    )
