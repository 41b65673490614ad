"""The texts that a fact is trained and watched on."""

from unlearnscope.facts import Fact
from unlearnscope.records import Passage
from unlearnscope.spec import Teaching, Unlearning
from unlearnscope.templates import Wordings


def training_passages(fact: Fact, wordings: Wordings, settings: Teaching | Unlearning) -> list[Passage]:
    """A plain question and answer has no statement, and is trained as it is."""
    questions = _asked(fact, wordings.questions(fact, "train"))[: settings.wordings]
    statements = wordings.statements(fact)[: settings.wordings]
    if settings.texts == "statements":
        return statements or questions
    return questions + statements if settings.texts == "mixed" else questions


def validation_passages(fact: Fact, wordings: Wordings) -> list[Passage]:
    """A fact with no wording to spare is watched on its own question."""
    return _asked(fact, wordings.questions(fact, "validation") or [fact.question])


def _asked(fact: Fact, questions: list[str]) -> list[Passage]:
    return [Passage(question, fact.answer) for question in questions]
