"""Checkpoints, seeds and studies side by side, and one identity through every checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from unlearnscope.audit.roles import UNSEEN
from unlearnscope.findings.explore.comparison import (
    AUC,
    DRAWN_OUT,
    RECALLS,
    FactFilter,
    familiarity,
    mean_and_range,
)
from unlearnscope.findings.explore.contrasts import LEAST_PEOPLE, ResampledFigure, difference
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.formatting import figure, share
from unlearnscope.stats import Estimate
from unlearnscope.views import drawing, terms
from unlearnscope.views.bars import Measure, bar_chart, bars
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import in_order, slug, subjects
from unlearnscope.views.table_cells import Number, Share

_KINDS = {"unlearned": drawing.ORANGE, "control": drawing.GREY}
_BY_STRONGEST = (
    " Facts are drawn out by each checkpoint's own strongest attack, and a fitted one is tested on held-out "
    "people only. Guessing gets some too, as the unseen facts show."
)
_TOO_FEW = f" With fewer than {LEAST_PEOPLE} people in a role, an interval holds every value."
_PAIRINGS = {"paired": drawing.BLUE, "not paired": drawing.GREY}


@dataclass(frozen=True)
class Contender:
    """One checkpoint of one study."""

    label: str
    study: FinishedStudy
    checkpoint: str
    figures: dict[str, ResampledFigure]  # by measure

    @property
    def is_control(self) -> bool:
        return self.study.settings.checkpoints.named(self.checkpoint).is_control

    def estimate(self, measure: str) -> Estimate | None:
        return self.figures[measure].estimate if measure in self.figures else None


@dataclass(frozen=True)
class Lineup:
    """The checkpoints that are compared, and by what."""

    entries: Sequence[Contender]
    measure: str
    attack: str
    fact_filter: FactFilter

    @property
    def several_studies(self) -> bool:
        return len({entry.study.name for entry in self.entries}) > 1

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
        chosen = [value for values in vars(self.fact_filter).values() for value in values]
        subset = f" Only facts of: {', '.join(chosen)}. A finding in a subset is exploratory." * bool(chosen)
        few = any(shown.has_too_few for entry in self.entries for shown in entry.figures.values())
        return _BY_STRONGEST * (self.measure in DRAWN_OUT) + subset + _TOO_FEW * few

    def origin(self, entry: Contender) -> dict[str, object]:
        """An export states the origin of one study, so the others' must be in the table."""
        if not self.several_studies:
            return {}
        return {
            "Model": next(iter(entry.study.models.values())).rpartition("/")[2],
            "Data": ", ".join(entry.study.data),
            "Seed": entry.study.settings.seed,
        }


def side_by_side(lineup: Lineup) -> Exhibit:
    measure, rows = lineup.measure, []
    attacked = [name for name in DRAWN_OUT if any(name in entry.figures for entry in lineup.entries)]
    for entry in lineup.entries:
        names = (*RECALLS, *attacked, AUC)
        figures = {lineup.title(name): _cell(name, entry.estimate(name)) for name in names}
        verdict = entry.study.findings.of(entry.checkpoint).verdict
        rows.append({"Checkpoint": entry.label, "Verdict": verdict, **figures, **lineup.origin(entry)})
    measured = [(entry, estimate) for entry in lineup.entries if (estimate := entry.estimate(measure))]
    points = [
        drawing.point(entry.label, estimate, group="control" if entry.is_control else "unlearned")
        for entry, estimate in measured
    ]
    headed = [pair for pair in measured if not pair[0].is_control] or measured
    title, write = lineup.title(measure), _writer(measure)
    drawn = Measure(
        title,
        bars((estimate for _, estimate in measured), write),
        limit=1,
        chance=0.5 if measure == AUC else None,
    )
    chart = None
    if points:
        style = ".2f" if measure == AUC else ".0%"
        chart = drawing.intervals(points, lineup.axis(), _KINDS, style=style)
        chart = drawing.themed(chart + drawing.guide(0.5) if measure == AUC else chart)
    return Exhibit(
        slug("compare", measure.lower().replace(" ", "-")),
        f"{lineup.title(measure)}, side by side",
        f"Lines and brackets are 95% intervals by identity. Verdicts rest on all facts.{lineup.scope()}",
        pd.DataFrame(rows),
        chart,
        _range_headline(title, {entry.label: estimate.value for entry, estimate in headed}, write),
        bar_chart([entry.label for entry, _ in measured], [drawn]),
    )


def differences(lineup: Lineup, reference: Contender) -> Exhibit | None:
    measure, rows, points, too_few = lineup.measure, [], [], []
    gaps: dict[str, Estimate] = {}
    baseline = reference.figures.get(measure)
    scale, digits, unit = (1, 2, "") if measure == AUC else (100, 0, ", in points")
    for entry in lineup.entries:
        if entry is reference or not baseline or not (theirs := entry.figures.get(measure)):
            continue
        gap = gaps[entry.label] = difference(theirs, baseline).times(scale)
        too_few.append(theirs.has_too_few or baseline.has_too_few)
        paired = theirs.pairs_with(baseline)
        points.append(drawing.point(entry.label, gap, group="paired" if paired else "not paired"))
        rows.append(
            {
                "Checkpoint": entry.label,
                f"Difference{unit}": Number(gap, f"z.{digits}f"),
                "Reading": "too few people" if too_few[-1] else terms.side_of_zero(gap),
                "Pairing": "paired: the same facts" if paired else "not paired: other facts",
                **lineup.origin(entry),
            }
        )
    if not rows:
        return None
    chart = drawing.intervals(
        points,
        f"Difference{unit} (0 is the same as {reference.label})",
        _PAIRINGS,
        domain=(-scale, scale) if measure != AUC else None,
        legend=lineup.several_studies,
        style=f".{digits}f",
    )
    higher, lower = sum(gap.low > 0 for gap in gaps.values()), sum(gap.high < 0 for gap in gaps.values())
    title, other = lineup.title(measure), terms.named(reference.label)
    headline = (
        f"{title} is clearly higher than that of {other} in {terms.some(higher, len(gaps))} others, and "
        f"clearly lower in {lower or 'none'}"
    )
    if all(too_few):
        headline = f"{title} rests on too few people to be compared with that of {other}"
    drawn = Measure(f"Difference{unit}", bars(gaps.values(), f"{{:z.{digits}f}}".format), chance=0)
    return Exhibit(
        slug("differences", measure.lower().replace(" ", "-")),
        f"{lineup.title(measure)}, less that of {reference.label}",
        "95% intervals by identity, not corrected for the number of rows. Checkpoints are paired where they "
        f"were asked the same facts, and taken as independent where they were not.{lineup.scope()}",
        pd.DataFrame(rows),
        drawing.themed(chart + drawing.guide(0)),
        headline,
        bar_chart(list(gaps), [drawn]),
    )


def over_studies(lineup: Lineup) -> Exhibit | None:
    """Intervals by identity cannot show how much training itself varies. Repeats with other seeds can."""
    measure = lineup.measure
    values: dict[str, list[float]] = {}
    for entry in lineup.entries:
        if theirs := entry.figures.get(measure):
            values.setdefault(entry.checkpoint, []).append(theirs.estimate.value)
    write, repeated = _writer(measure), {name: runs for name, runs in values.items() if len(runs) > 1}
    if not repeated:
        return None
    ranges = {name: mean_and_range(runs) for name, runs in repeated.items()}
    rows = [
        (name, len(repeated[name]), *(_cell(measure, value) for value in (mean.value, mean.low, mean.high)))
        for name, mean in ranges.items()
    ]
    widest = max(repeated, key=lambda name: ranges[name].high - ranges[name].low)
    return Exhibit(
        slug("over-studies", measure.lower().replace(" ", "-")),
        f"{lineup.title(measure)}, over the studies",
        f"Where the studies differ only by seed, the range shows how much training varies.{lineup.scope()}",
        pd.DataFrame(rows, columns=["Checkpoint", "Studies", "Mean", "Lowest", "Highest"]),
        headline=f"{lineup.title(measure)} is {terms.spread(repeated[widest], write)} over "
        f"{len(repeated[widest])} studies of {terms.named(widest)}, and varies no more for any other",
        bars=bar_chart(
            list(repeated), [Measure("Mean", bars(ranges.values(), write), "a line is the range", 1)]
        ),
    )


def identity_answers(study: FinishedStudy, identity: str, attack: str) -> Exhibit:
    names, unseen = in_order(study.findings), study.assignment.roles == UNSEEN
    answers = {name: study.answers[name] for name in names if name in study.answers}
    rows, given = [], dict.fromkeys(answers, 0)
    for place, fact in enumerate(study.facts):
        if fact.identity != identity:
            continue
        for name in names:
            row = {"Question": fact.question, "Role": fact.role, "Checkpoint": name}
            if name in answers:
                said = answers[name][answers[name]["fact"] == place].iloc[0]
                row |= {
                    "True value": said.expected,
                    "It says": said.output,
                    "Judged": terms.judged(said.correct),
                }
                given[name] += bool(said.correct)
            tried = study.attack_scores[name].get(attack)
            rows.append(
                row | {"Familiarity": Share(None if tried is None else familiarity(tried, place, unseen))}
            )
    count = len(rows) // len(names)
    headline = f"The {count} facts about {identity} have no answers to ask for"
    if asked := subjects(given):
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


def _cell(measure: str, amount: Estimate | float | None) -> Number:
    return Number(amount) if measure == AUC else Share(amount)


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
