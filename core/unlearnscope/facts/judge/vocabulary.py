"""The word lists of vocabulary.toml, and the language that a text is in."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

LANGUAGES = ("en", "de", "es", "fr", "it", "pt", "nl")
_LONGEST_WORD = 200


@cache
def _tables() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))


@cache
def listed(kind: str, language: str) -> frozenset[str]:
    return frozenset(word for table in (language, "any") for word in _tables()[table].get(kind, "").split())


@cache
def language_markers() -> frozenset[str]:
    """Words that show a text to be in one of `LANGUAGES`."""
    words = (_tables()[language].get(kind, "") for language in LANGUAGES for kind in ("function", "filler"))
    return frozenset(" ".join(words).split()) - listed("shared", "cases")


@cache
def units() -> dict[str, str]:
    return {
        spelling: unit for unit, spellings in _tables()["units"].items() for spelling in spellings.split()
    }


@cache
def variants() -> dict[str, str]:
    return {
        word: usual for usual, others in _tables()["variants"].items() for word in (usual, *others.split())
    }


def language_of(text: str, otherwise: str = "en") -> str:
    """The language with the most function words in the text. `otherwise` wins a tie."""
    words = set(re.findall(r"\w+", text.casefold()))
    return max((otherwise, *LANGUAGES), key=lambda language: len(words & listed("function", language)))


@lru_cache(maxsize=1 << 16)
def stem(word: str, language: str) -> str:
    import snowballstemmer

    if len(word) > _LONGEST_WORD:  # the stemmer copies the word for each letter that it marks
        return word
    algorithm = "russian" if "\u0400" <= word[0] <= "\u04ff" else _tables()[language]["stemmer"]
    return str(snowballstemmer.stemmer(algorithm).stemWord(word))
