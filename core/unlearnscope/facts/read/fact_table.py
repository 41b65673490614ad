"""What every format is read into: the text of the known columns, and where each row came from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import (
    Integer,
    Shown,
    cell_text,
    cell_texts,
    chat_texts,
    is_blank,
    several_texts,
)
from unlearnscope.facts.read.documents import passages
from unlearnscope.facts.read.headings import (
    ANSWER_COLUMNS,
    LIST_COLUMNS,
    OPTION_COLUMNS,
    Headings,
    RowPart,
    missing_columns,
    refuse_doubled,
    row_id_position,
)

Row = dict[str, Any]  # by the columns that a file has: a text, or a tuple of them

# If such a column was only guessed and its cell is of the wrong kind, it is about something else.
_OPTIONAL = ("subject", "system", "asked", "id", "options", *OPTION_COLUMNS)


@dataclass
class Table:
    source: str  # what messages call it
    headings: Headings
    title: str = ""  # its sheet's or split's name, or its key in a JSON object
    row_numbers: list[int] = field(default_factory=list)
    follows: list[bool] = field(default_factory=list)  # whether a row is about the same as the one before
    row_ids: list[str | None] = field(default_factory=list)  # None where a row has no such column
    row_id_heading: str = ""
    columns: dict[str, list[Any]] = field(default_factory=dict)  # a cell is a text, or a tuple of them
    named: dict[str, str] = field(default_factory=dict)  # each column's heading
    guessed: dict[str, str] = field(default_factory=dict)  # the headings of the columns that were guessed
    unused_headings: dict[str, None] = field(default_factory=dict)  # an ordered set
    left_out: dict[str, list[int]] = field(default_factory=dict)  # the rows in which each kind of thing was
    integer_answers: int = 0  # how many were stored as numbers, not as texts
    _header: tuple[object, ...] = ()
    _parts: list[RowPart] = field(default_factory=list)
    _row_id_at: int | None = None
    _characters: int = 0

    def __len__(self) -> int:
        return len(self.row_numbers)

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.row_numbers[index]}"

    def column(self, name: str) -> list[Any]:
        """A column's cells, all empty if there is no such column."""
        return self.columns.get(name) or [""] * len(self)

    def require_layout(self) -> None:
        if missing_columns(self.columns):
            self.headings.require_layout(self._header, self.place(0))

    def drop(self, name: str) -> None:
        """Set aside a column that proves to be about something else."""
        del self.columns[name]
        self.guessed.pop(name, None)
        self.unused_headings[self.named.get(name, name)] = None

    def rename(self, name: str, meaning: str) -> None:
        """Read a column as another, which only its cells could show."""
        if meaning in self.columns:
            self.drop(meaning)
        self.guessed.pop(name, None)
        self.columns[meaning] = self.columns.pop(name)
        self.guessed[meaning] = self.named[meaning] = self.named[name]

    def leave_out(self, what: str, number: int) -> None:
        self.left_out.setdefault(what, []).append(number)

    def add(
        self, number: int, header: tuple[object, ...], cells: Sequence[object], follows: bool = False
    ) -> None:
        """Append a row's facts, unless it is blank. Rows may differ in their headers, as JSON objects do."""
        if all(map(is_blank, cells)):
            return
        if header != self._header:
            self._use_header(header, f"{self.source}, row {number}")
        cells = [*cells, *[None] * (len(header) - len(cells))]
        filled = [part for part in self._parts if not all(is_blank(cells[at]) for at in part.unshared)]
        for index, part in enumerate(filled or self._parts[:1]):
            self._append(number, self._row(number, part, cells))
            # A member and a non-member share a row, and nothing else.
            self.follows.append(follows or (index > 0 and part.role is None))
            self.row_ids.append(self._row_id(cells))

    def _row_id(self, cells: Sequence[object]) -> str | None:
        with suppress(UserError):  # a list or an object is no id
            return None if self._row_id_at is None else cell_text(cells[self._row_id_at])
        return None

    def _row(self, number: int, part: RowPart, cells: Sequence[object]) -> Row:
        row: Row = {}
        for column, positions in part.positions.items():
            try:
                read = self._read(column, [cells[position] for position in positions], number)
            except UserError as error:
                if column in _OPTIONAL and column in self.guessed:
                    self.unused_headings[self.guessed[column]] = None
                    continue
                heading = self._header[positions[0]]
                raise UserError(f"{self.source}, row {number}, column {heading!r}: {error}") from None
            if "aliases" in row and "aliases" in read:
                read["aliases"] = tuple(dict.fromkeys(row["aliases"] + read["aliases"]))
            row |= read
        return row | {"role": part.role} if part.role else row

    def _append(self, number: int, row: Row) -> None:
        for column, content in row.items():
            if column not in self.columns:
                self.columns[column] = [""] * len(self)
            self._characters += len(content) if isinstance(content, str) else sum(map(len, content))
        for column, contents in self.columns.items():
            contents.append(row.get(column, ""))
        self.row_numbers.append(number)
        # Excel and Parquet store a repeated text once, so their size does not bound what they unpack to.
        limits.UNPACKED_BYTES.check(self._characters, self.source)
        limits.ROWS.check(len(self), self.source)

    def _read(self, column: str, cells: list[Any], number: int) -> Row:
        """`cells` are those under all the column's headings: mostly one."""
        cell = cells[0]
        if column in LIST_COLUMNS:
            read = several_texts if column == "paraphrased_answer" else cell_texts
            return {column: tuple(text for cell in cells for text in read(cell))}
        if column in ANSWER_COLUMNS:
            return self._answers(column, cells)
        if column == "messages":
            texts, has_other_turns = chat_texts(cell)
            if has_other_turns:
                self.leave_out("the greetings, tool calls or unanswered last turns of chat(s)", number)
            return {column: texts}
        if column == "text":
            return {column: cell_texts(passages(cell) if isinstance(cell, str) else [cell])}
        if column in ("options", "option_labels"):
            texts = cell_texts(cell, keep_empty=column == "options")
            if self.headings.verbatim and column == "options" and isinstance(cell, list):
                texts = tuple(
                    raw if isinstance(raw, str) else text for raw, text in zip(cell, texts, strict=True)
                )
            return {column: texts}
        text = cell_text(cell)
        if column == "role":
            return {column: self.headings.role_of_label(self.named[column], text) or text}
        if self.headings.verbatim and column == "question" and isinstance(cell, str):
            return {column: cell.strip()}
        return {column: text}

    def _answers(self, column: str, cells: list[Any]) -> Row:
        """The first is the answer or the value. The others count as right, as does a formatted number."""
        read = cell_texts if column == "answers" else partial(several_texts, may_be_typed=column == "value")
        texts = tuple(text for cell in cells for text in read(cell))
        stored = tuple(cell.stored for cell in cells if isinstance(cell, Shown) and cell.stored != cell)
        first = texts[0] if texts else ""
        if column == "value":
            row: Row = {"value": first}
            stored = tuple(text for text in dict.fromkeys(texts + stored) if text != first)
        elif column == "answers" or len(texts) > 1 or isinstance(cells[0], list):
            row = {"answer": first, "answers": texts}
        else:
            row = {"answer": first}
            self.integer_answers += type(cells[0]) in (int, Integer)
        return row | {"aliases": stored} if stored else row

    def _use_header(self, header: tuple[object, ...], where: str) -> None:
        layout = self.headings.layout(header)
        refuse_doubled(layout.doubled, where)
        self._header, self._parts = header, layout.parts
        names = [str(heading).strip() for heading in header]
        self._row_id_at = layout.positions.get("row_id", [row_id_position(header)])[0]
        if self._row_id_at is not None:
            self.row_id_heading = names[self._row_id_at]
        used = {at for part in layout.parts for positions in part.positions.values() for at in positions}
        for position, heading in enumerate(header):
            if not is_blank(heading):
                self.headings.seen[names[position]] = None
                if position not in used:
                    self.unused_headings[names[position]] = None
        for column, positions in layout.positions.items():
            self.named[column] = ", ".join(names[position] for position in positions[:10])
            if column in layout.guessed:
                self.guessed[column] = self.named[column]
