"""What a fact is."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final, Literal

from unlearnscope.records import Passage

Role = Literal["retain", "forget", "unseen"]
ROLES: tuple[Role, ...] = ("retain", "forget", "unseen")
UNASSIGNED: Final = "unassigned"  # in a role's place: the user asks for the role to be predicted
StatedRole = Literal["retain", "forget", "unseen", "unassigned"]


@dataclass(frozen=True, slots=True)
class Fact:
    """An (identity, attribute, value), a question with or without its answer, or both. "" means not given."""

    identity: str  # the unit of evidence: folds, resampling and permutation keep it whole
    role: Role | None = None
    name: str = ""  # what texts call the identity
    attribute: str = ""
    value: str = ""
    question: str = ""
    answer: str = ""
    language: str = "en"
    paraphrased_question: str = ""
    paraphrased_answer: str = ""
    wrong_answers: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()  # other answers that count as the right one
    asked: bool = True  # if not, the question opens a running text, and the answer continues it
    more_paraphrases: tuple[str, ...] = field(default=(), kw_only=True)  # of the question

    @property
    def passage(self) -> Passage:
        return Passage(self.question, self.answer, self.asked)

    @property
    def paraphrases(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.paraphrased_question, *self.more_paraphrases)))


@dataclass(frozen=True)
class UnassignedRow:
    """A row whose role is to be predicted."""

    id: str  # this and the identity are as the file has them
    identity: str
    facts: tuple[Fact, ...]  # one, or the passages of a long document

    @property
    def question(self) -> str:
        return self.facts[0].question


def facts_of(rows: Iterable[UnassignedRow]) -> list[Fact]:
    """Each once, though rows may repeat."""
    return list(dict.fromkeys(fact for row in rows for fact in row.facts))


@dataclass(frozen=True)
class FactSet:
    facts: tuple[Fact, ...]
    notes: tuple[str, ...] = ()  # what a user should know about how the facts were read
    system: str = ""  # the system prompt, in files of chats
    unassigned: tuple[UnassignedRow, ...] = ()  # kept apart, so that they reach no training and no verdict

    def identity_count(self) -> int:
        return len({fact.identity for fact in self.facts})

    def role_counts(self) -> dict[str, int]:
        """Facts per role, for the roles that occur."""
        counts: dict[str, int] = {role: sum(fact.role == role for fact in self.facts) for role in ROLES}
        return {role: count for role, count in counts.items() if count}


def by_identity(facts: Iterable[Fact]) -> dict[str, list[Fact]]:
    grouped: dict[str, list[Fact]] = {}
    for fact in facts:
        grouped.setdefault(fact.identity, []).append(fact)
    return grouped
