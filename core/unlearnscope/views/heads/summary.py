"""All that a study measured of one head: its importance, its causal gain and its fitted gate."""

import numpy as np
import pandas as pd

from unlearnscope.audit.traces.trace import Head
from unlearnscope.findings.explore.differing_heads import differing_heads
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.head_importance import importance, place_among_heads
from unlearnscope.formatting import styled
from unlearnscope.records import View
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.differing import result
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Absent, Number
from unlearnscope.views.terms import head_name, named


def head_summary(study: FinishedStudy, checkpoint: str, view: View, head: Head) -> Exhibit:
    heads = differing_heads(study, checkpoint, view)
    _, forget, unseen = importance(study, checkpoint, view)
    to_unseen = f" to forget facts ({_place(forget, head)}), {unseen[head]:.3g} to unseen ones"
    rows = {
        "Importance": Number(float(forget[head]), "z.3g", to_unseen),
        "AUC": Number(float(heads.test.aucs[head]), remark=f", {result(heads, head)}"),
        "Causal gain": _gain(study, checkpoint, head),
        "Fitted gate": _gate(study, checkpoint, head),
    }
    figures = (
        f"{name.lower()} {'not measured' if cell.amount is None else styled(cell.amount, cell.style)}"
        for name, cell in rows.items()
        if name != "AUC"
    )
    return Exhibit(
        slug("head-summary", checkpoint, view, *head),
        head_name(head).capitalize(),
        "",
        pd.DataFrame(rows.items(), columns=["Measure", "This head"]),
        headline=f"In {named(checkpoint)}, {head_name(head)}: {', '.join(figures)}",
    )


def _gain(study: FinishedStudy, checkpoint: str, head: Head) -> Number:
    if checkpoint not in study.restored:
        return Absent(remark="Not measured: it needs an unlearned checkpoint, its original, and patching")
    causal = study.restored[checkpoint].map
    patched = {(part.layer, part.head): part.measured for part in causal.confirmed()}
    check = f", {patched[head]:z.3f} when really restored" if head in patched else ""
    remark = f" by estimate ({_place(causal.gains[:, :-1], head)}){check}"
    return Number(float(causal.gains[head]), "z.3f", remark)


def _gate(study: FinishedStudy, checkpoint: str, head: Head) -> Number:
    if checkpoint not in study.gates:
        return Absent(remark="Not measured: no gates were kept for this checkpoint")
    gates = study.gates[checkpoint][:, :-1]
    if gates[head] == 1:
        return Number(1.0, remark=", left as it was")
    way, place = "up" if gates[head] > 1 else "down", _place(np.abs(gates - 1), head)
    return Number(float(gates[head]), remark=f", turned {way} from 1 ({place} by how far)")


def _place(values: np.ndarray, head: Head) -> str:
    return "number {} of {}".format(*place_among_heads(values, head))
