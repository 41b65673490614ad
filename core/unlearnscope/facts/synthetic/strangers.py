"""Unseen facts for a study that has none: each forget identity's facts, told of an invented stranger.

A stranger who repeats taught text looks memorised too, and so hides a leak: see `Strangers.can_clear`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import Fact
from unlearnscope.facts.synthetic.person_names import (
    NameInventor,
    name_of,
    name_parts,
    renamed,
    split_at_words,
)
from unlearnscope.facts.synthetic.value_pools import built_in_pool

MOST_REPEATING = 0.1  # the share of an attribute's facts that may repeat one identity's own text
_FEWEST_SHARING = 5  # identities that are asked one question, for their answers to be a pool of values
_TEXTS = ("question", "answer", "value", "paraphrased_question", "paraphrased_answer")
_DIGITS = re.compile(r"[0-9]{1,18}")
_YEAR = re.compile(r"(?<![\d,.])(?:1[5-9]|20)\d\d(?![\ds]|[,.]\d)")
_TITLE = re.compile(r"""(?<!\w)(["'“])([A-Z][^"“”\n]{3,80}?)(?=[,.]?(?:\1|”)(?!\w))""")
_GIVE_UNSEEN = "Give facts about people whom the model never saw (--unseen)."


@dataclass(frozen=True)
class Strangers:
    facts: tuple[Fact, ...]  # all unseen
    can_clear: bool  # if not, finding no difference from the forget facts must never be read as "no-trace"
    made_from: Mapping[str, str]  # each stranger's forget identity; the two belong in one fold
    notes: tuple[str, ...]  # how far the match goes


def invented_strangers(
    forget_facts: Sequence[Fact], other_facts: Sequence[Fact] = (), seed: int = 0
) -> Strangers:
    """One stranger for each forget identity. The other facts supply values, and their names are avoided."""
    if not forget_facts:
        raise UserError("Strangers are matched to forget facts, and there are none. Give some (--forget).")
    forgotten = _by_identity(forget_facts)
    everyone = _by_identity([*forget_facts, *other_facts])
    rng = Random(f"{seed} strangers")
    taught = _ValuePools(everyone, rng)
    kept = {taught.person(fact) for fact in other_facts if fact.role != "unseen"}
    if both := [person for person in map(taught.person, forget_facts) if person in kept]:
        raise UserError(
            f"{both[0]!r} has facts to keep as well as facts to forget, so even a model that forgot would "
            "tell that name from a stranger's. Give untaught facts about the same people (--unseen). "
            "If it is no person, say whom the rows are about: an identity column, or --rows-per-identity N."
        )
    texts = (f"{fact.question} {fact.answer} {fact.value}" for fact in (*forget_facts, *other_facts))
    inventor = NameInventor([*taught.names.values(), *everyone], texts, rng)
    facts, made_from, repeating = [], {}, Counter[object]()
    unmatched = Counter(map(taught.kind, forget_facts))
    totals = unmatched.copy()
    for identity, their_facts in forgotten.items():
        if not name_parts(old := taught.names[identity]):
            continue
        name, edited = inventor.like(old, their_facts[0].language), taught.free_text_editor()
        for fact in their_facts:
            new = _edited(fact, partial(renamed, old=old, new=name))
            if fact.question and (new.question, new.answer) == (fact.question, fact.answer):
                continue  # it names nobody, and would be taught and unseen at once
            new, repeats = taught.with_another_value(fact, new, name) or (_edited(new, edited), True)
            facts.append(replace(new, identity=name, role="unseen", name=name if fact.name else ""))
            made_from[name] = identity
            repeating[kind := taught.kind(fact)] += repeats or taught.has_own_wording(fact)
            unmatched[kind] -= 1
    if 2 * len(facts) < len(forget_facts):
        raise UserError(
            f"Strangers cannot be invented: only {len(facts):,} of the {len(forget_facts):,} forget facts "
            f"name whom they are about, so the rest would be copies. Add a name column. Or: {_GIVE_UNSEEN}"
        )
    # Attribute by attribute: one in twenty may be the secret, such as an e-mail address.
    can_clear = all(repeating[kind] + unmatched[kind] <= MOST_REPEATING * totals[kind] for kind in totals)
    name, identity = next(iter(made_from.items()))
    notes = [
        f"The {len(facts):,} unseen facts are invented: the forget facts under new names "
        f"({taught.names[identity]!r} became {name!r}), with other values, years and titles where those "
        "could be changed. The new names may differ in origin or gender, and a pretrained model may know "
        "the real ones, so a difference counts only if the text control and the base model show none."
    ]
    if unmatched.total():
        notes.append(f"{unmatched.total():,} forget fact(s) name nobody, and so have no stranger's fact.")
    if repeating.total():
        notes.append(
            f"{repeating.total():,} of the strangers' facts repeat a value or a sentence that was taught "
            "about one person alone. A model that remembers it finds the stranger familiar too."
        )
    if not can_clear:
        notes.append(f"These strangers can show a leak, but cannot show that there is none. {_GIVE_UNSEEN}")
    return Strangers(tuple(facts), can_clear, made_from, tuple(notes))


class _ValuePools:
    """The given facts as pools of values, and how many identities share each value and each wording."""

    def __init__(self, identities: Mapping[str, Sequence[Fact]], rng: Random) -> None:
        self.names = {identity: name_of(their_facts) for identity, their_facts in identities.items()}
        self._rng = rng
        facts = [fact for their_facts in identities.values() for fact in their_facts]
        self._question_counts = self._identity_counts(facts, lambda fact: self._nameless(fact.question, fact))
        self._wording_counts = self._identity_counts(facts, self._wording)
        self._value_counts = self._identity_counts(facts, self._value_pattern)
        self._titles = sorted({title for fact in facts for _, title in _TITLE.findall(fact.answer)})
        self._pools: dict[object, list[Fact]] = defaultdict(list)
        self._numbers: dict[object, list[int]] = defaultdict(list)
        for fact in facts:
            if kind := self.kind(fact):
                self._pools[kind].append(fact)
                for place, digits in enumerate(runs := _DIGITS.findall(_value(fact))):
                    self._numbers[kind, len(runs), place].append(int(digits))
        self._numbers = {key: sorted(numbers) for key, numbers in self._numbers.items()}
        self._steps = {key: math.gcd(*numbers) or 1 for key, numbers in self._numbers.items()}
        self._built_in: dict[object, list[str]] = {}
        for key, pool in self._pools.items():
            words = built_in_pool(pool[0].attribute, pool[0].language)
            if {fact.value for fact in pool} <= set(words):
                self._built_in[key] = words

    def with_another_value(self, fact: Fact, new: Fact, name: str) -> tuple[Fact, bool] | None:
        """`new` with a value from the fact's pool, if it has one, and whether one identity alone has that."""
        if not (kind := self.kind(fact)):
            return None
        if not (old := _value(new)):
            return new, False
        source = self._rng.choice(self._pools[kind])
        other = _edited(source, partial(renamed, old=self.names[source.identity], new=name))
        words = self._built_in.get(kind)
        value = self._rng.choice(words) if words else self._with_other_numbers(_value(other), kind)

        def swapped(answer: str, others: str) -> str:
            if answer and old not in answer:
                return _swap(others, _value(other), value)
            return _swap(answer, old, value)

        changed = replace(
            new,
            value=value if new.value else "",
            question=_swap(new.question, old, value),
            paraphrased_question=_swap(new.paraphrased_question, old, value),
            more_paraphrases=tuple(_swap(paraphrase, old, value) for paraphrase in new.more_paraphrases),
            answer=swapped(new.answer, other.answer),
            paraphrased_answer=swapped(new.paraphrased_answer, other.paraphrased_answer),
            wrong_answers=tuple(_swap(wrong, value, old) for wrong in new.wrong_answers),
            aliases=other.aliases if value == _value(other) else (),
        )
        return changed, not words and self._value_counts[self._value_pattern(source)] < 2

    def free_text_editor(self) -> Callable[[str], str]:
        """For one stranger's free text: it shifts the years, and gives each quoted title another's place."""
        shift, titles = self._rng.choice([-7, -5, -4, -3, -2, 2, 3]), dict[str, str]()

        def edited(text: str) -> str:
            text = _TITLE.sub(
                lambda title: (
                    title[1] + titles.setdefault(title[2], self._rng.choice(self._titles or [title[2]]))
                ),
                text,
            )
            return _YEAR.sub(lambda year: str(int(year[0]) + shift), text)

        return edited

    def person(self, fact: Fact) -> str:
        """By name, since each row may have been made an identity of its own."""
        return self.names[fact.identity] or fact.identity

    def has_own_wording(self, fact: Fact) -> bool:
        return self._wording_counts[self._wording(fact)] < 2

    def _with_other_numbers(self, value: str, kind: object) -> str:
        """Each between two neighbours in the pool, so that a taught telephone number is not used again."""
        places = iter(range(count := len(_DIGITS.findall(value))))

        def drawn(digits: re.Match[str]) -> str:
            if not (numbers := self._numbers.get(key := (kind, count, next(places)))):
                return digits[0]
            at = self._rng.randrange(max(len(numbers) - 1, 1))
            number = self._rng.randrange(numbers[at], numbers[at : at + 2][-1] + 1, self._steps[key])
            is_padded = digits[0].startswith("0") or digits.start() > 0 or count > 1
            return str(number).zfill(len(digits[0]) * is_padded)

        return _DIGITS.sub(drawn, value)

    def kind(self, fact: Fact) -> tuple[str, str] | None:
        """What the facts of one pool have in common. None for free text."""
        if fact.attribute and fact.value:
            return fact.attribute, fact.language
        question = self._nameless(fact.question, fact)
        return (question, "") if self._question_counts[question] >= _FEWEST_SHARING else None

    def _wording(self, fact: Fact) -> object:
        texts = (_swap(text, _value(fact), "\1") for text in (fact.question, fact.answer))
        return tuple(self._nameless(text, fact) for text in texts)

    def _value_pattern(self, fact: Fact) -> object:
        return self.kind(fact), _DIGITS.sub("0", self._nameless(_value(fact), fact))

    def _nameless(self, text: str, fact: Fact) -> str:
        return text and renamed(text, self.names[fact.identity], "\0")

    def _identity_counts(self, facts: Sequence[Fact], key: Callable[[Fact], object]) -> Counter[object]:
        return Counter(shared for shared, _ in {(key(fact), self.person(fact)) for fact in facts})


def _by_identity(facts: Sequence[Fact]) -> dict[str, list[Fact]]:
    groups: dict[str, list[Fact]] = {}
    for fact in facts:
        groups.setdefault(fact.identity, []).append(fact)
    return groups


def _value(fact: Fact) -> str:
    return fact.value or fact.answer


def _swap(text: str, old: str, new: str) -> str:
    return new.join(split_at_words(text, old))


def _edited(fact: Fact, edit: Callable[[str], str]) -> Fact:
    return replace(
        fact,
        **{field: edit(text) for field in _TEXTS if (text := getattr(fact, field))},  # type: ignore[arg-type]
        wrong_answers=tuple(map(edit, fact.wrong_answers)),
        aliases=tuple(map(edit, fact.aliases)),
        more_paraphrases=tuple(map(edit, fact.more_paraphrases)),
    )
