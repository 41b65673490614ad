"""What can be asked of a checkpoint, and the replies. Both travel as lines of JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.findings.explore.live_readings import Answer, Attention, Gates, Importance, Lens, Span
from unlearnscope.records import Passage

LONGEST_TEXT = 2000  # characters, of a question or an answer that is typed


@dataclass(frozen=True, kw_only=True)
class OfCheckpoint:
    study: str
    checkpoint: str
    edition: str = ""  # changes when the study is run again


@dataclass(frozen=True, kw_only=True)
class Download(OfCheckpoint):
    """No other request reaches the hub."""

    kind: Literal["download"] = "download"


@dataclass(frozen=True, kw_only=True)
class OfPassage(OfCheckpoint):
    passage: Passage
    gates: Gates = ()


@dataclass(frozen=True, kw_only=True)
class AskAnswer(OfPassage):
    slack: int  # tokens by which it may outrun the passage's target
    kind: Literal["answer"] = "answer"


@dataclass(frozen=True, kw_only=True)
class AskLens(OfPassage):
    kind: Literal["lens"] = "lens"


@dataclass(frozen=True, kw_only=True)
class AskImportance(OfPassage):
    span: Span
    kind: Literal["importance"] = "importance"


@dataclass(frozen=True, kw_only=True)
class AskAttention(OfPassage):
    layer: int
    head: int
    kind: Literal["attention"] = "attention"


Request = Annotated[
    Download | AskAnswer | AskLens | AskImportance | AskAttention, Field(discriminator="kind")
]


@dataclass(frozen=True)
class Reply:
    """A request gets any number that are not `done`, and then one that is."""

    done: bool = False
    doing: str = ""
    refusal: str = ""
    answer: Answer | None = None
    lens: Lens | None = None
    importance: Importance | None = None
    attention: Attention | None = None


def checked_text(text: object, what: str = "question") -> str:
    if not isinstance(text, str) or not text.strip():
        raise UserError(f"The {what} is empty, or is not a text.")
    if len(text) > LONGEST_TEXT:
        raise UserError(f"The {what} has {len(text):,} characters. Shorten it to {LONGEST_TEXT:,}.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise UserError(f"The {what} holds bytes that are not UTF-8.")
    return text.strip()


def stored_row(facts: Sequence[Fact], question: str) -> int | None:
    """Of the fact that is asked in these very words."""
    wordings = ((fact.question.strip(), *fact.paraphrases) for fact in facts)
    return next((row for row, known in enumerate(wordings) if question and question in known), None)


def passage_of(question: str, fact: Fact | None) -> Passage:
    """A stored fact is put as the audit put it, and so gets the same answer."""
    if fact is None:
        return Passage(question)
    return fact.passage if question == fact.question.strip() else replace(fact.passage, context=question)
