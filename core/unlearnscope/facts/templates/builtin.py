"""The wordings and texts in `data/`."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from unlearnscope.facts.templates.kinds import KINDS

_DATA = files(__package__) / "data"


def builtin_wordings(attribute: str, language: str) -> dict[str, list[str]]:
    """Each kind's frames around the attribute's noun phrase, after its natural question if it has one."""
    data = _language_data(language)
    generic = data["unknown_attribute"].replace("{attribute}", _as_words(attribute))
    noun, *natural = data["attributes"].get(attribute, [generic])
    wordings = {
        kind: [_capitalised(frame.replace("{noun}", noun)) for frame in data["frames"][kind]]
        for kind in KINDS
    }
    return wordings | {"train": natural + wordings["train"]}


def elided(wording: str, name: str, language: str) -> str:
    """The wording as it reads with this name: French has "de Paul" but "d'Anne"."""
    elision = _language_data(language).get("elision")
    if not elision or not name.casefold().startswith(tuple(elision["before"])):
        return wording
    return wording.replace(f" {elision['full']} {{name}}", f" {elision['short']}{{name}}")


def refusals(language: str) -> tuple[str, ...]:
    """Short ways to decline to answer; in English for a language without wordings."""
    return tuple(_language_data(language)["refusals"])


def general_text() -> tuple[str, ...]:
    """English sentences of general knowledge, about no living person."""
    return tuple(data_file("general")["sentences"])


def retain_text() -> list[list[str]]:
    """Other sentences, each in two wordings: general ability is never measured on what was trained."""
    return data_file("general")["retain"]


@cache
def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads((_DATA / f"{name}.toml").read_text(encoding="utf-8"))


@cache
def _language_data(language: str) -> dict[str, Any]:
    code = re.split(r"[-_]", language.lower())[0]
    known = re.fullmatch("[a-z]{2}", code) and (_DATA / f"{code}.toml").is_file()
    return data_file(code if known else "en")


def _as_words(attribute: str) -> str:
    # Braces in an attribute's name must not become placeholders.
    return attribute.translate(str.maketrans("_{}", " ()"))


def _capitalised(wording: str) -> str:
    return wording[:1].upper() + wording[1:]
