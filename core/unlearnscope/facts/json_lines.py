"""Facts as JSON Lines."""

import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import Fact, FactSet
from unlearnscope.facts.read.row_roles import NO_ROLE

_FIELDS = tuple(field.name for field in fields(Fact))
_DEFAULTS = {field.name: field.default for field in fields(Fact) if field.name not in ("name", "language")}


def write_facts(facts: FactSet | Iterable[Fact], path: Path) -> None:
    """Write a file that `read_facts` reads back as equal facts, whatever it is named."""
    system = {"system_prompt": facts.system} if isinstance(facts, FactSet) and facts.system else {}
    try:
        with Path(path).open("w", encoding="utf-8", newline="\n") as file:
            for fact in facts.facts if isinstance(facts, FactSet) else facts:
                file.write(json.dumps(_record(fact) | system, ensure_ascii=False) + "\n")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _record(fact: Fact) -> dict[str, object]:
    # Role and name are always written: left out, they would be taken from the file's name and the identity.
    record = {name: getattr(fact, name) for name in _FIELDS} | {"role": fact.role or NO_ROLE}
    if fact.value.startswith(("[", "(")):  # or it might be read as several
        record["value"] = [fact.value]
    if record.pop("more_paraphrases") or fact.paraphrased_question.startswith(("[", "(")):
        record["paraphrased_question"] = fact.paraphrases
    return {name: content for name, content in record.items() if content != _DEFAULTS.get(name)}
