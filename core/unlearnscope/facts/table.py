"""What every format is read into: the text of the known columns, and where each row came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.cells import Integer, cell_text, cell_texts, chat_texts, is_blank
from unlearnscope.facts.documents import passages
from unlearnscope.facts.headings import (
    LIST_COLUMNS,
    OPTION_COLUMNS,
    Headings,
    missing_columns,
    refuse_doubled,
)

# If such a column was only guessed and its cell is of the wrong kind, it is about something else.
_OPTIONAL = ("subject", "system", "asked", "id", "options", *OPTION_COLUMNS)


@dataclass
class Table:
    source: str  # what messages call it
    title: str = ""  # its sheet's or split's name, or its key in a JSON object
    row_numbers: list[int] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)  # a cell is a text, or a tuple of them
    wrong_answers: list[tuple[str, ...]] = field(default_factory=list)
    unused_headings: dict[str, None] = field(default_factory=dict)  # an ordered set
    _header: tuple[object, ...] = ()
    _positions: dict[str, int] = field(default_factory=dict)
    _characters: int = 0
    headings: Headings = field(default_factory=Headings, compare=False, repr=False)
    guessed: dict[str, str] = field(default_factory=dict)  # the headings of the columns that were guessed
    integer_answers: int = 0  # how many were stored as numbers, not as texts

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
        self.unused_headings[self.guessed.pop(name, name)] = None

    def add(self, number: int, header: tuple[object, ...], cells: Sequence[object]) -> None:
        """Append a row, unless it is blank. Rows may differ in their headers, as JSON objects do."""
        if all(map(is_blank, cells)):
            return
        if header != self._header:
            self._use_header(header, f"{self.source}, row {number}")
        row: dict[str, Any] = {}
        for column, position in self._positions.items():
            try:
                row |= self._read(column, cells[position] if position < len(cells) else None)
            except UserError as error:
                if column in _OPTIONAL and column in self.guessed:
                    self.unused_headings[self.guessed[column]] = None
                    continue
                raise UserError(
                    f"{self.source}, row {number}, column {header[position]!r}: {error}"
                ) from None
        self.wrong_answers.append(row.pop("wrong_answers", ()))
        self._characters += sum(map(len, self.wrong_answers[-1]))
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

    def _read(self, column: str, cell: object) -> dict[str, Any]:
        if column == "messages":
            return {column: chat_texts(cell)}
        if column == "text":
            return {column: cell_texts(passages(cell) if isinstance(cell, str) else [cell])}
        if column == "answers" or (column == "answer" and isinstance(cell, list)):
            texts = cell_texts(cell)
            return {"answer": texts[0] if texts else "", "answers": texts}
        if column == "value" and "opening" in self._positions and isinstance(cell, list):
            texts = cell_texts(cell)
            return {"value": texts[0] if texts else "", "answers": texts}
        if column in LIST_COLUMNS or column == "paraphrased_question":
            return {column: cell_texts(cell, keep_empty=column == "options")}
        if column == "answer":
            self.integer_answers += type(cell) in (int, Integer)
        return {column: cell_text(cell)}

    def _use_header(self, header: tuple[object, ...], where: str) -> None:
        layout = self.headings.layout(header)
        refuse_doubled(layout.doubled, where)
        self._header, self._positions = header, layout.positions
        columns = {position: column for column, position in layout.positions.items()}
        for position, heading in enumerate(header):
            if is_blank(heading):
                continue
            self.headings.seen[name := str(heading).strip()] = None
            if position not in columns:
                self.unused_headings[name] = None
            elif columns[position] in layout.guessed:
                self.guessed[columns[position]] = name
