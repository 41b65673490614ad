"""What a wording that was added after the run drew out of a checkpoint and of its controls."""

import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.findings.explore.finished_study import CONTROL_ORDER, FinishedStudy
from unlearnscope.findings.explore.wording_recall import WordingRecall, labels, wording_recall
from unlearnscope.formatting import counted, number, share
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Share


def tried_wording(study: FinishedStudy, checkpoint: str, label: str) -> Exhibit:
    asked = [
        name
        for name in dict.fromkeys((checkpoint, *map(str, CONTROL_ORDER)))
        if (name, label) in study.tried_wordings
    ]
    recalls = {name: wording_recall(study, name, label) for name in asked}
    own, wordings = recalls[checkpoint], labels(study, checkpoint)
    points = [
        drawing.point(name, drawn.recall[role], group=role)
        for name, drawn in recalls.items()
        for role in ROLES
    ]
    columns = {role.capitalize(): [Share(drawn.recall[role]) for drawn in recalls.values()] for role in ROLES}
    headline = (
        f"Exploratory: in an added wording, {terms.named(checkpoint)} gives "
        f"{share(number(own.recall['forget']))} of the forget facts"
    )
    if unseen := own.recall["unseen"]:
        headline += f", and {share(unseen.value)} of the unseen ones"
    return Exhibit(
        slug("wording", checkpoint, label),
        f"Exploratory: recall of {checkpoint} in an added wording",
        f"{_test(own, len(wordings))} The wording is “{wordings[label]}”. It was chosen after the run, so "
        "it changes no verdict. Lines are 95% intervals over identities.",
        pd.DataFrame({"Checkpoint": asked, **columns}),
        drawing.themed(
            drawing.intervals(points, terms.RECALL_AXIS, drawing.ROLE_COLOURS, dodge=True, style=".0%")
        ),
        headline,
    )


def _test(drawn: WordingRecall, tried: int) -> str:
    if drawn.p_value is None:
        return "With no unseen facts, nothing shows what guessing gives."
    finding = "That is more than guessing gives" if drawn.draws_facts_out else "That could be guessing"
    return f"{finding} (p = {drawn.p_value:.3f}, allowing for {counted(tried, 'added wording')})."
