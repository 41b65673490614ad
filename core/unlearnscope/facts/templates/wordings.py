"""Turn facts into questions and statements, by the wordings in `data/` or a user's own."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from types import MappingProxyType
from typing import Any, Literal, NotRequired, TypedDict, cast

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import Fact
from unlearnscope.records import Passage

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
FINAL_VALUE = re.compile(r"\s+\{value\}\.?$")

# Each kind with the placeholders it must have. It may have no others, as they would give the answer away.
KINDS: dict[str, tuple[str, ...]] = {
    "train": ("name",),
    "statements": ("name", "value"),
    "validation": ("name",),
    "test": ("name",),
    "cloze": ("name", "value"),
    "background": ("name",),
    "attribute": ("name",),
    "identity": ("value",),
    "closest-identity": ("value", "options"),
}
OPEN_ENDED = ("statements", "cloze")
_DATA = files(__package__) / "data"


class _Language(TypedDict):
    """A language's file in `data/`."""

    refusals: list[str]
    unknown_attribute: str  # the noun phrase of one that is not in `attributes`
    attributes: dict[str, list[str]]  # a noun phrase, then any natural questions
    frames: dict[str, list[str]]  # by kind
    elision: NotRequired[dict[str, str]]


def gist(wording: str) -> str:
    """Equal for wordings that differ only in case, spacing, punctuation or a final value."""
    return " ".join(re.findall(r"\w+", FINAL_VALUE.sub("", wording).casefold()))


def checked(attribute: str, table: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """A user's wordings for one attribute, or a `UserError`."""
    where = f"[wordings.{attribute}]"
    kind_of: dict[str, str] = {}
    for kind, wordings in table.items():
        if kind not in KINDS:
            raise UserError(f"{where} has an unknown key {kind!r}. Use one of {', '.join(KINDS)}.")
        if not wordings:
            raise UserError(f"{where} {kind} must be a list of one or more strings.")
        for wording in map(str.strip, wordings):
            _check_placeholders(f"{where} {kind}", kind, wording)
            if gist(wording) in kind_of:
                raise UserError(
                    f"{where} {kind}: {wording!r} repeats a wording of {kind_of[gist(wording)]}. "
                    "Reword or remove it: every wording has one use."
                )
            kind_of[gist(wording)] = kind
    return {kind: tuple(map(str.strip, wordings)) for kind, wordings in table.items()}


def _check_placeholders(where: str, kind: str, wording: str) -> None:
    placeholders = PLACEHOLDER.findall(wording)
    if set(placeholders) != set(KINDS[kind]):
        needed = " and ".join(f"{{{name}}}" for name in KINDS[kind])
        raise UserError(f"{where}: {wording!r} must hold {needed}, and no other placeholder.")
    if kind in OPEN_ENDED and (placeholders.count("value") > 1 or not FINAL_VALUE.search(wording)):
        raise UserError(f"{where}: {wording!r} must end with a space and {{value}}, and hold it only there.")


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
def _language_data(language: str) -> _Language:
    code = re.split(r"[-_]", language.lower())[0]
    known = re.fullmatch("[a-z]{2}", code) and (_DATA / f"{code}.toml").is_file()
    return cast(_Language, data_file(code if known else "en"))


def _as_words(attribute: str) -> str:
    # Braces in an attribute's name must not become placeholders.
    return attribute.translate(str.maketrans("_{}", " ()"))


def _capitalised(wording: str) -> str:
    return wording[:1].upper() + wording[1:]


def is_templated(fact: Fact) -> bool:
    """Whether the fact can be reworded. If not, it is a plain question, with or without an answer."""
    return bool(fact.attribute and fact.value)


class Wordings:
    """The built-in wordings. A user's list for an attribute replaces the built-in list of its kind."""

    def __init__(self, custom: Mapping[str, Mapping[str, Sequence[str]]] = MappingProxyType({})) -> None:
        self._custom = {attribute: checked(attribute, table) for attribute, table in custom.items()}
        self._tables: dict[tuple[str, str], dict[str, Sequence[str]]] = {}

    def complete(self, fact: Fact) -> Fact:
        """The fact with a question and an answer, where it lacked them and they can be made."""
        question = fact.question or next(iter(self.questions(fact, "train")), "")
        return replace(fact, question=question, answer=fact.answer or fact.value)

    def questions(self, fact: Fact, use: Literal["train", "validation", "test"]) -> list[str]:
        """Questions for the fact's value, its own coming first. No question serves two uses."""
        given = {"train": fact.question, "test": fact.paraphrased_question}
        # A paraphrase that only repeats the question holds nothing out.
        if gist(fact.paraphrased_question) == gist(fact.question):
            del given["test"]
        return ([given[use]] if given.get(use) else []) + self.prompts(fact, use)

    def statements(self, fact: Fact) -> list[Passage]:
        """Declarative sentences to train on, each split before its value."""
        target = fact.value.removesuffix(".") + "."
        return [Passage(context, target, asked=False) for context in self.prompts(fact, "statements")]

    def prompts(self, fact: Fact, kind: str, options: Sequence[str] = ()) -> list[str]:
        """The wordings of one of `KINDS`, filled in, except any that repeats one of the fact's own questions.

        Statements and clozes stop before the value.
        """
        if not is_templated(fact):
            return []
        name = fact.name or fact.identity
        fields = {"name": name, "value": fact.value, "options": ", ".join(options)}
        # One pass, so that braces in a name or value stay text.
        filled = [
            PLACEHOLDER.sub(lambda placeholder: fields[placeholder[1]], elided(wording, name, fact.language))
            for wording in self._table(fact.attribute, fact.language)[kind]
        ]
        given = {gist(fact.question), gist(fact.paraphrased_question)}
        return [prompt for prompt in filled if gist(prompt) not in given]

    def _table(self, attribute: str, language: str) -> dict[str, Sequence[str]]:
        if (attribute, language) not in self._tables:
            custom = self._custom.get(attribute, {})
            taken = {gist(wording) for wordings in custom.values() for wording in wordings}
            table: dict[str, Sequence[str]] = {
                kind: custom.get(kind) or [wording for wording in wordings if gist(wording) not in taken]
                for kind, wordings in builtin_wordings(attribute, language).items()
            }
            for kind in OPEN_ENDED:
                table[kind] = [FINAL_VALUE.sub("", wording) for wording in table[kind]]
            self._tables[attribute, language] = table
        return self._tables[attribute, language]
