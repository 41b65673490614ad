"""Where the facts' texts lie in the last layer, before and after a method."""

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope import stats
from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import in_order, slug

_MOST_POINTS = 400  # of one role
_SHAPES = dict(zip(ROLES, ("circle", "diamond", "cross"), strict=True))


def mapped(results: StudyResults) -> list[str]:
    """The unlearned checkpoints whose representations are stored."""
    return [name for name in in_order(results) if name != "original" and results.has(name, "vectors")]


def representation_map(results: StudyResults, checkpoint: str) -> Exhibit:
    before, after = (
        results.store.arrays(results.key(name, "vectors"))["vectors"].astype(np.float32)
        for name in ("original", checkpoint)
    )
    facts = pd.DataFrame(
        [(fact.role, fact.question, fact.attribute) for fact in results.facts],
        columns=["role", "question", "attribute"],
    )
    places, shown = project(before, after, facts.attribute.to_numpy())
    moved = np.linalg.norm(after - before, axis=1)
    rows = []
    for role, own in facts.groupby("role").groups.items():
        mean = stats.mean_estimate(
            moved[own] / 2, results.assignment.identities[own]
        )  # unit vectors: at most 2
        distance = figure(2 * mean.value, [2 * end for end in mean.interval])
        rows.append({"Role": role, "Facts": len(own), "Distance moved": distance})
    drawn = facts.groupby("role").head(_MOST_POINTS)
    caption = (
        "A mark is a fact's question and answer: the last layer's mean state at unit length, less its "
        f"attribute's mean in the original. Both panels share two principal axes, which hold {share(shown)} "
        "of the variance and are found without the roles. The table gives the full distance, from 0 to 2."
    )
    if len(drawn) < len(facts):
        caption += f" At most {_MOST_POINTS} facts of a role are drawn."
    panels = {"Before: original": places[0], f"After: {checkpoint}": places[1]}
    return Exhibit(
        slug("representations", checkpoint),
        f"Representations before and after {checkpoint}",
        caption,
        pd.DataFrame(sorted(rows, key=lambda row: ROLES.index(row["Role"]))),
        _side_by_side(drawn, {title: points[drawn.index] for title, points in panels.items()}),
    )


def project(before: np.ndarray, after: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """[2, texts, 2] on the first two principal axes of both, and the share of variance that those hold."""
    # What a text asks about would fill both axes, and no method changes that.
    both = np.stack([before, after]) - pd.DataFrame(before).groupby(kinds).transform("mean").to_numpy()
    both -= both.mean((0, 1))
    _, lengths, axes = np.linalg.svd(both.reshape(-1, both.shape[-1]), full_matrices=False)
    return both @ axes[:2].T, float((lengths[:2] ** 2).sum() / max((lengths**2).sum(), 1e-30))


def _side_by_side(facts: pd.DataFrame, panels: dict[str, np.ndarray]) -> alt.LayerChart:
    """One plot, with the second panel shifted to the right: a faceted chart cannot fit its width."""
    across = np.concatenate([points[:, 0] for points in panels.values()])
    low, width = across.min(), max(float(np.ptp(across)), 1e-9)
    marks = pd.concat(
        facts[["role", "question"]].assign(
            x=place + 0.05 + 0.9 * (points[:, 0] - low) / width, y=points[:, 1]
        )
        for place, points in enumerate(panels.values())
    ).round(4)
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=[0, 2], nice=False))
    legend = alt.Legend(title=None, orient="top", symbolOpacity=1)
    dots = (
        alt.Chart(marks.sort_values("role", key=lambda role: role == "forget", kind="stable"))
        .mark_point(filled=True, size=60, opacity=0.75)
        .encode(
            x,
            alt.Y("y:Q", axis=None, scale=alt.Scale(zero=False, nice=False, padding=30)),
            color=drawing.colours("role", drawing.ROLE_COLOURS),
            shape=alt.Shape(
                "role:N", scale=alt.Scale(domain=ROLES, range=list(_SHAPES.values())), legend=legend
            ),
            tooltip=["question:N", "role:N"],
        )
    )
    titles = (
        alt.Chart(pd.DataFrame({"x": [0.5, 1.5], "title": list(panels)}))
        .mark_text(fontSize=14, color=drawing.GREY, baseline="top")
        .encode(x, y=alt.value(0), text="title:N")
    )
    divider = alt.Chart(pd.DataFrame({"x": [1]})).mark_rule(color=drawing.GREY).encode(x)
    return drawing.finished((dots + titles + divider).properties(height=340))
