"""Unique names, made of Faker's first and last names."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from importlib import import_module
from random import Random

from unlearnscope.errors import UserError

_LOCALES = {"en": "en_US", "de": "de_DE", "es": "es_ES", "fr": "fr_FR", "it": "it_IT"}
LANGUAGES = tuple(_LOCALES)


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
        candidates[language] = map("{} {}".format, _deal(first, rng), _deal(last, rng))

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


def _deal(pool: Sequence[str], rng: Random) -> Iterator[str]:
    """The pool in random order, again and again: identities share a part of a name only when they must."""
    while True:
        yield from rng.sample(pool, len(pool))
