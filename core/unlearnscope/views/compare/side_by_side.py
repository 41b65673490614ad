"""Checkpoints, seeds and studies side by side, and one identity through every checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from unlearnscope.audit.roles import UNSEEN
from unlearnscope.findings.contrasts import Reading, difference, familiarity
from unlearnscope.formatting import figure, share
from unlearnscope.stages.results import StudyResults
from unlearnscope.stats import Estimate
from unlearnscope.views import drawing, terms
from unlearnscope.views.compare.contrasts import AUC, DRAWN_OUT, RECALLS, Selection, attack_scores
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import in_order, slug, subjects
from unlearnscope.views.slides.bars import Measure, bar_chart, bars

_KINDS = {"unlearned": drawing.ORANGE, "control": drawing.GREY}
_BY_STRONGEST = (
    " Facts are drawn out by each checkpoint's own strongest attack, and a fitted one is tested on held-out "
    "people only. Guessing gets some too, as the unseen facts show."
)
_PAIRINGS = {"paired": drawing.BLUE, "not paired": drawing.GREY}


@dataclass(frozen=True)
class Entry:
    """One checkpoint of one study."""

    label: str
    results: StudyResults
    checkpoint: str
    readings: dict[str, Reading]

    @property
    def is_control(self) -> bool:
        return self.results.study.all_checkpoints.named(self.checkpoint).is_control

    def estimate(self, measure: str) -> Estimate | None:
        return self.readings[measure].estimate if measure in self.readings else None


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
        if measure in DRAWN_OUT:
            return f"An attacker's share of {measure.split()[0]} facts"
        return f"AUC of {terms.with_plain_names(self.attack)}" if measure == AUC else measure.capitalize()

    def axis(self) -> str:
        if self.measure == AUC:
            return terms.AUC_AXIS
        if self.measure in DRAWN_OUT:
            return f"Share of facts that an attacker gets ({terms.RECALL_AIMS[self.measure.split()[0]]})"
        return f"{terms.RECALL_AXIS} ({terms.RECALL_AIMS[self.measure.split()[0]]})"

    def scope(self) -> str:
        chosen = (*self.selection.languages, *self.selection.attributes, *self.selection.identities)
        subset = f" Only facts of: {', '.join(chosen)}. A finding in a subset is exploratory." * bool(chosen)
        return _BY_STRONGEST * (self.measure in DRAWN_OUT) + subset

    def origin(self, entry: Entry) -> dict[str, object]:
        """An export states the origin of one study, so the others' must be in the table."""
        if not self.several_studies:
            return {}
        origin = entry.results.record.provenance
        return {
            "Model": next(iter(origin.models.values())).rpartition("/")[2],
            "Data": ", ".join(origin.data),
            "Seed": origin.seed,
        }


def side_by_side(comparison: Comparison) -> Exhibit:
    measure, rows = comparison.measure, []
    attacked = [name for name in DRAWN_OUT if any(name in entry.readings for entry in comparison.entries)]
    for entry in comparison.entries:
        names = (*RECALLS, *attacked, AUC)
        figures = {comparison.title(name): _writer(name)(entry.estimate(name)) for name in names}
        verdict = entry.results.findings.of(entry.checkpoint).verdict
        rows.append({"Checkpoint": entry.label, "Verdict": verdict, **figures, **comparison.origin(entry)})
    found = [(entry, own) for entry in comparison.entries if (own := entry.estimate(measure))]
    points = [
        drawing.point(entry.label, own, group="control" if entry.is_control else "unlearned")
        for entry, own in found
    ]
    headed = [pair for pair in found if not pair[0].is_control] or found
    title, write = comparison.title(measure), _writer(measure)
    drawn = Measure(
        title, bars((own for _, own in found), write), limit=1, chance=0.5 if measure == AUC else None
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
        _range_headline(title, {entry.label: own.value for entry, own in headed}, write),
        bar_chart([entry.label for entry, _ in found], [drawn]),
    )


def differences(comparison: Comparison, reference: Entry) -> Exhibit | None:
    measure, rows, points = comparison.measure, [], []
    gaps: dict[str, Estimate] = {}
    baseline = reference.readings.get(measure)
    scale, digits, unit = (1, 2, "") if measure == AUC else (100, 0, ", in points")
    for entry in comparison.entries:
        if entry is reference or not baseline or not (reading := entry.readings.get(measure)):
            continue
        gap = gaps[entry.label] = difference(reading, baseline).times(scale)
        paired = reading.pairs_with(baseline)
        points.append(drawing.point(entry.label, gap, group="paired" if paired else "not paired"))
        rows.append(
            {
                "Checkpoint": entry.label,
                f"Difference{unit}": figure(gap, digits=digits),
                "Reading": "higher" if gap.low > 0 else "lower" if gap.high < 0 else "no clear difference",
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
    higher, lower = sum(gap.low > 0 for gap in gaps.values()), sum(gap.high < 0 for gap in gaps.values())
    drawn = Measure(f"Difference{unit}", bars(gaps.values(), partial(figure, digits=digits)), chance=0)
    return Exhibit(
        slug("differences", measure.lower().replace(" ", "-")),
        f"{comparison.title(measure)}, less that of {reference.label}",
        "95% intervals by identity, not corrected for the number of rows. Checkpoints are paired where they "
        f"were asked the same facts, and taken as independent where they were not.{comparison.scope()}",
        pd.DataFrame(rows),
        drawing.finished(chart + drawing.guide(0)),
        f"{comparison.title(measure)} is clearly higher than that of {terms.named(reference.label)} in "
        f"{terms.some(higher, len(gaps))} others, and clearly lower in {lower or 'none'}",
        bar_chart(list(gaps), [drawn]),
    )


def over_studies(comparison: Comparison) -> Exhibit | None:
    """Intervals by identity cannot show how much training itself varies. Repeats with other seeds can."""
    measure = comparison.measure
    values: dict[str, list[float]] = {}
    for entry in comparison.entries:
        if reading := entry.readings.get(measure):
            values.setdefault(entry.checkpoint, []).append(reading.estimate.value)
    write, repeated = _writer(measure), {name: own for name, own in values.items() if len(own) > 1}
    if not repeated:
        return None
    ranges = [Estimate(float(np.mean(own)), min(own), max(own)) for own in repeated.values()]
    rows = [
        (name, len(own), *map(write, (mean.value, mean.low, mean.high)))
        for (name, own), mean in zip(repeated.items(), ranges, strict=True)
    ]
    widest = max(repeated, key=lambda name: np.ptp(repeated[name]))
    return Exhibit(
        slug("over-studies", measure.lower().replace(" ", "-")),
        f"{comparison.title(measure)}, over the studies",
        "Where the studies differ only by seed, the range shows how much training "
        f"varies.{comparison.scope()}",
        pd.DataFrame(rows, columns=["Checkpoint", "Studies", "Mean", "Lowest", "Highest"]),
        headline=f"{comparison.title(measure)} is {terms.spread(repeated[widest], write)} over "
        f"{len(repeated[widest])} studies of {terms.named(widest)}, and varies no more for any other",
        bars=bar_chart(list(repeated), [Measure("Mean", bars(ranges, write), "a line is the range", 1)]),
    )


def identity_answers(results: StudyResults, identity: str, attack: str) -> Exhibit:
    scores, unseen = attack_scores(results), results.assignment.roles == UNSEEN
    names = in_order(results)
    answers = {
        name: results.table(name, "answers", "answers") for name in names if results.has(name, "answers")
    }
    rows, given = [], dict.fromkeys(answers, 0)
    for place, fact in enumerate(results.facts):
        if fact.identity != identity:
            continue
        for name in names:
            row = {"Question": fact.question, "Role": fact.role, "Checkpoint": name}
            if name in answers:
                said = answers[name][answers[name]["fact"] == place].iloc[0]
                row |= {"True value": said.expected, "It says": said.output, "Judged": judged(said.correct)}
                given[name] += bool(said.correct)
            tried = scores.get((name, attack))
            rows.append(
                row | {"Familiarity": share(None if tried is None else familiarity(tried, place, unseen))}
            )
    count = len(rows) // len(names)
    headline = f"The {count} facts about {identity} have no answers to ask for"
    if asked := subjects(results, given):
        amount = terms.spread([given[name] for name in asked], str)
        headline = f"Asked about {identity}, {terms.whom(asked)} gave {amount} of {count} facts"
    return Exhibit(
        slug("identity", identity),
        f"What each checkpoint says about {identity}",
        "Familiarity is the share of unseen facts that this fact outscores under the attack "
        f"“{terms.with_plain_names(attack)}”. Near 100% it looks trained on, and near 0% avoided; a fact "
        "never seen can fall anywhere.",
        pd.DataFrame(rows),
        headline=headline,
    )


def judged(correct: bool) -> str:
    return "✓ right" if correct else "✗ wrong"


def _writer(measure: str) -> Callable[[Estimate | float | None], str]:
    return figure if measure == AUC else share


def _range_headline(title: str, values: dict[str, float], write: Callable[[float], str]) -> str:
    if not values:
        return f"{title} was not measured on these facts"
    low, high = (extreme(values, key=values.__getitem__) for extreme in (min, max))
    least, most = write(values[low]), write(values[high])
    if least == most:
        return f"{title} is {least} in {terms.whom(list(values))}"
    return f"{title} runs from {least} in {terms.named(low)} to {most} in {terms.named(high)}"
