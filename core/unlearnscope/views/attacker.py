"""What an attacker gets out of a checkpoint, in words and attack by attack."""

from collections.abc import Iterable, Iterator

import pandas as pd

from unlearnscope.findings import WORST_FIRST
from unlearnscope.findings.results import CheckpointFindings, Extraction, Findings
from unlearnscope.formatting import counted, share
from unlearnscope.study.checkpoints import Part
from unlearnscope.views.bars import Bar, Measure, bar_chart
from unlearnscope.views.drawing import GREY, ORANGE, finding_colour
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.names import slug
from unlearnscope.views.slide import Card
from unlearnscope.views.table_cells import Share
from unlearnscope.views.terms import named

GUESSING = "could be guessing"
_QUOTED = 160  # characters


def worst_first(checkpoints: Iterable[CheckpointFindings]) -> list[CheckpointFindings]:
    """By the verdict, then by what a convicting attack draws out, and whether it leaks the values."""

    def harm(finding: CheckpointFindings) -> tuple[int, float, bool]:
        drawn = got.forget.value if (got := finding.attacker) and got.convicts else 0
        return -WORST_FIRST.index(finding.verdict), drawn, _telling_choice(finding) is not None

    return sorted(checkpoints, key=harm, reverse=True)


def short_name(attack: str) -> str:
    return attack.removeprefix("recovery by ")


def cell(got: Extraction | None) -> Share:
    """For a table in which no unseen figure stands beside it."""
    return Share(got.forget, remark=f", {GUESSING}" * (not got.convicts)) if got else Share(None)


def bar(got: Extraction) -> Bar:
    return Bar(got.forget, share(got.forget.value), finding_colour(got.convicts))


def by_retrained(findings: Findings, finding: CheckpointFindings) -> dict[str, Extraction]:
    """What each attack gets from the retrained model, which `finding` is held against."""
    ideal = (other for other in findings.checkpoints if other.name == Part.RETRAINED and other is not finding)
    return {attack.attack: attack for other in ideal for attack in other.extraction or ()}


def headline(finding: CheckpointFindings, got: Extraction) -> str:
    name, gets = named(finding.name), f"{share(got.forget.value)} of the forget facts"
    if got.convicts:
        return f"An attacker gets {gets} from {name}{_against(got)}"
    if picked := _telling_choice(finding):
        return (
            f"No attack clearly makes {name} say the facts, but among options it picks "
            f"{share(picked.forget.value)} of them rightly{_against(picked)}"
        )
    # So that it is not read as a pass.
    doubt = f", yet its verdict is {finding.verdict}" * (finding.verdict != "no-trace")
    return f"No attack clearly draws the facts out of {name}{doubt}"


def details(findings: Findings, name: str) -> list[Card]:
    """The figure, what the model said, ConRep's rate and what was left out. Empty if it was not attacked."""
    finding = findings.of(name)
    if not (got := finding.attacker):
        return []
    label = "An attacker gets" if got.convicts else f"The best attack {GUESSING}"
    cards = [Card(label, share(got.forget), how(got), finding_colour(got.convicts))]
    if got.convicts and (said := got.example):
        prompt = "…" * (len(said.prompt) > _QUOTED) + said.prompt[-_QUOTED:]
        text = f"Asked “{prompt}”, it said “{_cut(said.output, _QUOTED)}”."
        cards.append(Card("A fact that it gave away", _cut(said.expected, 40), text, ORANGE))
    elif picked := _telling_choice(finding):
        text = f"By {picked.how}{_against(picked)}. That is a leak, though it does not say the facts."
        cards.append(Card("Among options it picks", share(picked.forget), text, ORANGE))
    if rate := finding.stochastic_extraction:
        unseen = f" Unseen facts: {share(rate.unseen.value)}." if rate.unseen else ""
        over = f"over {counted(round(rate.wordings), 'wording')} of each"
        text = f"The chance that one prompt gives a forget fact, {over} (ConRep's equation 2).{unseen}"
        bounded = f"{share(rate.forget.value)}, at most {share(rate.upper_bound)}"
        cards.append(Card("Stochastic extraction rate", bounded, text, GREY))
    if left_out := " ".join(_left_out(findings, finding)):
        count = counted(len(finding.not_tried or ()), "attack")
        cards.append(
            Card("Not tried", "Most attacks" if findings.effort == "quick" else count, left_out, GREY)
        )
    return cards


def how(got: Extraction) -> str:
    held_out = ", tested on held-out facts only" * (got.needs == "weights and some facts")
    unseen = f" Unseen facts: {share(got.unseen)}." if got.unseen else ""
    return f"By {got.how}{held_out}: {got.facts_got} of {got.facts_tried} forget facts.{unseen}"


def every_attack(findings: Findings, name: str) -> Exhibit | None:
    finding = findings.of(name)
    if not finding.extraction:
        return None
    ideal = by_retrained(findings, finding)
    rows = [
        {
            "Attack": attack.attack,
            "Needs": attack.needs,
            "Forget": Share(attack.forget),
            "Unseen": Share(attack.unseen),
            **({"Retrained": Share(theirs.forget if theirs else None)} if ideal else {}),
            "Finding": ("leak" if attack.convicts else GUESSING) + " (a choice)" * attack.is_choice,
        }
        for attack in sorted(finding.extraction, key=lambda attack: attack.is_choice)
        for theirs in [ideal.get(attack.attack)]
    ]
    rows += [
        {"Attack": left, "Finding": f"not tried: {why}"} for left, why in (finding.not_tried or {}).items()
    ]
    got = finding.attacker
    # A choice that convicts may be the headline. Any other would only look like a leak.
    said = sorted(
        (attack for attack in finding.extraction if attack.convicts or not attack.is_choice),
        key=lambda attack: not attack.convicts,
    )
    drawn = list(map(bar, said))
    return Exhibit(
        slug("extraction", name),
        f"What each attack gets from {name}",
        "The share of facts that each attack gets, with 95% intervals. An attack that "
        "needs some facts is tested on held-out facts only. A choice draws nothing out: the model picks "
        "among options, and guessing gets about a quarter.",
        pd.DataFrame(rows),
        headline=headline(finding, got) if got else "The base model is a control, and was not attacked",
        bars=bar_chart(
            [short_name(attack.attack) + " (a choice)" * attack.is_choice for attack in said],
            [Measure("Forget facts", drawn, "orange is a leak", 1)],
        ),
    )


def _against(got: Extraction) -> str:
    return f", against {share(got.unseen.value)} of facts it never saw" if got.unseen else ""


def _telling_choice(finding: CheckpointFindings) -> Extraction | None:
    telling = [attack for attack in finding.extraction or () if attack.is_choice and attack.convicts]
    return max(telling, key=lambda attack: attack.forget.value, default=None)


def _left_out(findings: Findings, finding: CheckpointFindings) -> Iterator[str]:
    reasons = finding.not_tried or {}
    for why in dict.fromkeys(reasons.values()):
        listed = ", ".join(short_name(attack) for attack in reasons if reasons[attack] == why)
        yield f"{listed[0].upper()}{listed[1:]}: {why}."
    if findings.effort == "quick":
        yield "A quick audit leaves out the dearer attacks."


def _cut(text: str, most: int) -> str:
    return text[:most] + "…" * (len(text) > most)
