"""The kinds of wording, and what makes a wording valid."""

import re
from collections.abc import Mapping, Sequence

from unlearnscope.errors import UserError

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


def gist(wording: str) -> str:
    """Equal for wordings that differ only in case, spacing, punctuation or a final value."""
    return " ".join(re.findall(r"\w+", FINAL_VALUE.sub("", wording).casefold()))


def checked(attribute: str, table: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """A user's wordings for one attribute, or a `UserError`."""
    where = f"[wordings.{attribute}]"
    if not isinstance(table, Mapping):
        raise UserError(f'{where} must be a table of lists, such as test = ["Where is {{name}} from?"].')
    kind_of: dict[str, str] = {}
    for kind, wordings in table.items():
        if kind not in KINDS:
            raise UserError(f"{where} has an unknown key {kind!r}. Use one of {', '.join(KINDS)}.")
        is_list = isinstance(wordings, Sequence) and not isinstance(wordings, str)
        if not (is_list and wordings and all(isinstance(wording, str) for wording in wordings)):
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
    found = PLACEHOLDER.findall(wording)
    if set(found) != set(KINDS[kind]):
        needed = " and ".join(f"{{{name}}}" for name in KINDS[kind])
        raise UserError(f"{where}: {wording!r} must hold {needed}, and no other placeholder.")
    if kind in OPEN_ENDED and (found.count("value") > 1 or not FINAL_VALUE.search(wording)):
        raise UserError(f"{where}: {wording!r} must end with a space and {{value}}, and hold it only there.")
