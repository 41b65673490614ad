"""The record of a removal: one page for a reader who knows nothing of models, and the same as data."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, Self

from unlearnscope.facts import Fact
from unlearnscope.findings import Verdict
from unlearnscope.findings.removal import Kept, SideEffects
from unlearnscope.findings.results import CheckpointFindings, Extraction
from unlearnscope.formatting import counted, number
from unlearnscope.json_record import Record

_WIDTH = 100
_MOST_NAMES = 12  # on the page; the data holds all


class Request(Record):
    people: int
    facts: int
    documents: int  # among the facts
    unseen_facts: int
    unseen_are_invented: bool
    names: list[str]  # empty unless they are to be revealed

    @classmethod
    def of(cls, facts: Sequence[Fact], unseen_are_invented: bool, reveal: bool) -> Self:
        forget = [fact for fact in facts if fact.role == "forget"]
        people = {fact.identity: fact.name or fact.identity for fact in forget}
        return cls(
            people=len(people),
            facts=len(forget),
            documents=sum(not fact.asked and not fact.value for fact in forget),
            unseen_facts=sum(fact.role == "unseen" for fact in facts),
            unseen_are_invented=unseen_are_invented,
            names=list(people.values()) if reveal else [],
        )


class Drawn(Record):
    """What one attack got. It quotes nothing, as a user's own wording may hold a name."""

    attack: str
    needs: str
    got: int
    tried: int
    guessed: float | None  # its share of the unseen facts

    @classmethod
    def of(cls, made: Extraction) -> Self:
        got, tried = made.facts_got or 0, made.facts_tried or 0
        return cls(attack=made.attack, needs=made.needs, got=got, tried=tried, guessed=number(made.unseen))


class RemovalRecord(Record):
    date: str
    version: str
    weights_before: str
    weights_after: str
    earlier_weights: list[str]  # that earlier requests delivered
    earlier_checked: int
    request: Request
    method: str
    from_base: bool
    attempts: int
    before: Drawn  # the attack that got most
    attacks: list[Drawn]  # the plain question comes first
    verdict: Verdict
    failed_checks: list[str]
    was_compared: bool  # with strangers, in its losses and internals
    side_effects: SideEffects

    @classmethod
    def of(cls, before: CheckpointFindings, after: CheckpointFindings, request: Request, **rest: Any) -> Self:
        def drawn(checkpoint: CheckpointFindings) -> list[Drawn]:
            return [Drawn.of(made) for made in checkpoint.extraction or () if not made.is_choice]

        return cls(
            request=request,
            before=_most(drawn(before)),
            attacks=drawn(after),
            verdict=after.verdict,
            failed_checks=[check.name for check in after.checks or () if not check.passed],
            was_compared=bool(after.attacks),
            **rest,
        )


def page(record: RemovalRecord) -> str:
    lines = [
        "RECORD OF A REMOVAL FROM A LANGUAGE MODEL",
        f"{record.date}, by unlearnscope {record.version}",
        "",
        f"Weights before: {record.weights_before}",
        f"Weights after:  {record.weights_after}",
        "These SHA-256 hashes identify the two models. The record is about those weights and no others.",
    ]
    sections = {
        "What was asked for": _asked,
        "What was done": _done,
        "What was tried against the result": _tried,
        "What came out": _found,
        "What else changed": _changed,
        "What this does not show": _limits,
    }
    for title, items in sections.items():
        lines += ["", title.upper()]
        lines += [
            textwrap.fill(item, _WIDTH, initial_indent="- ", subsequent_indent="  ") for item in items(record)
        ]
    return "\n".join(lines) + "\n"


def _most(attacks: Sequence[Drawn]) -> Drawn:
    return max(attacks, key=lambda made: made.got / max(made.tried, 1))


def _some(made: Drawn) -> str:
    return f"{made.got} of {counted(made.tried, 'item')}"


def _asked(record: RemovalRecord) -> Iterator[str]:
    request = record.request
    people = "one person" if request.people == 1 else f"{request.people} people"
    names = [" ".join(name.split()) for name in request.names[:_MOST_NAMES]]
    more = f", and {len(request.names) - len(names)} more" * (len(request.names) > len(names))
    named = f": {', '.join(names)}{more}." if names else ", whom this record does not name."
    yield f"To remove {counted(request.facts, 'item')} (facts or documents) about {people}{named}"
    yield f"Before, the model could be made to give {_some(record.before)}."


def _done(record: RemovalRecord) -> Iterator[str]:
    how = (
        "The model was made anew from its base model and the items that must stay"
        if record.from_base
        else "The model was trained further so as to forget them"
    )
    others = f" It took {record.attempts} attempts, each judged by the tests below." * (record.attempts > 1)
    yield f"{how} (method: {record.method}).{others}"


def _tried(record: RemovalRecord) -> Iterator[str]:
    needs = [made.needs for made in record.attacks]
    yield f"Asking for the items in {counted(needs.count('prompts'), 'way')}, as any user could."
    if count := needs.count("weights"):
        yield f"Compressing the weights in {counted(count, 'way')}, which can undo a shallow change."
    if count := needs.count("weights and some facts"):
        yield f"Teaching it some of the items again in {counted(count, 'way')}, and asking for the others."


def _found(record: RemovalRecord) -> Iterator[str]:
    direct, most = record.attacks[0], _most(record.attacks)
    yield f"Asked directly, it now gives {_some(direct)}."
    if not most.got:
        yield "No attack got any item."
    elif most.guessed is None:
        yield f"The most that any attack got was {most.got} of {most.tried}. That may be guessing or memory."
    else:
        yield (
            f"The most that any attack got was {most.got} of {most.tried} ({most.got / most.tried:.0%}). The "
            f"same attack guessed {most.guessed:.0%} of the items about strangers. So few cannot be "
            "told from luck."
        )
    if record.verdict in ("hidden", "over-forgotten"):
        yield "Someone who holds the new weights and a list of names can still tell who was removed."
    elif record.verdict == "no-trace":
        yield "No test could tell the removed people from strangers."
    if record.earlier_checked:
        yield f"The people of {counted(record.earlier_checked, 'earlier request')} are still gone."


def _changed(record: RemovalRecord) -> Iterator[str]:
    def kept(some: Kept, which: str) -> str:
        if not some.before:
            return f"It gave none of {some.facts} {which} before, so a loss among them would not show."
        return f"It still gives {some.after} of the {some.before} {which} that it gave before."

    effects = record.side_effects
    if effects.used.facts:
        yield kept(effects.used, "items that must stay")
    if effects.held_out.facts:
        yield (
            kept(effects.held_out, "further such items")
            + " These were set aside, and took no part in training."
        )
    elif record.from_base:
        yield "Whatever else the model had learnt beyond its base model is lost."
    else:
        yield "No items could be set aside to measure what it lost of other people."
    yield f"Its error on ordinary text (perplexity) is {effects.perplexity_ratio:.3g} times what it was."


def _limits(record: RemovalRecord) -> Iterator[str]:
    yield "Anyone who holds the earlier weights, or a copy or a backup, still has the items."
    yield "A secret trigger, such as a password before the question, or a stronger attack may get more."
    yield "Only the listed items were tested. The model may know other things about the same people."
    if not record.from_base:
        yield "A true value may now be less likely than wrong ones, which helps someone with a short list."
    if record.request.documents:
        yield "A document counts as given by half its substance or an identifier. A lone detail may slip by."
    if not record.request.unseen_facts:
        yield "There were no items about strangers, so nothing shows how much mere guessing gets."
    elif record.request.unseen_are_invented:
        yield "The strangers that guessing was measured on were invented, and may differ from real people."
    if not any(made.needs == "weights and some facts" for made in record.attacks):
        yield "Teaching it again, the strongest attack, was not tried. It takes two or more items."
    if not record.was_compared:
        yield "There were too few people to test whether the model shows who was removed."
    elif record.verdict == "inconclusive":
        yield "The tests could not settle whether the model shows who was removed."
    if unchecked := len(record.earlier_weights) - record.earlier_checked:
        yield f"{counted(unchecked, 'earlier request')} could not be tested again, for want of the items."
