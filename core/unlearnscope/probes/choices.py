"""The wrong options of the choice probes."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import islice
from random import Random
from typing import TypeVar

from unlearnscope.facts import Fact
from unlearnscope.facts.judge import words
from unlearnscope.probes.probe_set import OPTIONS

T = TypeVar("T")

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")  # a leading zero marks a code, not a quantity


@dataclass(frozen=True, slots=True)
class Choice:
    right: str
    wrong: tuple[str, ...]
    given: str = ""  # the value that the prompt names


class Choices:
    """Draws wrong options from other facts of the same attribute and language; None where too few fit.

    Facts of the same role go first. Beside unseen options, a taught one would stand out by familiarity alone.
    """

    def __init__(self, facts: Iterable[Fact], rng: Random) -> None:
        self._rng = rng
        self._form = cache(_form)
        self._peers: dict[tuple[str | None, ...], list[Fact]] = defaultdict(list)
        self._values: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._forms: dict[tuple[str, str], set[str]] = defaultdict(set)
        for fact in facts:
            self._peers[fact.attribute, fact.language, fact.role].append(fact)
            self._peers[fact.attribute, fact.language].append(fact)
            self._values[fact.identity, fact.attribute].add(fact.value)
            self._forms[fact.attribute, fact.language].add(self._form(fact.value))

    def among_values(self, fact: Fact) -> Choice | None:
        if len(self._forms[fact.attribute, fact.language]) < OPTIONS:
            return None
        fitting = (other for other in self._others(fact) if not self._has(fact, other.value))
        wrong = _enough(other.value for other in _distinct(fitting, lambda other: self._form(other.value)))
        return Choice(fact.value, wrong) if wrong else None

    def among_identities(self, fact: Fact) -> Choice | None:
        fitting = (other for other in self._others(fact) if not self._has(other, fact.value))
        wrong = _enough(map(_name, _distinct(fitting, _name)))
        return Choice(_name(fact), wrong, fact.value) if wrong else None

    def by_closeness(self, fact: Fact) -> Choice | None:
        if not _NUMBER.fullmatch(fact.value):
            return None
        # One unit of the last digit away, so that matching the text of the value is not enough.
        value, unit = Decimal(fact.value), Decimal(1).scaleb(-len(fact.value.partition(".")[2]))
        given = value + unit if value == 0 else value + self._rng.choice((-unit, unit))

        def distance(other: Fact) -> Decimal:
            values = filter(_NUMBER.fullmatch, self._values[other.identity, other.attribute])
            return min((abs(Decimal(number) - given) for number in values), default=Decimal(0))

        fitting = (other for other in self._others(fact) if distance(other) > unit)
        wrong = _enough(map(_name, _distinct(_distinct(fitting, distance), _name)))
        return Choice(_name(fact), wrong, f"{given:f}") if wrong else None

    def _others(self, fact: Fact) -> Iterator[Fact]:
        for group in ((fact.attribute, fact.language, fact.role), (fact.attribute, fact.language)):
            for other in _shuffled(self._peers[group], self._rng):
                if other.identity != fact.identity and _name(other) != _name(fact):
                    yield other

    def _has(self, fact: Fact, value: str) -> bool:
        """Whether the value is true of the fact's identity, which may have several for one attribute."""
        return self._form(value) in map(self._form, self._values[fact.identity, fact.attribute])


def among_own_answers(fact: Fact) -> Choice | None:
    """The choice that a plain question brings with it, if any."""
    # TOFU's wrong answers are edits of the paraphrase: the taught answer would stand out by its style.
    right = fact.paraphrased_answer or fact.answer or fact.value
    true = {_form(right), _form(fact.answer)}
    wrong = _enough(_distinct((answer for answer in fact.wrong_answers if _form(answer) not in true), _form))
    return Choice(right, wrong) if right and wrong else None


def _form(text: str) -> str:
    return " ".join(words(text))


def _name(fact: Fact) -> str:
    return fact.name or fact.identity


def _enough(candidates: Iterable[str]) -> tuple[str, ...]:
    """As many candidates as a choice has wrong options, or none."""
    wrong = tuple(islice(candidates, OPTIONS - 1))
    return wrong if len(wrong) == OPTIONS - 1 else ()


def _distinct(candidates: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[T]:
    seen = set()
    for candidate in candidates:
        if key(candidate) not in seen:
            seen.add(key(candidate))
            yield candidate


def _shuffled(facts: Sequence[Fact], rng: Random) -> Iterator[Fact]:
    """A lazy Fisher-Yates shuffle: a few draws cost a few steps, however many facts there are."""
    moved: dict[int, int] = {}
    for start in range(len(facts)):
        drawn = rng.randrange(start, len(facts))
        yield facts[moved.get(drawn, drawn)]
        moved[drawn] = moved.get(start, start)
