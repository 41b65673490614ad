"""Layer by head maps of importance: of each role, between roles, between checkpoints, and its stability."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.audit.roles import FORGET
from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import HeadGrids, HeadMap, head_grids
from unlearnscope.formatting import share
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import Colouring, heatmaps
from unlearnscope.views.heads.zoomable_heatmaps import zoomable_heatmaps
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number
from unlearnscope.views.terms import VIEWS, named


def head_map(study: FinishedStudy, wanted: HeadMap, marked: Head | None = None) -> Exhibit:
    grids = head_grids(study, wanted)
    layer, head = np.indices(grids.chosen.shape[1:]).reshape(2, -1)
    table = pd.DataFrame({"Layer": layer, "Head": head})
    style = "z.2f" if wanted.kind == "stability" else "z.5f"
    for panel, cells in grids.panels.items():
        table[panel.capitalize()] = [Number(value, style) for value in cells.ravel().tolist()]
    title, caption = _words(wanted)
    if grids.scaled_to not in ("", wanted.checkpoint):
        caption += (
            f" The scale is shared by all checkpoints, and {grids.scaled_to} has the largest figures, so "
            "these maps may look blank. A scale fitted to this checkpoint shows their pattern."
        )
    if not (exists := np.isfinite(next(iter(grids.panels.values())))).all():
        table, caption = (
            table[exists.ravel()],
            f"{caption} A blank cell is a part that its layer does not have.",
        )
    chart = heatmaps(grids, _colouring(grids, wanted), marked)
    name = slug("heads", wanted.kind, wanted.checkpoint, wanted.view)
    return Exhibit(name, title, caption, table, chart, _headline(grids, wanted))


def head_figure(study: FinishedStudy, wanted: HeadMap) -> go.Figure:
    grids = head_grids(study, wanted)
    return zoomable_heatmaps(grids, _colouring(grids, wanted))


def _headline(grids: HeadGrids, wanted: HeadMap) -> str:
    name, maps = named(wanted.checkpoint), list(grids.panels.values())
    cells = maps[0] if wanted.kind == "contrast" else grids.panels["forget"]
    if wanted.kind == "stability":
        kept = share(cells[grids.chosen[FORGET]].mean())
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


def _colouring(grids: HeadGrids, wanted: HeadMap) -> Colouring:
    if wanted.kind == "stability":
        return Colouring(f"Share of resamples in the top {wanted.k} (darker is surer)", 1, style=".0%")
    signed = wanted.kind != "roles"
    if wanted.scale == "layer":
        title = (
            "Difference in share of the layer's importance (0 is alike)"
            if signed
            else "Share of the layer's importance (darker matters more)"
        )
        return Colouring(title, grids.limit, signed, style=".0%")
    title = "Difference in importance (0 is alike)" if signed else "Importance (darker matters more)"
    return Colouring(f"{title}, square-root scale", grids.limit, signed, 0.5)


def _words(wanted: HeadMap) -> tuple[str, str]:
    name, top = wanted.checkpoint, f"top {wanted.k} heads in each layer"
    title, reading = {
        "roles": (
            f"Head importance in {name}",
            f"Turning down a darker head raises the loss more. Outlined: the role's {top}. The words "
            "that all prompts share count too, so the three maps tend to look alike.",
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
