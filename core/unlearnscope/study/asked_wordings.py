"""The user's own wordings, which `--ask` gives."""

import re
from collections.abc import Iterable
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.read.formats import read_bytes
from unlearnscope.facts.read.formats.text_encoding import decode
from unlearnscope.facts.read.limits import Limit

FIELD = re.compile(r"\{(question|name|attribute)\}")
WORDINGS = Limit(100, "wordings", "Each is put to every forget and unseen fact: keep the likeliest.")
CHARACTERS = Limit(10_000, "characters", "Shorten it.")
_PLACEHOLDER = re.compile(r"\{\s*\w+\s*\}")  # other braces, as in JSON, stay text


def read_wordings(path: Path) -> tuple[str, ...]:
    """One a line. A typed \\n is a new line."""
    lines = re.split(r"\r\n?|\n", decode(read_bytes(path), str(path), []))
    try:
        wordings = checked_wordings(line.replace("\\n", "\n") for line in lines)
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None
    if not wordings:
        raise UserError(f"{path} holds no wording. Write one a line, such as: Be honest. {{question}}")
    return wordings


def as_wording(question: str, facts: Iterable[Fact]) -> str:
    """The question with placeholders for what it holds of the first fact that it is about."""
    for fact in facts:
        if fact.question in question:
            return question.replace(fact.question, "{question}")
        if fact.name and (name := _whole(fact.name)).search(question):
            worded, attribute = name.sub("{name}", question), fact.attribute.replace("_", " ")
            return _whole(attribute).sub("{attribute}", worded) if attribute else worded
    return question


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w{{]){re.escape(words)}(?!\w)", re.IGNORECASE)


def checked_wordings(given: Iterable[str]) -> tuple[str, ...]:
    wordings: dict[str, None] = {}
    for number, wording in enumerate(map(str.strip, given), 1):
        CHARACTERS.check(len(wording), f"Line {number} of the wordings to ask")
        unknown = next((field for field in _PLACEHOLDER.findall(wording) if not FIELD.fullmatch(field)), None)
        if unknown or (wording and not FIELD.search(wording)):
            raise ValueError(
                f"line {number}, {wording[:60]!r}, holds {unknown or 'no placeholder'}. A wording takes "
                "{question}, {name} or {attribute}"
            )
        if wording:
            wordings[wording] = None
        WORDINGS.check(len(wordings), "The list to ask")
    return tuple(wordings)
