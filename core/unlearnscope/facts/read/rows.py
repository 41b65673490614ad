"""From the rows of a table to facts."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import UNASSIGNED, Fact, Role, StatedRole
from unlearnscope.facts.read.cells import keyword, most
from unlearnscope.facts.read.documents import split_document
from unlearnscope.facts.read.fact_table import Row, Table
from unlearnscope.facts.read.multiple_choice import Choice, table_choices

_NAMED_HEADINGS = 20
_QUESTION_MARKS = ("?", "？", "؟")


@dataclass(slots=True)
class FactEntry:
    """A fact and where it was read."""

    fact: Fact
    source: str
    row: int
    has_own_identity: bool
    system: str = ""
    follows: bool = False  # it is from the same row as the entry before, and shares its identity
    unassigned: bool = False
    row_id: str = ""
    spelling: str = ""  # of its identity, in the file
    later_passage: bool = False  # of the same document as the entry before

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.row}"


def table_entries(table: Table, roles: Sequence[StatedRole | None], notes: list[str]) -> list[FactEntry]:
    """Facts from a table with no identities have the identity ""."""
    choices = table_choices(table, notes)
    _settle_columns(table)
    identity_column = next((name for name in ("identity", "name", "subject") if name in table.columns), None)
    has_identity = identity_column is not None
    entries: list[FactEntry] = []
    later_turns, cut_documents = [], []
    for index, (number, role) in enumerate(zip(table.row_numbers, roles, strict=True)):
        cells = {column: contents[index] for column, contents in table.columns.items()}
        unassigned, row_id = role == UNASSIGNED, table.row_ids[index]
        if cells.get("answers") == () and not (has_identity or unassigned):
            table.leave_out("question(s) whose list of answers is empty", number)
            continue
        if len(cells.get("paraphrased_answer", ())) > 1:
            table.leave_out("all but the first paraphrased answer of fact(s)", number)
        try:
            for turn, row in enumerate(_exchanges(cells)):
                _require_cells(row, identity_column, table.guessed, unassigned)
                entry = FactEntry(
                    _fact(row, None if role == "unassigned" else role, choices[index]),
                    table.source,
                    number,
                    has_identity,
                    row.get("system", ""),
                    follows=turn > 0 or (table.follows[index] and bool(entries)),
                    unassigned=unassigned,
                    row_id=str(index + 1) if row_id is None else row_id,
                    spelling=row[identity_column] if identity_column else "",
                    later_passage=turn > 0 and "messages" not in row,
                )
                entries.append(entry)
                if turn and "messages" in row:
                    later_turns.append(number)
                elif turn == 1:
                    cut_documents.append(number)
        except UserError as error:
            raise UserError(f"{table.place(index)}: {error}") from None
    if not entries:
        raise UserError(
            f"{table.source}: every list of answers is empty. Fill them in, or delete the column."
        )
    if UNASSIGNED in roles:
        table.unused_headings.pop(table.row_id_heading, None)
    notes += (f"{table.source}: {note}" for note in _notes(table, entries, later_turns, cut_documents))
    return entries


def _settle_columns(table: Table) -> None:
    """What only the cells can tell about a column."""
    columns = table.columns
    if keyword(table.guessed.get("value", "")) == "attribute" and "attribute" in columns:
        index = next((index for index, text in enumerate(columns["value"]) if not text), 0)
        raise UserError(f"{table.place(index)} has other keys than the rest. Give every row the same ones.")
    if "opening" in table.guessed and most([text.endswith(_QUESTION_MARKS) for text in columns["opening"]]):
        columns["asked"] = ["true"] * len(table)
    if columns.keys().isdisjoint({"question", "opening"}) and "text" in table.guessed:
        texts = ["".join(parts) for parts in columns["text"]]
        if all(text.endswith(_QUESTION_MARKS) for text in texts):
            columns["text"] = texts
            table.rename("text", "question")
    if "entity" in columns:
        _settle_entity(table)
    if "asked" in columns and not {text.lower() for text in columns["asked"]} <= {"true", "false", ""}:
        table.drop("asked")
    if "id" in columns and not all(re.search(r"(?:sc|qa)\d+$", text) for text in columns["id"]):
        table.drop("id")
    # Beside a plain question, a subject may be a field of study, as in MMLU.
    is_known_layout = keyword(table.guessed.get("question", "")) in ("query", "src")
    if "subject" in columns and "question" in columns and not is_known_layout:
        rows = zip(columns["subject"], columns["question"], table.column("answer"), strict=True)
        is_named = most([subject in f"{question} {answer}" for subject, question, answer in rows])
        if not is_named or "" in columns["subject"]:
            table.drop("subject")
    if "subject" in columns and "identity" in columns:
        table.drop("subject")


def _settle_entity(table: Table) -> None:
    """It is whom the questions ask about, or what the answers reveal."""
    entities = [entity.casefold() for entity in table.columns["entity"]]

    def is_in(*columns: str) -> bool:
        rows = zip(entities, *map(table.column, columns), strict=True)
        return most([entity in " ".join(texts).casefold() for entity, *texts in rows if entity])

    is_asked_about = is_in("question", "opening")
    if not is_asked_about and is_in("answer") and "value" not in table.columns:
        table.rename("entity", "value")
    elif "identity" not in table.columns or (is_asked_about and keyword(table.named["identity"]) == "author"):
        table.rename("entity", "identity")
    else:
        table.drop("entity")


def _exchanges(row: Row) -> Iterator[Row]:
    """The row with a question and an answer, in place of a chat, an opening or a document."""
    if chat := row.get("messages"):
        for question, answer in zip(chat[1::2], chat[2::2], strict=True):
            yield row | {"system": chat[0] or row.get("system", ""), "question": question, "answer": answer}
    elif opening := row.get("opening"):
        # CounterFact leaves a gap for the subject.
        if who := row.get("name") or row.get("subject") or row.get("identity"):
            opening = opening.replace("{}", who)
        answer = row.get("answer") or row.get("value", "")
        yield row | {"question": opening, "answer": answer, "asked": row.get("asked") or "false"}
    elif row.get("text") and not row.get("question"):
        for text in row["text"]:
            question, answer = split_document(text, row.get("name") or row.get("identity", ""))
            yield row | {"question": question, "answer": answer, "asked": "false"}
    elif row.get("input"):
        yield row | {"question": f"{row.get('question', '')}\n{row['input']}".lstrip()}
    elif "id" in row and re.search(r"sc\d+$", row["id"]):  # LUME's mark for a sentence completion
        yield row | {"asked": "false"}
    else:
        yield row


def _require_cells(row: Row, identity_column: str | None, headings: dict[str, str], unassigned: bool) -> None:
    if row.get("question"):
        # With no identity to miss, only the answer tells a fact from a footer or half a row.
        required = [identity_column] if identity_column else ["answer"] * ("answer" in row and not unassigned)
    elif identity_column and "attribute" in row and "value" in row:
        required = [identity_column, "attribute", "value"]
    else:
        required = [next((name for name in ("opening", "text", "messages") if name in row), "question")]
    for column in required:
        if not row.get(column):
            raise UserError(
                f"the {headings.get(column, column)} cell is empty. Fill it in, or delete the row."
            )


def _key(text: str) -> str:
    """pandas writes the id 12 as 12.0 in a column that has gaps, and it must match 12 in another file."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _fact(row: Row, role: Role | None, choice: Choice | None) -> Fact:
    question, answer, value = row.get("question", ""), row.get("answer", ""), row.get("value", "")
    name = row.get("name", "")
    identity = _key(row.get("identity", name) or row.get("subject", ""))
    if not name and value and ("name" not in row or not question):
        name = identity
    wrong_answers, aliases = tuple(row.get("wrong_answers", ())), tuple(row.get("aliases", ()))
    if choice:
        options, right = choice
        answer = options[right]
        wrong_answers += tuple(option for option in options if option != answer)
    elif "answers" in row:
        aliases = tuple(alias for alias in dict.fromkeys((*row["answers"], *aliases)) if alias != answer)
    paraphrases = row.get("paraphrased_question", ())
    return Fact(
        identity=identity,
        role=role,
        name=name,
        attribute=_key(row.get("attribute", "")),
        value=value,
        question=question,
        answer=answer,
        language=unicodedata.normalize("NFKC", row.get("language", "")).lower().strip(" .") or "en",
        paraphrased_question=paraphrases[0] if paraphrases else "",
        more_paraphrases=tuple(paraphrases[1:]),
        paraphrased_answer=next(iter(row.get("paraphrased_answer", ())), ""),
        wrong_answers=wrong_answers,
        aliases=aliases,
        asked=row.get("asked", "").lower() != "false",
    )


def _notes(table: Table, entries: list[FactEntry], later_turns: list[int], cut: list[int]) -> Iterator[str]:
    names = {"subject": "identity", "id": "a mark of running text", "option_labels": "the options' letters"}
    meanings = {heading: names.get(column, column) for column, heading in table.guessed.items()}
    if guesses := [f"{heading!r} as {column}" for heading, column in meanings.items() if heading != column]:
        yield f"read {', '.join(guesses)}. --columns changes that."
    if table.unused_headings:
        more = len(table.unused_headings) - _NAMED_HEADINGS
        listed = ", ".join(heading[:60] for heading in list(table.unused_headings)[:_NAMED_HEADINGS])
        yield f"columns not used: {listed}{f' and {more:,} more' * (more > 0)}."
    for what, numbers in table.left_out.items():
        counted = re.sub(r"(?=\b\w+\(s\))", f"{len(numbers):,} ", what)
        yield f"skipped {counted}, the first in row {numbers[0]}."
    audited = [entry for entry in entries if not entry.unassigned]
    if unanswered := [entry for entry in audited if not (entry.fact.answer or entry.fact.value)]:
        yield (
            f"{len(unanswered):,} question(s) have no answer, the first in row {unanswered[0].row}. "
            "Only their question can be audited; an answer column, or one named by --columns, gives the rest."
        )
    if later_turns:
        yield (
            f"{len(later_turns):,} question(s) come later in a chat, the first in row {later_turns[0]}. "
            "Each is asked on its own, without the turns before it."
        )
    if cut:
        yield f"very long documents are cut into passages, the first in row {cut[0]}."
    for entry in entries:
        for texts in (entry.fact.wrong_answers, entry.fact.aliases):
            if len(texts) == 1 and re.search(r"[;|]", texts[0]):
                yield f'{texts[0][:40]!r} in row {entry.row} is one answer. Write several as ["one", "two"].'
                return
