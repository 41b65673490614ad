"""Recall with chosen heads silenced, beside recall with as many random ones."""

import pandas as pd

from unlearnscope import stats
from unlearnscope.facts import ROLES
from unlearnscope.formatting import share
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing, terms
from unlearnscope.views.contrasts import Reading, gap
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.heatmaps import Head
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
    rows, points = [], []
    for index, role in enumerate(ROLES):
        own = assignment.roles == index
        identities, readings = assignment.identities[own], []
        row: dict[str, str] = {"Role": role}
        weights = stats.resampling_weights(identities)
        for silenced, right in known.items():
            recall = stats.mean_estimate(right[own], identities)
            readings.append(Reading(recall, weights @ right[own] / weights.sum(1), facts_key=role))
            points.append(drawing.point(role, recall.value, recall.interval, group=silenced))
            row[silenced.capitalize()] = share(recall.value, recall.interval)
        difference, *interval = gap(*readings[1:])
        rows.append(row | {"Chosen less random": share(difference, interval)})
    chart = drawing.intervals(points, terms.RECALL_AXIS, _PALETTE, dodge=True, style=".0%")
    return Exhibit(
        slug("knockout", checkpoint, heads),
        f"Recall of {checkpoint} with heads switched off",
        f"Chosen (layer.head): {heads.replace(',', ', ')}. Random is the mean of {answers.wording.nunique()} "
        "draws of as many other heads. Lines are 95% intervals over identities.",
        pd.DataFrame(rows),
        drawing.finished(chart),
    )
