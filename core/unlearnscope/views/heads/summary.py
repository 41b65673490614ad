"""All that a study measured of one head: its importance, its causal gain and its fitted gate."""

import numpy as np
import pandas as pd

from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.differing_heads import differing_heads
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import importance, place_among_heads
from unlearnscope.records import View
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.differing import result
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Absent, Number
from unlearnscope.views.terms import head_name, named

_Row = tuple[Number, str]  # a figure, and how to read it
_NOT_MEASURED = Absent(remark="not measured")


def head_summary(study: FinishedStudy, checkpoint: str, view: View, head: Head) -> Exhibit:
    heads = differing_heads(study, checkpoint, view)
    _, forget, unseen = importance(study, checkpoint, view)
    rows = {
        "Importance": (
            Number(float(forget[head]), "z.3g"),
            f"to forget facts, {_place(forget, head)}; {unseen[head]:.3g} to unseen ones",
        ),
        "AUC": (Number(float(heads.test.aucs[head])), f"of its importance: {result(heads, head)}"),
        "Causal gain": _gain(study, checkpoint, head),
        "Fitted gate": _gate(study, checkpoint, head),
    }
    figures = ", ".join(f"{name.lower()} {rows[name][0]}" for name in rows if name != "AUC")
    return Exhibit(
        slug("head-summary", checkpoint, view, *head),
        head_name(head).capitalize(),
        "",
        pd.DataFrame([(name, *row) for name, row in rows.items()], columns=["Measure", "Value", "Reading"]),
        headline=f"In {named(checkpoint)}, {head_name(head)}: {figures}",
    )


def _gain(study: FinishedStudy, checkpoint: str, head: Head) -> _Row:
    if checkpoint not in study.restored:
        return _NOT_MEASURED, "it takes an unlearned checkpoint, its original, and patching switched on"
    causal = study.restored[checkpoint].map
    patched = {(part.layer, part.head): part.measured for part in causal.confirmed()}
    check = f"; {patched[head]:z.3f} when really restored" if head in patched else ""
    reading = f"estimated, {_place(causal.gains[:, :-1], head)}{check}"
    return Number(float(causal.gains[head]), "z.3f"), reading


def _gate(study: FinishedStudy, checkpoint: str, head: Head) -> _Row:
    if checkpoint not in study.gates:
        return _NOT_MEASURED, "this study kept no gates for this checkpoint"
    moves = study.gates[checkpoint][:, :-1] - 1
    if not moves[head]:
        return Number(1.0), "left as it was"
    turned = (
        f"turned {'up' if moves[head] > 0 else 'down'} from 1, a move that is {_place(np.abs(moves), head)}"
    )
    return Number(float(study.gates[checkpoint][head])), turned


def _place(values: np.ndarray, head: Head) -> str:
    return "number {} of {}".format(*place_among_heads(values, head))
