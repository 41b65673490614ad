"""Find the facts inside nested objects, and give each what its parents and their keys say of it."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import is_blank, is_chat, keyword, most
from unlearnscope.facts.read.headings import PERSON_COLUMNS, ROLE_COLUMNS, Headings, column_of, role_in_name

JsonObject = dict[str, Any]

_ANSWERS = {"answer", "answers", "value", "options"}
# A parent's other fields are its own: a person's aliases are no right answers to a question about them.
_INHERITED = {*PERSON_COLUMNS, *ROLE_COLUMNS, "language", "system", "asked", "attribute"}
_INHERITED_ANSWERS = {"value", "answer"}
_PEOPLE = {"people", "persons", "identities", "authors", "entities", "patients", "users"}


@dataclass(slots=True)
class NestedRow:
    cells: Any  # a flat record, if it is a fact
    is_fact: bool = True  # if not, it stands where one should
    title: str = ""  # of its table
    place: int = 0  # in the outermost list
    follows: bool = False  # it is the row before in another language


class FactFinder:
    def __init__(self, source: str, headings: Headings) -> None:
        self.source, self.headings = source, headings
        self.unused: dict[str, None] = {}  # the parents' headings that reach no row
        self._wrappers: list[JsonObject] = []  # the objects that hold the whole file

    def rows(self, record: Any, is_whole_file: bool) -> list[NestedRow]:
        self._wrappers = _wrappers(record) if is_whole_file else []
        rows = self._rows(record) or [NestedRow(record, is_fact=False)]
        if not is_whole_file:
            _join_tables(rows)
        return rows

    def _rows(self, value: Any, key: str = "") -> list[NestedRow]:
        """The value itself if it is a fact, or else the facts inside it, however deep."""
        if is_chat(value):
            return [NestedRow({"messages": value})]
        if isinstance(value, list):
            return self._list_rows(value)
        if not isinstance(value, dict):
            return []
        if rows := self._parallel_rows(value):
            return rows
        cells = flat(value)
        columns = self._columns(cells)
        is_fact = _lead(columns) is not None
        is_answered = not _ANSWERS.isdisjoint(columns)
        if cells is value or (is_answered and _lead(columns) in ("question", "opening")):
            return [NestedRow(cells)] * is_fact
        return (
            self._nested_rows(value, key, may_be_texts=not (is_fact or is_answered))
            or [NestedRow(cells)] * is_fact
        )

    def _list_rows(self, members: list[Any], is_named_for_role: bool = False) -> list[NestedRow]:
        if is_named_for_role and all(isinstance(member, str) for member in members):
            members = [{"text": member} for member in members]
        groups = list(map(self._rows, members))
        if not any(groups) and not (is_named_for_role and is_objects(members)):
            return []
        rows = []
        for place, (member, group) in enumerate(zip(members, groups, strict=True), 1):
            for row in group or [NestedRow(member, is_fact=False)]:
                row.place = place
                rows.append(row)
        _join_tables(rows)
        return rows

    def _parallel_rows(self, record: JsonObject) -> list[NestedRow]:
        """Of a record whose columns each hold several cells: in lists, by language, or by pandas' index."""
        columns, names = self._columns(record), list(record)
        if not (lead := _lead(columns)):
            return []
        cells = record[heading := names[columns[lead][0]]]
        if isinstance(cells, list) and self.headings.role_of(heading):  # each role's list has its own length
            return []
        if not isinstance(cells, list | dict) or any(
            isinstance(cell, dict) or is_objects(cell) for cell in _by_key(cells).values()
        ):
            return []
        keys = _by_key(cells).keys()
        languages = _languages(keys) if isinstance(cells, dict) else {}
        is_index = all(isinstance(member, dict) and keys & member for member in record.values())
        if isinstance(cells, dict) and (
            not (languages or is_index) or _lead(self._columns(flat(record))) is not None
        ):
            return []
        used = {names[position] for positions in columns.values() for position in positions}
        spread = {
            name: _by_key(member)
            for name, member in record.items()
            if (name in used or is_index or (isinstance(member, list) and len(member) == len(cells)))
            and type(member) is type(cells)
        }
        lengths = {name: len(column) for name, column in spread.items()}
        if isinstance(cells, list) and len(set(lengths.values())) > 1:
            raise UserError(
                f"{self.source}: the columns differ in length ({lengths}). Give each a cell for every row."
            )
        limits.ROWS.check(len(cells), self.source)
        limits.CELLS.check(len(cells) * len(spread), self.source)
        rows: list[NestedRow] = []
        for key in dict.fromkeys(key for column in spread.values() for key in column):
            row = {name: column.get(key) for name, column in spread.items()}
            if not languages:
                rows.append(NestedRow(flat(row)))
            elif not all(map(is_blank, row.values())):  # Parquet gives every row every language
                rows.append(NestedRow(flat(row) | {"language": languages.get(key)}, follows=bool(rows)))
        self._inherit(record, spread, rows, used)
        return rows

    def _nested_rows(self, record: JsonObject, parent_key: str, may_be_texts: bool) -> list[NestedRow]:
        groups = {
            key: self._list_rows(member, bool(self.headings.role_of(key)))
            if isinstance(member, list)
            else self._rows(member, key)
            for key, member in record.items()
            if not is_chat(member) and self.headings.given(key) != "unused"
        }
        groups = {key: rows for key, rows in groups.items() if rows}
        # A text beside questions is what they ask about, and SQuAD's answers are texts too.
        texts = {key for key, rows in groups.items() if _lead(self._first_columns(rows)) == "text"}
        if not may_be_texts or len(texts) < len(groups):
            groups = {
                key: rows for key, rows in groups.items() if key not in texts or self.headings.role_of(key)
            }
        if not groups:
            return []
        if len(groups) < len(record) and all(isinstance(member, dict) for member in record.values()):
            for key, member in record.items():  # an answer that has lost its question
                if key not in groups and self._columns(member).keys() & {"answer", "answers"}:
                    groups[key] = [NestedRow(member, is_fact=False)]
        self._read_keys(groups, record, parent_key)
        rows = [row for group in groups.values() for row in group]
        self.headings.seen |= dict.fromkeys(groups)
        self._inherit(record, groups, rows)
        return rows

    def _read_keys(self, groups: dict[str, list[NestedRow]], record: JsonObject, parent_key: str) -> None:
        """The keys that facts lie under are languages, people or tables. Any others become a column."""
        languages = _languages(groups)
        are_single = all(len(rows) == 1 and isinstance(record[key], dict) for key, rows in groups.items())
        are_people = not any(map(self.headings.role_of, groups)) and self._are_people(groups, parent_key)
        are_tables = len(groups) > 1 and not are_single and not self.headings.given("object_key")
        for index, (key, rows) in enumerate(groups.items()):
            role = self.headings.role_of(key) or role_in_name(key)
            role = None if are_single and re.search(r"\d", key) else role  # test_1 numbers a row
            for row in (row for row in rows if row.is_fact):
                if languages:
                    row.cells = {"language": languages[key]} | row.cells
                    row.follows |= are_single and index > 0
                elif are_people and not _mention([row], row.cells.get("person_key", "")):
                    row.cells = row.cells | {"person_key": key}
                elif len(groups) > 1 and not role:
                    row.cells = row.cells | {"object_key": key}
            if languages or are_people:
                _join_tables(rows)
            elif role or are_tables:
                for row in (row for row in rows if not role_in_name(row.title)):
                    row.title = key if role_in_name(key) == role else role or key

    def _are_people(self, groups: dict[str, list[NestedRow]], parent_key: str) -> bool:
        if most([_mention(rows, key) for key, rows in groups.items()]):
            return True
        are_full_names = most([" " in key and key.istitle() and len(groups[key]) > 1 for key in groups])
        return len(groups) > 1 and (
            keyword(parent_key) in _PEOPLE or are_full_names or self._need_person(next(iter(groups.values())))
        )

    def _need_person(self, rows: list[NestedRow]) -> bool:
        """An attribute and a value make no fact without one."""
        columns = self._first_columns(rows)
        return _lead(columns) == "attribute" and columns.keys().isdisjoint(PERSON_COLUMNS)

    def _inherit(
        self, parent: JsonObject, nested: Collection[str], rows: list[NestedRow], also: Collection[str] = ()
    ) -> None:
        """Give the rows their parent's fields, where they have none of their own."""
        fields = flat({key: member for key, member in parent.items() if key not in nested})
        names = list(fields)
        layout = self.headings.layout(tuple(names))
        columns = {names[p]: column for column, positions in layout.positions.items() for p in positions}
        columns |= {name: "system" for name in names if keyword(name) == "system"}
        passed = {
            name: fields[name]
            for name, column in columns.items()
            if name in also
            or self.headings.given(name)
            or (column in _INHERITED_ANSWERS - layout.guessed)
            or (column in _INHERITED and not isinstance(fields[name], list))
        }
        if any(parent is wrapper for wrapper in self._wrappers) and not self._need_person(rows):
            for name in list(passed):  # these may be the data set's, and no person's
                is_vague = keyword(name) in ("name", "author", "subject") and not self.headings.given(name)
                if is_vague and not _mention(rows, str(passed[name])):
                    del passed[name]
        self.unused |= dict.fromkeys(name for name in names if name not in passed)
        if any(columns[name] in PERSON_COLUMNS for name in passed):
            _join_tables(rows)
        for row in (row for row in rows if row.is_fact and passed):
            taken = {"answer" if column == "answers" else column for column in self._columns(row.cells)}
            row.cells = row.cells | {
                name: cell
                for name, cell in passed.items()
                if (is_blank(row.cells[name]) if name in row.cells else columns[name] not in taken)
            }

    def _columns(self, cells: JsonObject) -> dict[str, list[int]]:
        return self.headings.layout(tuple(cells)).positions

    def _first_columns(self, rows: list[NestedRow]) -> dict[str, list[int]]:
        return self._columns(next((row.cells for row in rows if row.is_fact), {}))


def flat(record: JsonObject, prefix: str = "") -> JsonObject:
    """{"a": {"b": 1}} is {"a.b": 1}, and {"a": [{"b": 1}, {"b": 2}]} is {"a.b": [1, 2]}."""
    if not prefix and not any(isinstance(cell, list | dict) for cell in record.values()):
        return record
    row: JsonObject = {}
    for key, cell in record.items():
        if is_chat(cell) and column_of(key) in ("question", "answer"):  # TRL keeps the last turn apart
            turns = row["messages"] if is_chat(row.get("messages")) else []
            row["messages"] = cell + turns if column_of(key) == "question" else turns + cell
        elif isinstance(cell, dict):
            row |= flat(cell, f"{prefix}{key}.")
        elif is_objects(cell) and keyword(key) not in ("messages", "conversations"):
            lists: JsonObject = {}
            for member in cell:
                for name, part in member.items():
                    lists.setdefault(f"{prefix}{key}.{name}", []).append(part)
            row |= lists
        else:
            row[prefix + key] = cell
    return row


def _wrappers(value: Any) -> list[JsonObject]:
    if not isinstance(value, dict):
        return []
    inner = [member for member in value.values() if isinstance(member, dict) and flat(member) is not member]
    return [value, *(_wrappers(inner[0]) if len(inner) == 1 else [])]


def _lead(columns: Collection[str]) -> str | None:
    """The column that makes a record a fact."""
    lead = next((column for column in ("question", "opening", "messages", "text") if column in columns), None)
    return lead or ("attribute" if "attribute" in columns and "value" in columns else None)


def _mention(rows: list[NestedRow], name: str) -> bool:
    """Whether most rows hold the name. ines_varga may stand for one, but a key such as data does not."""
    name = name.replace("_", " ").replace("-", " ")
    if not name or re.search(r"\d|^[a-z]+$", name):
        return False
    name = name.title() if name.islower() else name
    texts = (
        " ".join(str(cell) for key, cell in row.cells.items() if not key.endswith("_key"))
        for row in rows
        if row.is_fact
    )
    return most([name in text.replace("-", " ") for text in texts])


def _join_tables(rows: Iterable[NestedRow]) -> None:
    """Within a person or a record, only a role makes a table of its own."""
    for row in rows:
        if row.title and not role_in_name(row.title):
            row.title = ""


def is_objects(cell: object) -> bool:
    return (
        isinstance(cell, list) and bool(cell) and all(isinstance(c, dict) for c in cell) and not is_chat(cell)
    )


def _by_key(cells: list[Any] | JsonObject) -> Mapping[Any, Any]:
    return dict(enumerate(cells)) if isinstance(cells, list) else cells


def _languages(keys: Collection[str]) -> dict[str, str]:
    """Each key's code, if all of them are languages: de, pt-BR or German."""
    codes = {}
    for key in keys:
        if re.fullmatch(r"[A-Za-z]{2}[-_][A-Za-z]{2,4}", key) and key[:2].lower() in _language_codes():
            codes[key] = key
        elif code := _language_codes().get(key.lower()):
            codes[key] = code
        else:
            return {}
    return codes


@cache
def _language_codes() -> dict[str, str]:
    from babel import Locale

    names = {code: name.lower() for code, name in Locale("en").languages.items() if len(code) == 2}
    return {spelling: code for code, name in names.items() for spelling in (code, name)}
