"""Layer by head maps of importance: of each role, between roles, between checkpoints, and its stability."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from unlearnscope.audit.features.heads import class_importance, top_heads
from unlearnscope.facts import ROLES
from unlearnscope.findings.head_ranks import stability
from unlearnscope.formatting import figure, share
from unlearnscope.records import View
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import BLANK_LAYERS, Colouring, Head, heatmaps
from unlearnscope.views.naming import slug
from unlearnscope.views.terms import VIEWS, named

Kind = Literal["roles", "contrast", "change", "stability"]
Scale = Literal["study", "checkpoint", "layer"]

_CONTRASTS = ((1, 2), (1, 0), (0, 2))  # forget against unseen first: it is the privacy question
_FULL_COLOUR = 0.995  # the quantile at which a scale ends, so that one head cannot wash out the rest


@dataclass(frozen=True)
class HeadMap:
    checkpoint: str
    view: View
    k: int
    kind: Kind = "roles"
    scale: Scale = "study"
    against: str = ""  # the checkpoint that a map of change subtracts


class HeadGrids(NamedTuple):
    """All that `heatmaps` and `zoomable_heatmaps` draw from."""

    panels: dict[str, np.ndarray]  # each [layers, heads]
    chosen: np.ndarray  # [panels, layers, heads]
    colouring: Colouring


def importance(results: StudyResults, checkpoint: str, view: View) -> np.ndarray:
    """[roles, layers, heads]; NaN in a layer that has no heads."""
    trace = results.trace(checkpoint, view)
    means = class_importance(trace.importance, results.assignment.roles)
    return np.where(trace.has_heads[:, None], means, np.nan)


def head_grids(results: StudyResults, wanted: HeadMap) -> HeadGrids:
    name, view = wanted.checkpoint, wanted.view
    means = {name: importance(results, name, view)}
    exists = np.isfinite(means[name])
    chosen = top_heads(means[name], wanted.k) & exists
    if wanted.kind == "stability":
        values = stability(results.trace(name, view).importance, results.assignment, wanted.k)
        values = np.where(exists, values, np.nan)
        colouring = Colouring(f"Share of resamples in the top {wanted.k} (darker is surer)", 1, style=".0%")
    else:
        if wanted.scale != "checkpoint":
            alike = (one for one in results.study.checkpoints if results.shape(one) == chosen.shape[1:])
            means = {one: importance(results, one, view) for one in alike}
        against = importance(results, wanted.against, view) if wanted.kind == "change" else None
        maps = {one: _values(own, against, wanted) for one, own in means.items()}
        values, colouring = maps[name], _colour(maps.values(), wanted)
    panels: list[str] = list(ROLES)
    if wanted.kind == "contrast":
        chosen = chosen[[first for first, _ in _CONTRASTS]]
        panels = [f"{ROLES[first]} minus {ROLES[second]}" for first, second in _CONTRASTS]
    return HeadGrids(dict(zip(panels, values, strict=True)), chosen, colouring)


def head_map(results: StudyResults, wanted: HeadMap, marked: Head | None = None) -> Exhibit:
    return head_exhibit(head_grids(results, wanted), wanted, marked)


def head_exhibit(grids: HeadGrids, wanted: HeadMap, marked: Head | None) -> Exhibit:
    layer, head = np.indices(grids.chosen.shape[1:]).reshape(2, -1)
    table = pd.DataFrame({"Layer": layer, "Head": head})
    digits = 2 if wanted.kind == "stability" else 5
    for panel, cells in grids.panels.items():
        table[panel.capitalize()] = [figure(value, digits=digits) for value in cells.ravel()]
    title, caption = _words(wanted)
    if not (exists := np.isfinite(next(iter(grids.panels.values())))).all():
        table, caption = table[exists.ravel()], f"{caption} {BLANK_LAYERS}"
    chart = heatmaps(*grids, marked)
    name = slug("heads", wanted.kind, wanted.checkpoint, wanted.view)
    return Exhibit(name, title, caption, table, chart, _headline(grids, wanted))


def _headline(grids: HeadGrids, wanted: HeadMap) -> str:
    name, maps = named(wanted.checkpoint), list(grids.panels.values())
    cells = maps[0] if wanted.kind == "contrast" else grids.panels["forget"]
    if wanted.kind == "stability":
        kept = share(cells[grids.chosen[ROLES.index("forget")]].mean())
        return f"In {name}, a top head for the forget facts stays on top in {kept} of resamples, on average"
    peak = np.unravel_index(np.nanargmax(np.abs(cells)), cells.shape)
    place, value = "layer {}, head {}".format(*peak), cells[peak]
    if not value:
        return f"In {name}, this map is 0 at every head for the forget facts"
    if wanted.kind == "contrast":
        more = "more" if value > 0 else "less"
        return f"In {name}, forget and unseen facts differ most at {place}, which matters {more} to forget"
    if wanted.kind == "change":
        return (
            f"From {named(wanted.against)} to {name}, importance to the forget facts changed most at "
            f"{place}, where it {'rose' if value > 0 else 'fell'}"
        )
    unseen = grids.panels["unseen"][peak]
    return (
        f"In {name}, {place} matters most to the forget facts: {value:.3g}, against {unseen:.3g} for unseen"
    )


def _values(means: np.ndarray, against: np.ndarray | None, wanted: HeadMap) -> np.ndarray:
    def scaled(own: np.ndarray) -> np.ndarray:
        return own / np.maximum(own.sum(-1, keepdims=True), 1e-30) if wanted.scale == "layer" else own

    means = scaled(means)
    if wanted.kind == "contrast":
        return np.stack([means[first] - means[second] for first, second in _CONTRASTS])
    return means if against is None else means - scaled(against)


def _colour(maps: Iterable[np.ndarray], wanted: HeadMap) -> Colouring:
    limit = max(float(np.nanquantile(np.abs(one), _FULL_COLOUR)) for one in maps) or 1.0
    signed = wanted.kind != "roles"
    if wanted.scale == "layer":
        return Colouring(
            f"{'Difference in share' if signed else 'Share'} of the layer's importance "
            f"({'0 is alike' if signed else 'darker matters more'})",
            limit,
            signed,
            style=".0%",
        )
    title = "Difference in importance (0 is alike)" if signed else "Importance (darker matters more)"
    return Colouring(f"{title}, square-root scale", limit, signed, 0.5)


def _words(wanted: HeadMap) -> tuple[str, str]:
    name, top = wanted.checkpoint, f"top {wanted.k} heads in each layer"
    title, reading = {
        "roles": (
            f"Head importance in {name}",
            f"Turning down a darker head raises the loss more. Outlined: the role's {top}.",
        ),
        "contrast": (
            f"How the roles differ in {name}",
            f"Orange heads matter more to the first role, blue to the second. Outlined: the first's {top}.",
        ),
        "change": (
            f"What changed from {wanted.against} to {name}",
            f"Orange heads have gained importance, blue have lost it. Outlined: the {top} of {name}.",
        ),
        "stability": (
            f"How stable the choice of heads is in {name}",
            f"How often a head is chosen when the people are resampled. Outlined: the {top} as measured.",
        ),
    }[wanted.kind]
    return title, f"{reading} The model was given the {VIEWS[wanted.view]}."
