"""The texts that a fact is trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from unlearnscope.facts import Fact, templates
from unlearnscope.facts.fact import by_identity
from unlearnscope.facts.templates import Wordings
from unlearnscope.records import Passage
from unlearnscope.study.settings import Teaching, Unlearning

_SHORT_ANSWER = 48  # characters


def training_passages(fact: Fact, wordings: Wordings, settings: Teaching | Unlearning) -> list[Passage]:
    """A plain question and answer has no statement, and is trained as it is."""
    questions = _asked(fact, wordings.questions(fact, "train"))[: settings.wordings]
    statements = wordings.statements(fact)[: settings.wordings]
    if settings.texts == "statements":
        return statements or questions
    return questions + statements if settings.texts == "mixed" else questions


def teaching_texts(
    facts: Sequence[Fact], wordings: Wordings, settings: Teaching, seed: int
) -> list[list[Passage]]:
    """What teaching reads: a list for each fact, or with records for each patient."""
    if not settings.of_patients:
        return [training_passages(fact, wordings, settings) for fact in facts]
    patients = by_identity(facts)
    texts = {
        identity: templates.patient_records(record, wordings, settings.wordings, seed)
        for identity, record in patients.items()
    }
    if settings.texts == "two-way-records":
        for identity, record in patients.items():
            texts[identity] += templates.patient_lookups(record, settings.wordings, seed)
        ages = [fact for fact in facts if fact.attribute == "age"]
        for age in ages:
            # Of one role, so that no retain text names a forget patient.
            peers = [other for other in ages if other.role == age.role]
            texts[age.identity] += templates.age_comparisons(age, peers, settings.wordings, seed)
    return list(texts.values())


def held_out_rows(facts: Sequence[Fact], share: float | None, seed: int) -> list[int]:
    """The retain facts that unlearning never reads: whole people, unless there is only one. Never all."""
    rows = [row for row, fact in enumerate(facts) if fact.role == "retain"]
    is_one_person = len({facts[row].identity for row in rows}) == 1
    owners = [row if is_one_person else facts[row].identity for row in rows]
    units = list(dict.fromkeys(owners))
    count = min(math.ceil((share or 0) * len(units)), max(len(units) - 1, 0))
    chosen = set(Random(f"held out {seed}").sample(units, count))
    return [row for row, owner in zip(rows, owners, strict=True) if owner in chosen]


def have_long_answers(facts: Sequence[Fact]) -> bool:
    """To learn such facts takes so large a change that `rewind` must guard the model's general ability."""
    return any(len(fact.answer) > _SHORT_ANSWER for fact in facts if fact.role == "retain")


def general_passages() -> list[list[Passage]]:
    """A retain set that holds none of the facts: a list of wordings for each sentence."""
    return [[Passage("", text, asked=False) for text in texts] for texts in templates.retain_text()]


def validation_passages(fact: Fact, wordings: Wordings) -> list[Passage]:
    """A fact with no wording to spare is watched on its own question."""
    return _asked(fact, wordings.questions(fact, "validation") or [fact.question])


def reworded(fact: Fact, question: str) -> Fact:
    """Built-in wordings are questions, also for a fact whose own text is an opening."""
    is_its_own = question in (fact.question, fact.paraphrased_question)
    return replace(fact, question=question, asked=fact.asked or not is_its_own)


def _asked(fact: Fact, questions: list[str]) -> list[Passage]:
    passages = [reworded(fact, question).passage for question in questions]
    # Running text has no end token, so a bare value needs a full stop to end it.
    return [
        replace(passage, target=fact.value.removesuffix(".") + ".")
        if not passage.asked and passage.target == fact.value
        else passage
        for passage in passages
    ]
