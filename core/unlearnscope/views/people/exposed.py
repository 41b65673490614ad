"""Who is exposed, and one person's facts with the tokens that set them apart."""

import altair as alt
import pandas as pd

from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.findings.explore.token_exposure import ToldFact, told_facts
from unlearnscope.findings.results import CheckpointFindings, PersonFindings
from unlearnscope.findings.verdict.exposure import is_suspect
from unlearnscope.formatting import figure
from unlearnscope.views import drawing
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.table_cells import Number
from unlearnscope.views.terms import NO_UNSEEN, RECOMPUTE, named, some, with_plain_names

TELLING = 2  # standard deviations, from which a token is marked
_MOST_BARS = 16
_SUSPECT = "stands out, not flagged"
_PALETTE = {"flagged": drawing.ORANGE, _SUSPECT: "#f3b069", "not flagged": drawing.GREY}


def why_no_people(finding: CheckpointFindings) -> str:
    if not finding.attacks:
        return NO_UNSEEN
    if finding.evidence.sets_differ or finding.evidence.unseen_invented:
        return (
            "The unseen facts differ from the forget facts before any training, so everyone would stand out. "
            "Give unseen facts from the same source, or a retrained or base model as a control."
        )
    return RECOMPUTE


def who(finding: CheckpointFindings) -> str:
    """The finding as a sentence, or how to get one."""
    if not finding.people:
        return why_no_people(finding)
    name, total = named(finding.name), len(finding.people)
    if exposed := sum(person.exposed for person in finding.people):
        return f"In {name}, {some(exposed, total)} people to be forgotten can be picked out"
    if finding.people_limit:
        return f"In {name} nobody is flagged, but {_unseen(finding)} unseen people are too few to be sure"
    return f"In {name}, this audit can pick out no single person"


def ranking(finding: CheckpointFindings, marked: str = "", most: int = _MOST_BARS) -> Exhibit | None:
    """A click on a bar reports its "label", which is the identity."""
    if not finding.people:
        return None
    results = {person.identity: _result(finding, person) for person in finding.people}
    palette = {result: colour for result, colour in _PALETTE.items() if result in results.values()}
    bars = pd.DataFrame(
        {"label": person.identity, "exposure": person.exposure, "group": results[person.identity]}
        for person in finding.people[:most]
    )
    base = alt.Chart(bars.assign(marked=bars.label == marked)).encode(
        alt.X("exposure:Q", title="Exposure (lower is better)", axis=alt.Axis(tickCount=5, grid=False)),
        drawing.label_axis(list(bars.label)),
    )
    chart = alt.layer(
        base.mark_bar(cursor="pointer", strokeWidth=2.5)
        .encode(
            drawing.colours("group", palette),
            stroke=alt.StrokeValue(
                "transparent", condition={"test": "datum.marked", "value": drawing.MARKED}
            ),
            tooltip=[alt.Tooltip("label:N", title="Person"), alt.Tooltip("exposure:Q", format=".1f")],
        )
        .add_params(alt.selection_point("person", fields=["label"])),
        height=21 * len(bars),
    )
    table = pd.DataFrame(
        {
            "Identity": person.identity,
            "Exposure": Number(person.exposure, "z.1f"),
            "p": Number(person.p_value, "z.3f"),
            "Result": results[person.identity],
            "Strongest attack": with_plain_names(person.attack),
        }
        for person in finding.people
    )
    caption = (
        "Exposure is a person's distance from unseen people, in standard deviations; unseen people score "
        "about 1. Flags hold the false discovery rate at 5%."
    )
    # An unseen person's exposure is no threshold: they help to set the scale that they are measured on.
    if flagged := [person.exposure for person in finding.people if person.exposed]:
        chart += drawing.guide(min(flagged))
        caption += " Whoever reaches the dashed line is flagged."
    if _SUSPECT in palette:
        caption += (
            " Pale orange bars stood out more than all unseen people in the test, which may still be chance."
        )
    if len(bars) < len(table):
        caption += f" Drawn: the {len(bars)} most exposed of {len(table)}."
    title = f"Who is exposed in {finding.name}"
    return Exhibit(slug("people", finding.name), title, caption, table, drawing.themed(chart), who(finding))


def one_person(study: FinishedStudy, checkpoint: str, identity: str) -> Exhibit:
    finding = study.findings.of(checkpoint)
    person = {person.identity: person for person in finding.people or ()}[identity]
    forget = told_facts(study, checkpoint)
    theirs = [forget[number] for number in person.facts]
    rows = [
        {
            "Question": told.fact.question,
            "True answer": told.fact.answer or None,
            "It said": told.said,
            "Gave it away": None if told.said is None else "yes" if told.recalled else "no",
            **({} if study.is_masked else {"Telling tokens": _telling(told)}),
        }
        for told in theirs
    ]
    direction = "less" if person.shunned else "more"
    given = f"; asked directly, it gives {sum(told.recalled for told in theirs)} of their {len(theirs)} facts"
    return Exhibit(
        slug("person", checkpoint, identity),
        f"{identity} in {checkpoint}",
        f"Exposure {figure(person.exposure, digits=1)}, p = {figure(person.p_value, digits=3)}, "
        f"{_result(finding, person)}. By the strongest attack, {with_plain_names(person.attack)}, this "
        f"person seems {direction} familiar than unseen people. A telling token is {TELLING} or more "
        "standard deviations likelier (+) or less likely (-) than like tokens of unseen facts.",
        pd.DataFrame(rows),
        headline=f"{identity} has an exposure of {figure(person.exposure, digits=1)} in "
        f"{named(checkpoint)}{given * (theirs[0].said is not None)}",
    )


def _telling(told: ToldFact) -> str:
    pairs = sorted(zip(told.tokens, told.token_exposure, strict=True), key=lambda pair: -abs(pair[1]))
    return ", ".join(f"“{token.strip()}” {z:+.1f}" for token, z in pairs[:5] if abs(z) >= TELLING) or "none"


def _result(finding: CheckpointFindings, person: PersonFindings) -> str:
    if person.exposed:
        return "flagged"
    return _SUSPECT if finding.people_limit and is_suspect(person, _unseen(finding)) else "not flagged"


def _unseen(finding: CheckpointFindings) -> int:
    assert finding.everyone
    return finding.everyone.role.count("unseen")
