"""Layer by head maps of importance: of each role, between roles, between checkpoints, and its stability."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from unlearnscope.audit.features.heads import class_importance, top_heads
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.facts import ROLES
from unlearnscope.formatting import figure
from unlearnscope.records import View
from unlearnscope.stages.results import StudyResults
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heatmaps import Colouring, Head, heatmaps
from unlearnscope.views.naming import slug
from unlearnscope.views.terms import VIEWS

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
    """[roles, layers, heads]"""
    return class_importance(results.trace(checkpoint, view).importance, results.assignment.roles)


def rank_draws(layer_importance: np.ndarray, assignment: RoleAssignment) -> np.ndarray:
    """[roles, 1 + resamples, heads]: ranks from 1, given one layer's importance [texts, heads]."""
    sums = np.stack(
        [
            assignment.resamples[:, assignment.roles == role] @ layer_importance[assignment.roles == role]
            for role in range(3)
        ]
    )
    return np.argsort(np.argsort(-sums, axis=-1, kind="stable"), axis=-1) + 1


def head_grids(results: StudyResults, wanted: HeadMap) -> HeadGrids:
    values = _values(results, wanted, wanted.checkpoint)
    chosen = top_heads(importance(results, wanted.checkpoint, wanted.view), wanted.k)
    panels: list[str] = list(ROLES)
    if wanted.kind == "contrast":
        chosen = chosen[[first for first, _ in _CONTRASTS]]
        panels = [f"{ROLES[first]} minus {ROLES[second]}" for first, second in _CONTRASTS]
    return HeadGrids(dict(zip(panels, values, strict=True)), chosen, _colour(results, wanted, values))


def head_map(results: StudyResults, wanted: HeadMap, marked: Head | None = None) -> Exhibit:
    return head_exhibit(head_grids(results, wanted), wanted, marked)


def head_exhibit(grids: HeadGrids, wanted: HeadMap, marked: Head | None) -> Exhibit:
    layer, head = np.indices(grids.chosen.shape[1:]).reshape(2, -1)
    table = pd.DataFrame({"Layer": layer, "Head": head})
    digits = 2 if wanted.kind == "stability" else 5
    for panel, cells in grids.panels.items():
        table[panel.capitalize()] = [figure(value, digits=digits) for value in cells.ravel()]
    title, caption = _words(wanted)
    chart = heatmaps(*grids, marked)
    return Exhibit(slug("heads", wanted.kind, wanted.checkpoint, wanted.view), title, caption, table, chart)


def _values(results: StudyResults, wanted: HeadMap, checkpoint: str) -> np.ndarray:
    def scaled(name: str) -> np.ndarray:
        means = importance(results, name, wanted.view)
        return means / np.maximum(means.sum(-1, keepdims=True), 1e-30) if wanted.scale == "layer" else means

    if wanted.kind == "stability":
        layers = results.trace(checkpoint, wanted.view).importance.swapaxes(0, 1)
        return np.stack(
            [(rank_draws(one, results.assignment)[:, 1:] <= wanted.k).mean(1) for one in layers], 1
        )
    means = scaled(checkpoint)
    if wanted.kind == "contrast":
        return np.stack([means[first] - means[second] for first, second in _CONTRASTS])
    return means - scaled(wanted.against) if wanted.kind == "change" else means


def _colour(results: StudyResults, wanted: HeadMap, values: np.ndarray) -> Colouring:
    if wanted.kind == "stability":
        return Colouring(f"Share of resamples in the top {wanted.k} (darker is surer)", 1, style=".0%")
    maps = [values]
    if wanted.scale != "checkpoint":
        alike = [name for name in results.study.checkpoints if results.shape(name) == values.shape[1:]]
        maps = [_values(results, wanted, name) for name in alike]
    limit = max(float(np.quantile(np.abs(one), _FULL_COLOUR)) for one in maps) or 1.0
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
