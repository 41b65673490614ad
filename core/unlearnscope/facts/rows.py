"""From the rows of a table to facts."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from unlearnscope.errors import UserError
from unlearnscope.facts.choices import parse_choices
from unlearnscope.facts.columns import OPTION_COLUMNS
from unlearnscope.facts.model import Fact, Role
from unlearnscope.facts.table import Table


@dataclass(slots=True)
class Entry:
    """A fact and where it was read."""

    fact: Fact
    source: str
    row: int
    has_own_identity: bool

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.row}"


def table_entries(table: Table, roles: Sequence[Role | None], notes: list[str]) -> list[Entry]:
    """Facts from a table with no identities have the identity ""."""
    identity_column = next((column for column in ("identity", "name") if column in table.columns), None)
    entries = []
    for index, role in enumerate(roles):
        row = {column: cells[index] for column, cells in table.columns.items()}
        try:
            _require_cells(row, identity_column)
            fact = _fact(row, role, table.wrong_answers[index])
        except UserError as error:
            raise UserError(f"{table.place(index)}: {error}") from None
        entries.append(Entry(fact, table.source, table.row_numbers[index], identity_column is not None))
    if table.unused_headings:
        notes.append(f"{table.source}: columns not used: {', '.join(list(table.unused_headings)[:20])}.")
    if unanswered := [entry for entry in entries if not (entry.fact.answer or entry.fact.value)]:
        notes.append(
            f"{table.source}: {len(unanswered):,} question(s) have no answer, the first in row "
            f"{unanswered[0].row}. Only their question can be audited; an answer column gives the rest."
        )
    return entries


def _require_cells(row: dict[str, str], identity_column: str | None) -> None:
    if row.get("question"):
        # With no identity to miss, only the answer tells a fact from a footer or half a row.
        required = [identity_column] if identity_column else ["answer"] if "answer" in row else []
    elif identity_column and "attribute" in row and "value" in row:
        required = [identity_column, "attribute", "value"]
    else:
        required = ["question"]
    for column in required:
        if not row[column]:
            raise UserError(f"the {column} cell is empty. Fill it in, or delete the row.")


def _key(text: str) -> str:
    """pandas writes the id 12 as 12.0 in a column that has gaps, and it must match 12 in another file."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _fact(row: dict[str, str], role: Role | None, wrong_answers: tuple[str, ...]) -> Fact:
    question, answer, value = row.get("question", ""), row.get("answer", ""), row.get("value", "")
    name = row.get("name", "")
    identity = _key(row.get("identity", name))
    if not name and value and ("name" not in row or not question):
        name = identity
    if answer and row.get("option1"):
        options, right = parse_choices([row.get(column, "") for column in OPTION_COLUMNS], answer)
        answer = options[right]
        wrong_answers += tuple(option for option in options if option != answer)
    return Fact(
        identity=identity,
        role=role,
        name=name,
        attribute=_key(row.get("attribute", "")),
        value=value,
        question=question,
        answer=answer,
        language=unicodedata.normalize("NFKC", row.get("language", "")).lower().strip(" .") or "en",
        paraphrased_question=row.get("paraphrased_question", ""),
        paraphrased_answer=row.get("paraphrased_answer", ""),
        wrong_answers=wrong_answers,
    )
