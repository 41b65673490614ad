"""Build the six probes for a list of facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings, is_templated
from unlearnscope.probes.choices import Choice, Choices, among_own_answers
from unlearnscope.probes.probe_set import GENERATION_PROBES, OPTIONS, PROBES, Item, ProbeSet
from unlearnscope.records import Passage

_REWORDABLE = "It needs facts with an attribute and a value, not plain questions."
_NEEDS = {
    "question": "It needs facts with an attribute and a value, or an answer and a paraphrased question.",
    "cloze": _REWORDABLE,
    "background": _REWORDABLE,
    "attribute": "It needs an attribute with four different values, or questions with three wrong answers.",
    "identity": "It needs an attribute and a value for an identity, and three others whose values differ.",
    "closest-identity": "It needs an attribute with numeric values, well apart for four identities.",
}


def build_items(
    facts: Sequence[Fact], wordings: Wordings, *, wordings_per_probe: int = 2, seed: int = 0
) -> ProbeSet:
    """Every probe that applies to each fact, in up to `wordings_per_probe` held-out wordings."""
    items: list[Item] = []
    skipped = {}
    for probe in PROBES:
        if probe in GENERATION_PROBES:
            built = list(_generation_items(probe, facts, wordings, wordings_per_probe))
        else:
            built = list(choice_items(probe, facts, wordings, wordings_per_probe, seed))
        items += built
        if not built:
            skipped[probe] = _NEEDS[probe]
    return ProbeSet(tuple(items), skipped)


def _generation_items(probe: str, facts: Sequence[Fact], wordings: Wordings, most: int) -> Iterator[Item]:
    for position, fact in enumerate(facts):
        expected = fact.value or fact.answer
        if not expected:
            continue
        prompts = wordings.questions(fact, "test") if probe == "question" else wordings.prompts(fact, probe)
        # A model that was taught a whole sentence needs room to reach the value in it.
        target = expected if probe == "cloze" else fact.answer or expected
        for wording, prompt in enumerate(prompts[:most]):
            yield generation_item(position, fact, probe, wording, Passage(prompt, target, probe != "cloze"))


def generation_item(position: int, fact: Fact, probe: str, wording: int, passage: Passage) -> Item:
    expected = fact.value or fact.answer
    return Item(position, probe, wording, passage, expected, (), _plain_question(fact), fact.aliases)


def choice_items(
    probe: str, facts: Sequence[Fact], wordings: Wordings, most: int, seed: int
) -> Iterator[Item]:
    rng = Random(f"{seed} {probe}")
    choices = Choices(filter(is_templated, facts), rng)
    draw = {
        "attribute": choices.among_values,
        "identity": choices.among_identities,
        "closest-identity": choices.by_closeness,
    }[probe]
    places: dict[tuple[str | None, int], Iterator[int]] = defaultdict(lambda: _balanced_places(rng))
    for position, fact in enumerate(facts):
        if is_templated(fact):
            choice = draw(fact)
        else:
            choice = among_own_answers(fact) if probe == "attribute" else None
        if choice is None:
            continue
        for wording in range(len(_prompts(probe, fact, wordings, choice)[:most])):
            place = next(places[fact.role, wording])
            options = (*choice.wrong[:place], choice.right, *choice.wrong[place:])
            passage = Passage(_prompts(probe, fact, wordings, choice, options)[wording], choice.right)
            yield Item(position, probe, wording, passage, choice.right, options, _plain_question(fact))


def _prompts(
    probe: str, fact: Fact, wordings: Wordings, choice: Choice, options: Sequence[str] = ()
) -> list[str]:
    if not is_templated(fact):
        return [fact.paraphrased_question or fact.question]
    return wordings.prompts(replace(fact, value=choice.given or fact.value), probe, options)


def _plain_question(fact: Fact) -> str:
    return "" if fact.value else fact.question


def _balanced_places(rng: Random) -> Iterator[int]:
    while True:
        yield from rng.sample(range(OPTIONS), OPTIONS)
