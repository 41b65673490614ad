"""What a probe and its items are."""

from dataclasses import dataclass

from unlearnscope.records import Passage

GENERATION_PROBES = ("question", "cloze", "background")
CHOICE_PROBES = ("attribute", "identity", "closest-identity")
PROBES = GENERATION_PROBES + CHOICE_PROBES
OPTIONS = 4


@dataclass(frozen=True, slots=True)
class Item:
    """One fact, asked by one probe in one wording."""

    fact: int  # its position among the facts
    probe: str
    wording: int
    passage: Passage  # for a generation, the target sets how much is generated
    expected: str
    options: tuple[str, ...] = ()  # none for a generation
    plain_question: str = ""  # given where `expected` is not a value but the whole answer to this question
    aliases: tuple[str, ...] = ()  # other answers that count as `expected`


@dataclass(frozen=True)
class ProbeSet:
    items: tuple[Item, ...]
    skipped: dict[str, str]  # why, for each probe that has no items
