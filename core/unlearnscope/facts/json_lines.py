"""Facts as JSON Lines."""

import json
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import UNASSIGNED, Fact, FactSet

_FIELDS = tuple(field.name for field in fields(Fact))
_DEFAULTS = {field.name: field.default for field in fields(Fact) if field.name not in ("name", "language")}


def write_facts(facts: FactSet | Iterable[Fact], path: Path) -> None:
    """Write a file that `read_facts` reads back as equal facts. Only those with no role heed its name."""
    whole = facts if isinstance(facts, FactSet) else FactSet(tuple(facts))
    system = {"system_prompt": whole.system} if whole.system else {}
    unassigned = (
        {"row_id": row.id, **_record(fact), "role": UNASSIGNED}
        for row in whole.unassigned
        for fact in row.facts
    )
    try:
        with Path(path).open("w", encoding="utf-8", newline="\n") as file:
            for record in (*map(_record, whole.facts), *unassigned):
                file.write(json.dumps(record | system, ensure_ascii=False) + "\n")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _record(fact: Fact) -> dict[str, object]:
    # The name is always written: left out, it would be taken from the identity.
    record = {name: getattr(fact, name) for name in _FIELDS}
    if fact.value.startswith(("[", "(")):  # or it might be read as several
        record["value"] = [fact.value]
    if record.pop("more_paraphrases") or fact.paraphrased_question.startswith(("[", "(")):
        record["paraphrased_question"] = fact.paraphrases
    return {name: content for name, content in record.items() if content != _DEFAULTS.get(name)}
