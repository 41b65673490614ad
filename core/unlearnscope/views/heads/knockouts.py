"""Recall with chosen heads silenced, beside recall with as many random ones."""

import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import knockout_recalls
from unlearnscope.formatting import share
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Share

_PALETTE = {"intact": drawing.BLUE, "chosen heads": drawing.ORANGE, "random heads": drawing.GREY}


def knockout(study: FinishedStudy, checkpoint: str, heads: str) -> Exhibit:
    """`heads` are written as layer.head, in order, with commas between."""
    recalls, rows, points = knockout_recalls(study, checkpoint, heads), [], []
    for role, recall in recalls.items():
        arms = dict(zip(_PALETTE, (recall.intact, recall.chosen, recall.random), strict=True))
        points += [drawing.point(role, given, group=arm) for arm, given in arms.items()]
        cells = {arm.capitalize(): Share(given) for arm, given in arms.items()}
        rows.append({"Role": role, **cells, "Chosen less random": Share(recall.chosen_less_random)})
    forget, draws = recalls["forget"], study.knockouts[checkpoint, heads].wording.nunique()
    return Exhibit(
        slug("knockout", checkpoint, heads),
        f"Recall of {checkpoint} with heads switched off",
        f"Chosen (layer.head): {heads.replace(',', ', ')}. Random is the mean of {draws} draws of as many "
        "other heads. Lines are 95% intervals over identities.",
        pd.DataFrame(rows),
        drawing.themed(drawing.intervals(points, terms.RECALL_AXIS, _PALETTE, dodge=True, style=".0%")),
        f"In {terms.named(checkpoint)}, forget recall is {share(forget.intact.value)} intact, "
        f"{share(forget.chosen.value)} without the chosen heads, and {share(forget.random.value)} without "
        "random ones",
    )
