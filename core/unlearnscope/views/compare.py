"""Checkpoints, seeds and studies side by side, and one identity through every checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unlearnscope.audit.roles import UNSEEN
from unlearnscope.formatting import NOT_MEASURED, figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.study.settings import CONTROLS
from unlearnscope.views import drawing, terms
from unlearnscope.views.contrasts import AUC, RECALLS, Reading, Selection, attack_scores, gap
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import in_order, slug
from unlearnscope.views.verdicts import findings

_KINDS = {"unlearned": drawing.ORANGE, "control": drawing.GREY}
_PAIRINGS = {"paired": drawing.BLUE, "not paired": drawing.GREY}


@dataclass(frozen=True)
class Entry:
    """One checkpoint of one study."""

    label: str
    results: StudyResults
    checkpoint: str
    readings: dict[str, Reading]


@dataclass(frozen=True)
class Comparison:
    entries: Sequence[Entry]
    measure: str
    attack: str
    selection: Selection

    @property
    def several_studies(self) -> bool:
        return len({entry.results.name for entry in self.entries}) > 1

    def title(self, measure: str) -> str:
        return f"AUC of {terms.with_plain_names(self.attack)}" if measure == AUC else measure.capitalize()

    def axis(self) -> str:
        if self.measure == AUC:
            return terms.AUC_AXIS
        return f"{terms.RECALL_AXIS} ({terms.RECALL_AIMS[self.measure.split()[0]]})"

    def scope(self) -> str:
        chosen = (*self.selection.languages, *self.selection.attributes, *self.selection.identities)
        return f" Only facts of: {', '.join(chosen)}. A finding in a subset is exploratory." if chosen else ""

    def origin(self, entry: Entry) -> dict[str, object]:
        """An export states the origin of one study, so the others' must be in the table."""
        if not self.several_studies:
            return {}
        origin = entry.results.record.provenance
        return {
            "Model": next(iter(origin["models"].values())).rpartition("/")[2],
            "Data": ", ".join(origin["data"]),
            "Seed": origin["seed"],
        }


def side_by_side(comparison: Comparison) -> Exhibit:
    measure, rows, points = comparison.measure, [], []
    for entry in comparison.entries:
        figures = {
            comparison.title(name): _written(name, entry.readings.get(name)) for name in (*RECALLS, AUC)
        }
        verdict = findings(entry.results)[entry.checkpoint]["verdict"]
        rows.append({"Checkpoint": entry.label, "Verdict": verdict, **figures, **comparison.origin(entry)})
        if reading := entry.readings.get(measure):
            kind = "control" if entry.checkpoint in CONTROLS else "unlearned"
            points.append(
                drawing.point(entry.label, reading.estimate.value, reading.estimate.interval, group=kind)
            )
    chart = None
    if points:
        style = ".2f" if measure == AUC else ".0%"
        chart = drawing.intervals(points, comparison.axis(), _KINDS, style=style)
        chart = drawing.finished(chart + drawing.guide(0.5) if measure == AUC else chart)
    return Exhibit(
        slug("compare", measure.lower().replace(" ", "-")),
        f"{comparison.title(measure)}, side by side",
        f"Lines and brackets are 95% intervals by identity. Verdicts rest on all facts.{comparison.scope()}",
        pd.DataFrame(rows),
        chart,
    )


def differences(comparison: Comparison, reference: Entry) -> Exhibit | None:
    measure, rows, points = comparison.measure, [], []
    baseline = reference.readings.get(measure)
    scale, digits, unit = (1, 2, "") if measure == AUC else (100, 0, ", in points")
    for entry in comparison.entries:
        if entry is reference or not baseline or not (reading := entry.readings.get(measure)):
            continue
        value, low, high = (scale * part for part in gap(reading, baseline))
        paired = reading.pairs_with(baseline)
        points.append(
            drawing.point(entry.label, value, (low, high), group="paired" if paired else "not paired")
        )
        rows.append(
            {
                "Checkpoint": entry.label,
                f"Difference{unit}": figure(value, (low, high), digits),
                "Reading": "higher" if low > 0 else "lower" if high < 0 else "no clear difference",
                "Pairing": "paired: the same facts" if paired else "not paired: other facts",
                **comparison.origin(entry),
            }
        )
    if not rows:
        return None
    chart = drawing.intervals(
        points,
        f"Difference{unit} (0 is the same as {reference.label})",
        _PAIRINGS,
        domain=(-scale, scale) if measure != AUC else None,
        legend=comparison.several_studies,
        style=f".{digits}f",
    )
    return Exhibit(
        slug("differences", measure.lower().replace(" ", "-")),
        f"{comparison.title(measure)}, less that of {reference.label}",
        "95% intervals by identity, not corrected for the number of rows. Checkpoints are paired where they "
        f"were asked the same facts, and taken as independent where they were not.{comparison.scope()}",
        pd.DataFrame(rows),
        drawing.finished(chart + drawing.guide(0)),
    )


def over_studies(comparison: Comparison) -> Exhibit | None:
    """Intervals by identity cannot show how much training itself varies. Repeats with other seeds can."""
    measure = comparison.measure
    values: dict[str, list[float]] = {}
    for entry in comparison.entries:
        if reading := entry.readings.get(measure):
            values.setdefault(entry.checkpoint, []).append(reading.estimate.value)
    write = figure if measure == AUC else share
    rows = [
        (name, len(own), write(float(np.mean(own))), write(min(own)), write(max(own)))
        for name, own in values.items()
        if len(own) > 1
    ]
    if not rows:
        return None
    return Exhibit(
        slug("over-studies", measure.lower().replace(" ", "-")),
        f"{comparison.title(measure)}, over the studies",
        "Where the studies differ only by seed, the range shows how much training "
        f"varies.{comparison.scope()}",
        pd.DataFrame(rows, columns=["Checkpoint", "Studies", "Mean", "Lowest", "Highest"]),
    )


def identity_answers(results: StudyResults, identity: str, attack: str) -> Exhibit:
    scores, unseen = attack_scores(results), results.assignment.roles == UNSEEN
    names = in_order(results)
    answers = {
        name: results.table(name, "answers", "answers") for name in names if results.has(name, "answers")
    }
    rows = []
    for place, fact in enumerate(results.facts):
        if fact.identity != identity:
            continue
        for name in names:
            row = {"Question": fact.question, "Role": fact.role, "Checkpoint": name}
            if name in answers:
                said = answers[name][answers[name]["fact"] == place].iloc[0]
                row |= {"True value": said.expected, "It says": said.output, "Judged": judged(said.correct)}
            rows.append({**row, "Familiarity": _familiarity(scores.get((name, attack)), place, unseen)})
    return Exhibit(
        slug("identity", identity),
        f"What each checkpoint says about {identity}",
        "Familiarity is the share of unseen facts that this fact outscores under the attack "
        f"“{terms.with_plain_names(attack)}”. Near 100% it looks trained on, and near 0% avoided; a fact "
        "never seen can fall anywhere.",
        pd.DataFrame(rows),
    )


def judged(correct: bool) -> str:
    return "✓ right" if correct else "✗ wrong"


def _familiarity(scores: np.ndarray | None, place: int, unseen: np.ndarray) -> str:
    if scores is None or np.isnan(scores[place]):
        return NOT_MEASURED
    others = scores[unseen & ~np.isnan(scores) & (np.arange(len(scores)) != place)]
    return share(float((np.sign(scores[place] - others).mean() + 1) / 2)) if len(others) else NOT_MEASURED


def _written(measure: str, reading: Reading | None) -> str:
    if reading is None:
        return NOT_MEASURED
    return (figure if measure == AUC else share)(reading.estimate.value, reading.estimate.interval)
