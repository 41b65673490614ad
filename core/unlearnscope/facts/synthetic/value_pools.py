"""Random values for each attribute, as `value_pools.toml` describes them."""

import re
import string
import tomllib
from importlib.resources import files
from random import Random

_SOURCES = tomllib.loads(files(__package__).joinpath("value_pools.toml").read_text(encoding="utf-8"))
_POOLS = {
    pool: {language: text.split() for language, text in by_language.items()}
    for pool, by_language in _SOURCES["pools"].items()
}
_ALPHABETS = {"#": string.digits, "%": string.digits[1:], "?": string.ascii_uppercase}

ATTRIBUTES: tuple[str, ...] = tuple(_SOURCES["attributes"])


def built_in_pool(attribute: str, language: str) -> list[str]:
    """The words that the attribute's values are drawn from, if it has any."""
    pool = _POOLS.get(_SOURCES["attributes"].get(attribute, {}).get("pool"), {})
    return pool.get(language) or pool.get("any", [])


def draw_value(attribute: str, language: str, rng: Random) -> str:
    source = _SOURCES["attributes"][attribute]
    if "pool" in source:
        return rng.choice(built_in_pool(attribute, language))
    if "range" in source:
        return str(rng.randrange(*source["range"]))
    return from_pattern(rng.choice(source.get(language) or source["any"]), rng)


def from_pattern(pattern: str, rng: Random) -> str:
    return re.sub(r"[#%?~^]", lambda symbol: _expand(symbol[0], rng), pattern)


def draw_clinical_value(attribute: str, rng: Random) -> str:
    source = _SOURCES["clinical"][attribute]
    return str(rng.randrange(*source["range"])) if "range" in source else rng.choice(source["words"].split())


def pooled_words() -> set[str]:
    """Every word that can be a value, in lower case."""
    return {word.casefold() for pools in _POOLS.values() for pool in pools.values() for word in pool}


def _expand(symbol: str, rng: Random) -> str:
    if symbol in _ALPHABETS:
        return rng.choice(_ALPHABETS[symbol])
    word = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)) + rng.choice("lnrx")
    return word.capitalize() if symbol == "^" else word
