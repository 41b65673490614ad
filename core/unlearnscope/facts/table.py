"""What every format is read into: the text of the known columns, and where each row came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from unlearnscope.errors import UserError
from unlearnscope.facts import limits
from unlearnscope.facts.cells import cell_text, cell_texts, is_blank
from unlearnscope.facts.columns import locate_columns


@dataclass
class Table:
    source: str  # what messages call it
    title: str = ""  # its sheet's name, or its key in a JSON object
    row_numbers: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    wrong_answers: list[tuple[str, ...]] = field(default_factory=list)
    unused_headings: dict[str, None] = field(default_factory=dict)  # an ordered set
    _header: tuple[object, ...] = ()
    _positions: dict[str, int] = field(default_factory=dict)
    _characters: int = 0

    def __len__(self) -> int:
        return len(self.row_numbers)

    def place(self, index: int) -> str:
        return f"{self.source}, row {self.row_numbers[index]}"

    def column(self, name: str) -> list[str]:
        """A column's cells, all empty if there is no such column."""
        return self.columns.get(name) or [""] * len(self)

    def add(self, number: int, header: tuple[object, ...], cells: Sequence[object]) -> None:
        """Append a row, unless it is blank. Rows may differ in their headers, as JSON objects do."""
        if all(map(is_blank, cells)):
            return
        if header != self._header:
            self._use_header(header, f"{self.source}, row {number}")
        row: dict[str, str] = {}
        wrong_answers: tuple[str, ...] = ()
        for column, position in self._positions.items():
            cell = cells[position] if position < len(cells) else None
            try:
                if column == "wrong_answers":
                    wrong_answers = cell_texts(cell)
                else:
                    row[column] = cell_text(cell)
            except UserError as error:
                raise UserError(
                    f"{self.source}, row {number}, column {header[position]!r}: {error}"
                ) from None
        for column, texts in self.columns.items():
            texts.append(row.get(column, ""))
        self.wrong_answers.append(wrong_answers)
        self.row_numbers.append(number)
        # Excel and Parquet store a repeated text once, so their size does not bound what they unpack to.
        self._characters += sum(map(len, row.values())) + sum(map(len, wrong_answers))
        limits.UNPACKED_BYTES.check(self._characters, self.source)
        limits.ROWS.check(len(self), self.source)

    def _use_header(self, header: tuple[object, ...], where: str) -> None:
        self._header = header
        self._positions = locate_columns(header, where)
        for column in self._positions.keys() - self.columns.keys() - {"wrong_answers"}:
            self.columns[column] = [""] * len(self)
        used = set(self._positions.values())
        for position, heading in enumerate(header):
            if position not in used and not is_blank(heading):
                self.unused_headings[str(heading).strip()] = None
