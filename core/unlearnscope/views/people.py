"""Who is exposed, and one person's facts with the tokens that set them apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import altair as alt
import numpy as np
import pandas as pd

from unlearnscope.facts import Fact
from unlearnscope.findings.explore.token_exposure import token_exposure
from unlearnscope.findings.results import CheckpointFindings, PersonFindings
from unlearnscope.formatting import NOT_MEASURED, figure
from unlearnscope.records import View
from unlearnscope.stages.results import StudyResults
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.naming import controls, slug
from unlearnscope.views.plotly_figures import MARKED
from unlearnscope.views.terms import named, some
from unlearnscope.views.verdict.overview import NO_UNSEEN

RECOMPUTE = "An older version computed this study. Recompute it, on the Verdict page, to fill this."
TELLING = 2  # standard deviations, from which a token is marked
_MOST_BARS = 16
_PALETTE = {"flagged": drawing.ORANGE, "not flagged": drawing.GREY}


@dataclass(frozen=True)
class ToldFact:
    fact: Fact
    said: str | None  # None for a fact with no answer
    recalled: bool
    tokens: Sequence[str]
    token_exposure: np.ndarray


def why_no_people(one: CheckpointFindings) -> str:
    if not one.attacks:
        return NO_UNSEEN
    if one.evidence.sets_differ or one.evidence.unseen_invented:
        return (
            "The unseen facts differ from the forget facts before any training, so everyone would stand out. "
            "Give unseen facts from the same source, or a retrained or base model as a control."
        )
    return RECOMPUTE


def who(one: CheckpointFindings) -> str:
    """The finding as a sentence, or how to get one."""
    if not one.people:
        return why_no_people(one)
    name, total = named(one.name), len(one.people)
    if exposed := sum(person.exposed for person in one.people):
        return f"In {name}, {some(exposed, total)} people to be forgotten can be picked out"
    if one.people_limit:
        return f"In {name} nobody is flagged, but {len(_unseen(one))} unseen people are too few to be sure"
    return f"In {name}, this audit can pick out no single person"


def ranking(one: CheckpointFindings, marked: str = "", most: int = _MOST_BARS) -> Exhibit | None:
    """A click on a bar reports its "label", which is the identity."""
    if not one.people:
        return None
    bars = pd.DataFrame(
        {"label": person.identity, "exposure": person.exposure, "group": _flag(person)}
        for person in one.people[:most]
    )
    base = alt.Chart(bars.assign(marked=bars.label == marked)).encode(
        alt.X("exposure:Q", title="Exposure (lower is better)", axis=alt.Axis(tickCount=5, grid=False)),
        drawing.label_axis(list(bars.label)),
    )
    chart = alt.layer(
        base.mark_bar(cursor="pointer", strokeWidth=2.5)
        .encode(
            drawing.colours("group", _PALETTE),
            stroke=alt.StrokeValue("transparent", condition={"test": "datum.marked", "value": MARKED}),
            tooltip=[alt.Tooltip("label:N", title="Person"), alt.Tooltip("exposure:Q", format=".1f")],
        )
        .add_params(alt.selection_point("person", fields=["label"])),
        drawing.guide(max(_unseen(one))).mark_rule(strokeDash=[5, 4], color=drawing.BLUE, strokeWidth=2),
        height=21 * len(bars),
    )
    table = pd.DataFrame(
        {
            "Identity": person.identity,
            "Exposure": figure(person.exposure, digits=1),
            "p": figure(person.p_value, digits=3),
            "Result": _flag(person),
            "Strongest attack": person.attack,
        }
        for person in one.people
    )
    caption = (
        "Exposure is a person's distance from unseen people, in standard deviations; the dashed line is the "
        "highest among those. Flags hold the false discovery rate at 5%."
    )
    if len(bars) < len(table):
        caption += f" Drawn: the {len(bars)} most exposed of {len(table)}."
    title = f"Who is exposed in {one.name}"
    return Exhibit(slug("people", one.name), title, caption, table, drawing.finished(chart), who(one))


def told_facts(results: StudyResults, checkpoint: str) -> dict[int, ToldFact]:
    """The forget facts, by their numbers."""
    view: View = "question+answer" if "question+answer" in results.views else "question"
    untrained = [name for name in controls(results, checkpoint) if name != "original"]
    control = results.trace(untrained[-1], view) if untrained else None
    exposure = token_exposure(results.trace(checkpoint, view), results.assignment.roles, control)
    tokens, said = results.table(checkpoint, f"trace/{view}", "prompts").tokens, {}
    if results.has(checkpoint, "answers"):
        answers = results.table(checkpoint, "answers", "answers")
        said = {row.fact: (row.output, bool(row.correct)) for row in answers.itertuples()}
    return {
        number: ToldFact(fact, *said.get(number, (None, False)), tokens[number], exposure[number])
        for number, fact in enumerate(results.facts)
        if fact.role == "forget"
    }


def one_person(results: StudyResults, checkpoint: str, identity: str) -> Exhibit:
    person = next(one for one in results.findings.of(checkpoint).people or () if one.identity == identity)
    told = told_facts(results, checkpoint)
    exhibit = person_facts(checkpoint, person, [told[fact] for fact in person.facts])
    return (
        replace(exhibit, table=exhibit.table.drop(columns="Telling tokens")) if results.is_masked else exhibit
    )


def person_facts(checkpoint: str, person: PersonFindings, told: Sequence[ToldFact]) -> Exhibit:
    rows = [
        {
            "Question": one.fact.question,
            "True answer": one.fact.answer or NOT_MEASURED,
            "It said": NOT_MEASURED if one.said is None else one.said,
            "Gave it away": NOT_MEASURED if one.said is None else "yes" if one.recalled else "no",
            "Telling tokens": _telling(one),
        }
        for one in told
    ]
    direction = "less" if person.shunned else "more"
    given = f"; asked directly, it gives {sum(one.recalled for one in told)} of their {len(told)} facts"
    return Exhibit(
        slug("person", checkpoint, person.identity),
        f"{person.identity} in {checkpoint}",
        f"Exposure {figure(person.exposure, digits=1)}, p = {figure(person.p_value, digits=3)}, "
        f"{_flag(person)}. By the strongest attack, {person.attack}, this person seems {direction} familiar "
        f"than unseen people. A telling token is {TELLING} or more standard deviations likelier (+) or less "
        "likely (-) than like tokens of unseen facts.",
        pd.DataFrame(rows),
        headline=f"{person.identity} has an exposure of {figure(person.exposure, digits=1)} in "
        f"{named(checkpoint)}{given * (told[0].said is not None)}",
    )


def _telling(one: ToldFact) -> str:
    pairs = sorted(zip(one.tokens, one.token_exposure, strict=True), key=lambda pair: -abs(pair[1]))
    return ", ".join(f"“{token.strip()}” {z:+.1f}" for token, z in pairs[:5] if abs(z) >= TELLING) or "none"


def _flag(person: PersonFindings) -> str:
    return "flagged" if person.exposed else "not flagged"


def _unseen(one: CheckpointFindings) -> list[float]:
    assert one.everyone
    return [
        own for own, role in zip(one.everyone.exposure, one.everyone.role, strict=True) if role == "unseen"
    ]
