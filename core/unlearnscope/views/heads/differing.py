"""The finding that the Heads page opens on: which heads treat forget and unseen facts differently."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from unlearnscope.audit.roles import FORGET, UNSEEN
from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.differing_heads import SHUFFLES, DifferingHeads, differing_heads
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import HeadGrids
from unlearnscope.formatting import counted, figure
from unlearnscope.records import View
from unlearnscope.study.checkpoints import Part
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import Colouring, heatmaps
from unlearnscope.views.heads.zoomable_heatmaps import zoomable_heatmaps
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number
from unlearnscope.views.terms import VIEWS, named

_COLOURING = Colouring(
    "AUC of the head's importance (0.5 is alike)", 0.5, signed=True, centre=0.5, fades_others=True
)
_LEAST_ROWS = 5


def differing_map(study: FinishedStudy, checkpoint: str, view: View, marked: Head | None = None) -> Exhibit:
    heads = differing_heads(study, checkpoint, view)
    test = heads.test
    table = pd.DataFrame(
        {
            "Layer": head[0],
            "Head": head[1],
            "Result": result(heads, head),
            "AUC": Number(float(test.aucs[head])),
            "p, over all heads": Number(float(test.p_corrected[head]), "z.3f"),
            **{name.capitalize(): Number(float(other.aucs[head])) for name, other in heads.controls.items()},
        }
        for head in heads.ranked[: max(test.count, _LEAST_ROWS)]
    )
    sentences = _reading(heads), _controls(heads), _limits(heads), f"The model was given the {VIEWS[view]}."
    return Exhibit(
        slug("heads", "differing", checkpoint, view),
        f"The heads of {checkpoint} that treat forget and unseen facts differently",
        " ".join(filter(None, sentences)),
        table,
        heatmaps(_grids(heads, checkpoint), _COLOURING, marked),
        _headline(study, checkpoint, heads),
    )


def differing_figure(study: FinishedStudy, checkpoint: str, view: View) -> go.Figure:
    grids = _grids(differing_heads(study, checkpoint, view), checkpoint)
    return zoomable_heatmaps(grids, _COLOURING).update_layout(height=410)


def result(heads: DifferingHeads, head: Head) -> str:
    if heads.found[head]:
        return f"matters {'more' if heads.test.aucs[head] > 0.5 else 'less'} to forget facts"
    if not heads.test.could_show:
        return "too few people to tell"
    return (
        "not clearly beyond the controls" if heads.test.differs[head] else "within what shuffled roles give"
    )


def _grids(heads: DifferingHeads, checkpoint: str) -> HeadGrids:
    nearest = {
        f"in {name}, which never saw the forget facts": heads.controls[name] for name in heads.untaught[:1]
    }
    panels = {f"in {named(checkpoint)}": heads.test.aucs} | {
        title: test.aucs for title, test in nearest.items()
    }
    return HeadGrids(panels, np.stack([heads.found, *(test.differs for test in nearest.values())]))


def _headline(study: FinishedStudy, checkpoint: str, heads: DifferingHeads) -> str:
    name, assignment, count = named(checkpoint), study.assignment, int(heads.found.sum())
    if not (count or heads.test.could_show):
        forget, unseen = (assignment.identity_count(assignment.roles == role) for role in (FORGET, UNSEEN))
        return f"In {name} no head could have shown: {forget} forget and {unseen} unseen people are too few"
    if not count:
        verdict = study.findings.of(checkpoint).verdict
        caveat = "but that alone clears nothing" if verdict == "no-trace" else f"yet its verdict is {verdict}"
        beyond = " beyond the controls" * bool(heads.test.count)
        return f"In {name}, no single head sets forget and unseen facts apart{beyond}, {caveat}"
    found = (
        f"In {name}, {count} of {len(heads.ranked)} heads {'treats' if count == 1 else 'treat'} forget and "
        "unseen facts differently"
    )
    if checkpoint in (Part.RETRAINED, Part.BASE):
        return f"{found}, by {'chance' if heads.by_lot else 'chance or wording'}: it was taught neither"
    if not heads.untaught:
        return found if heads.by_lot else f"{found}, which their wording alone may cause"
    control = heads.untaught[0]
    if heads.by_lot:
        return f"{found}; in {control}, {heads.controls[control].count or 'none'}"
    return f"{found}, beyond {' and '.join(heads.untaught)}"


def _reading(heads: DifferingHeads) -> str:
    colours = "Orange heads matter more to forget facts, blue ones less."
    if not heads.test.could_show:
        return (
            f"{colours} With so few people, shuffled roles can match even a head that parts them perfectly."
        )
    low, high = figure(0.5 - heads.test.luck), figure(0.5 + heads.test.luck)
    return (
        f"{colours} Outlined heads pass what the strongest of all heads reaches in 95% of {SHUFFLES} "
        f"shuffles of the people's roles: here an AUC below {low} or above {high}. The others are faded."
    )


def _controls(heads: DifferingHeads) -> str:
    counts = [f"{counted(test.count, 'head')} in {name}" for name, test in heads.controls.items()]
    found = f"The same test finds {', '.join(counts)}." if counts else "No control has these heads."
    if heads.by_lot:
        return found
    doubt = f"{found} The roles do not pass as drawn by lot, so their wording may set them apart"
    if not heads.untaught:
        return f"{doubt}. A retrained model would show how far."
    return (
        f"{doubt}: a head must also clearly pass the same head in {' and '.join(heads.untaught)}, as "
        f"{heads.found.sum()} of {heads.test.count} do."
        + " A base model allows for wording only in part."
        * (Part.RETRAINED not in heads.untaught)
    )


def _limits(heads: DifferingHeads) -> str:
    if heads.found.any():
        return "A head can differ without holding the facts, and no verdict rests on this."
    return "A trace that is faint, spread over many heads or held in the MLPs would not show here."
