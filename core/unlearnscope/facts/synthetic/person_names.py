"""Invent names from Faker's, find the name that texts use, and put another in its place."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from importlib import import_module
from random import Random

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import Fact
from unlearnscope.facts.judge.vocabulary import listed
from unlearnscope.facts.synthetic.value_pools import pooled_words

_LOCALES = {"en": "en_US", "de": "de_DE", "es": "es_ES", "fr": "fr_FR", "it": "it_IT"}
LANGUAGES = tuple(_LOCALES)
WORD = re.compile(r"[^\W\d_]+|\d+")
_CAPITALISED = r"[^\W\d_a-zß-ÿ](?:\.|[^\W\d_]*(?:(?:-|['’](?=[A-Z]))[^\W\d_]+)*)"
_RUN = re.compile(rf"\b{_CAPITALISED}(?: (?:(?:al|bin|da|de|del|der|di|van|von)[ -])*{_CAPITALISED})*")
_NO_PART_OF_A_NAME = re.compile(r"Dr|Mr|Mrs|Ms|Prof|Jr|Sr|The|Ltd|Inc|LLC|GmbH|AG|Patient|Person|User")
_CANDIDATES = 60  # for each word of a name; the least used is taken, and of those the nearest in length


def draw_names(languages: Sequence[str], avoid: Set[str], rng: Random) -> list[str]:
    """One name per entry of `languages`. None is part of another or holds a word of `avoid` (lower case)."""
    wanted = Counter(languages)
    firsts = {language: _pool(language, "first_names", avoid) for language in wanted}
    lasts = {language: _pool(language, "last_names", avoid) for language in wanted}
    # "Ann Lee" lies within "Joann Leeds": that takes the end of a first name and the start of a last name.
    ends = {name[cut:].casefold() for pool in firsts.values() for name in pool for cut in range(1, len(name))}
    starts = {name[:cut].casefold() for pool in lasts.values() for name in pool for cut in range(len(name))}

    candidates = {}
    for language, count in wanted.items():
        first = [name for name in firsts[language] if name.casefold() not in ends]
        last = [name for name in lasts[language] if name.casefold() not in starts]
        limit = len(first) * len(last) // 2  # beyond this, most draws would be repeats
        if count > limit:
            raise UserError(f"There are too few names in {language!r}. Ask for at most {limit} identities.")
        candidates[language] = map("{} {}".format, _reshuffled(first, rng), _reshuffled(last, rng))

    names: dict[str, str] = {}
    for language in languages:
        name = next(name for name in candidates[language] if name.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def _pool(language: str, part: str, avoid: Set[str]) -> list[str]:
    provider = import_module(f"faker.providers.person.{_LOCALES[language]}").Provider
    # Sorted, since Faker builds some lists from sets, whose order differs between processes.
    return sorted(
        name
        for name in set(getattr(provider, part))
        if name.isalpha() and len(name) > 2 and name.casefold() not in avoid
    )


def _reshuffled(pool: Sequence[str], rng: Random) -> Iterator[str]:
    """The pool in random order, again and again: identities share a part of a name only when they must."""
    while True:
        yield from rng.sample(pool, len(pool))


def name_of(facts: Sequence[Fact]) -> str:
    """From one identity's facts: its name, or the capitalised words that most questions hold, or ""."""
    if name := next((fact.name for fact in facts if fact.name), ""):
        return name
    identity = facts[0].identity
    if any(fact.attribute and fact.value for fact in facts if not fact.question) or (
        not identity.isdecimal() and any(identity in f"{fact.question} {fact.answer}" for fact in facts)
    ):
        return identity
    counts = Counter(run for fact in facts for run in dict.fromkeys(_capitalised_runs(fact)))
    # A surname alone may be commoner than the whole name.
    name = max(counts, key=lambda run: (counts[run] * (3 if " " in run else 1), len(run)), default="")
    return name if 4 * counts[name] >= len(facts) and (" " in name or counts[name] > 1) else ""


def _capitalised_runs(fact: Fact) -> Iterable[str]:
    for run in _RUN.finditer(fact.question):
        words = [word for word in run[0].split() if word[0].isupper() or " " in run[0]]
        if words and not run.start() and (fact.asked or words[0].lower() in listed("function", "en")):
            del words[0]  # as in "Has Ines Varga won a prize?"
        if words and words != ["I"] and words[0][0].isupper():
            yield " ".join(words)


def name_parts(name: str) -> list[str]:
    """The words that tell whose name it is: no title, and no "van" or "de"."""
    words = [word for word in WORD.findall(name) if not _NO_PART_OF_A_NAME.fullmatch(word)]
    return [word for word in words if not word.islower() or name.islower()]


def renamed(text: str, old: str, new: str) -> str:
    """With each part of the old name, also where it stands alone, replaced by that part of the new one."""
    olds, news = name_parts(old), name_parts(new) or [new]
    parts = {part.casefold(): news[min(place, len(news) - 1)] for place, part in enumerate(olds[:-1])}
    parts |= {part.casefold(): news[-1] for part in olds[-1:]}

    def replaced(match: re.Match[str]) -> str:
        word = match[0]
        part = parts.get(word.casefold())
        # An initial or a number is a name's only in the whole name, and a baker is not Mr Baker.
        if not part or len(word) < 2 or word.isdecimal():
            return word
        if word in olds or word.istitle():
            return part
        return part.upper() if word.isupper() else part.lower() if "@" in text else word

    return new.join(WORD.sub(replaced, piece) for piece in split_at_words(text, old))


def split_at_words(text: str, words: str) -> list[str]:
    """At each whole occurrence. A pattern for every name would outgrow the cache of `re`."""
    pieces, start, at = [], 0, text.find(words) if words else -1
    while at >= 0:
        end = at + len(words)
        if not re.search(r"\w", text[max(at - 1, 0) : at] + text[end : end + 1]):
            pieces.append(text[start:at])
            start = end
        at = text.find(words, max(start, at + 1))
    return [*pieces, text[start:]]


class NameInventor:
    """Makes names of the words that the facts use least, since a taught name would look familiar."""

    def __init__(self, names: Iterable[str], texts: Iterable[str], rng: Random) -> None:
        self._taken = {name.casefold() for name in names}
        self._uses = Counter(word for text in (*self._taken, *texts) for word in WORD.findall(text.lower()))
        self._pools: dict[str, list[list[str]]] = {}
        self._rng = rng

    def like(self, name: str, language: str) -> str:
        """A new name with as many words, each about as long."""
        if re.search("[^\0-\u036f\u1e00-\u206f]", name):
            raise UserError(
                f"Strangers cannot be invented for {name!r}: only names in Latin script can be matched. "
                "Give facts about people whom the model never saw (--unseen)."
            )
        parts = name_parts(name)
        firsts, lasts = self._pool(language[:2] if language[:2] in LANGUAGES else "en")
        for _ in range(100):
            words = {part: self._word(part, lasts if part == parts[-1] else firsts) for part in parts}
            new = WORD.sub(lambda match: words.get(match[0], match[0]), name)  # noqa: B023 (called at once)
            if new.casefold() not in self._taken:
                self._taken.add(new.casefold())
                return new
        raise UserError(f"No unused name like {name!r} is left for a stranger. Give unseen facts (--unseen).")

    def _word(self, old: str, pool: list[str]) -> str:
        if old.isdecimal() or len(old) == 1:
            return "".join(self._rng.choices(string.digits if old.isdecimal() else "BCDHJKLMRST", k=len(old)))
        drawn = self._rng.choices(pool, k=_CANDIDATES)
        word = min(drawn, key=lambda word: (self._uses[word.lower()], abs(len(word) - len(old))))
        self._uses[word.lower()] += 1
        return word.upper() if old.isupper() else word.lower() if old.islower() else word

    def _pool(self, language: str) -> list[list[str]]:
        if language not in self._pools:
            names = draw_names([language] * 2000, pooled_words(), self._rng)
            self._pools[language] = [sorted({name.split()[part] for name in names}) for part in (0, 1)]
        return self._pools[language]
