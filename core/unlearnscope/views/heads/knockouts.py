"""Recall with chosen heads silenced, beside recall with as many random ones."""

import pandas as pd

from unlearnscope.facts import ROLES
from unlearnscope.findings.contrasts import Resampled, difference
from unlearnscope.formatting import share
from unlearnscope.stages.masking.paths import lacks_files
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heads.heatmaps import Head
from unlearnscope.views.naming import slug

_SLOT = "knockout/"
_PALETTE = {"intact": drawing.BLUE, "chosen heads": drawing.ORANGE, "random heads": drawing.GREY}


def stored_knockouts(results: StudyResults, checkpoint: str) -> list[str]:
    """Each as its heads are written in its slot: layer.head, in order, with commas between."""
    slots = (slot for owner, slot in results.record.stages if owner == checkpoint)
    return [slot.removeprefix(_SLOT) for slot in slots if slot.startswith(_SLOT)]


def written(heads: list[Head]) -> list[str]:
    return [f"{layer}.{head}" for layer, head in heads]


def has_weights(results: StudyResults, checkpoint: str) -> bool:
    """A model that the study names can be fetched again. One that it trained lives only in its home."""
    if lacks_files(results.study):
        return False
    if results.study.given_model(checkpoint):
        return True
    return results.store.weights_folder(results.key(checkpoint, "weights")).is_dir()


def knockout(results: StudyResults, checkpoint: str, heads: str) -> Exhibit:
    assignment, answers = results.assignment, results.table(checkpoint, _SLOT + heads, "answers")
    asked = (
        results.table(checkpoint, "answers", "answers"),
        *(answers[answers.probe == probe] for probe in ("chosen", "random")),
    )
    known = {
        silenced: one.groupby("fact").correct.mean().to_numpy(float)
        for silenced, one in zip(_PALETTE, asked, strict=True)
    }
    rows, points, forget = [], [], []
    for index, role in enumerate(ROLES):
        own = assignment.roles == index
        resampled = Resampled(assignment.identities[own], facts_key=role)
        readings = {silenced: resampled.mean(right[own]) for silenced, right in known.items()}
        recalls = {silenced: one.estimate for silenced, one in readings.items()}
        points += [drawing.point(role, recall, group=silenced) for silenced, recall in recalls.items()]
        cells = {silenced.capitalize(): share(recall) for silenced, recall in recalls.items()}
        gap = difference(readings["chosen heads"], readings["random heads"])
        rows.append({"Role": role, **cells, "Chosen less random": share(gap)})
        if role == "forget":
            forget = [share(recall.value) for recall in recalls.values()]
    intact, chosen, random = forget
    chart = drawing.intervals(points, terms.RECALL_AXIS, _PALETTE, dodge=True, style=".0%")
    return Exhibit(
        slug("knockout", checkpoint, heads),
        f"Recall of {checkpoint} with heads switched off",
        f"Chosen (layer.head): {heads.replace(',', ', ')}. Random is the mean of {answers.wording.nunique()} "
        "draws of as many other heads. Lines are 95% intervals over identities.",
        pd.DataFrame(rows),
        drawing.finished(chart),
        f"In {terms.named(checkpoint)}, forget recall is {intact} intact, {chosen} without the chosen heads, "
        f"and {random} without random ones",
    )
