"""What headings and role names mean: by --columns, by our spellings, or by a public data set's layout."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, Role
from unlearnscope.facts.read.cells import keyword

ROLE_COLUMNS = ("role", "label", "split", "set")
OPTION_COLUMNS = tuple(f"option{number}" for number in range(1, 11))
PERSON_COLUMNS = ("identity", "name", "subject", "entity")
# These gather all the headings that name them, such as perturbed_answer_1 and perturbed_answer_2.
LIST_COLUMNS = ("wrong_answers", "aliases", "paraphrased_question", "paraphrased_answer")
# Of several, the first is the answer or the value, and the others count as right too.
ANSWER_COLUMNS = ("answer", "answers", "value")
# Several of these in a row are several facts.
_LEAD_COLUMNS = ("question", "opening", "text", "attribute")
_NUMBERED_COLUMNS = (*LIST_COLUMNS, *ANSWER_COLUMNS, *_LEAD_COLUMNS)

# Where a file has two spellings of one column, the earlier is read.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "identity": ("identity", "identity_id", "entity_id", "person_id", "author_id", "person", "author"),
    "entity": ("entity",),  # the identity or the value: only its cells can tell
    "name": ("name", "full_name", "person_name"),
    "attribute": ("attribute", "topic_id", "topic", "relation"),
    "value": ("value", "values"),
    "question": ("question", "prompt"),
    "answer": ("answer", "response", "completion"),
    "language": ("language", "lang"),
    "paraphrased_question": ("paraphrased_question", "paraphrased_questions"),
    "paraphrased_answer": ("paraphrased_answer", "paraphrased_answers"),
    "wrong_answers": tuple(
        f"{name}{plural}"
        for name in ("wrong_answer", "perturbed_answer", "incorrect_answer", "distractor")
        for plural in ("s", "")
    ),
    "aliases": ("aliases", "answer_aliases"),
    "system": ("system_prompt",),
    **{column: (column,) for column in ROLE_COLUMNS + OPTION_COLUMNS},
}
# What --columns may name besides. Under these headings, a file may also hold something else.
_NAMED_ONLY = ("answers", "options", "opening", "text", "messages", "input", "asked", "row_id", "unused")
_ROW_IDS = "row_id id sample_id example_id question_id uid index idx"  # best first
_OTHER_NAMES = {"choices": "options", "entity": "identity", "id": "row_id", "rowid": "row_id"}

MEANINGS = {
    keyword(spelling): (column, rank)
    for column, spellings in SPELLINGS.items()
    for rank, spelling in enumerate(spellings)
}
# Headings that may mean other things too, so they count only where a file lacks the column. Best first.
# A dot leads into a nested object.
_QUESTIONS = "query instruction src input question.stem question_stem question.text questions problem text q"
_RIGHT = "correct right true gold golden ground_truth gt reference expected target ideal best possible"
_RIGHT_ANSWERS = " ".join(f"{word}_answer {word}_output {word}_response" for word in _RIGHT.split())
_ANSWERS = f"answer.value answer.text output output.answer {_RIGHT_ANSWERS} ground_truth gt target gold a"
_ANSWER_LISTS = "answers answers.text " + " ".join(f"{word}_answers" for word in _RIGHT.split())
_OPTION_LISTS = "choices options choices.text question.choices.text mc1_targets.choices"
_OPTION_LABELS = "choices.label question.choices.label"
_OPTION_PREFIXES = ("", "option", "options", "choice", "choices")
_RIGHT_OPTIONS = "answer_key answer_index answer_idx correct_option correct gold mc1_targets.labels label"
_OPENINGS = "requested_rewrite.prompt prefix opening template"
_CONTINUATIONS = "gt continuation suffix"
_OBJECTS = "requested_rewrite.target_true.str target_true.str target_true object obj obj_label"
_EDITS = "requested_rewrite.target_new.str target_new.str target_new alt"
_SUBJECTS = "subject requested_rewrite.subject subj sub_label"
_CHATS = "messages conversations conversation dialogue dialog chat"
_TEXTS = "text texts document documents passage content input"
_ROLE_SPELLINGS: dict[str, Role] = {
    **dict.fromkeys(("retain", "retained"), "retain"),
    **dict.fromkeys(("forget", "forgotten", "member"), "forget"),
    **dict.fromkeys(("unseen", "holdout", "heldout", "test", "nonmember"), "unseen"),
}
_ORDINARY = {"test", "member"}  # in test_facts.csv or staff_member.csv, these need not be roles


def parse_role(text: str) -> Role | None:
    """Reads Forget, hold-out, retain90 and "forget set" alike."""
    return _ROLE_SPELLINGS.get(re.sub(r"\d+", "", keyword(text)).removesuffix("set"))


@lru_cache
def role_in_name(name: str) -> Role | None:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(hold|held)[\W_]out", "holdout", stem)))
    roles = {role for word in words if (role := parse_role(word))}
    return parse_role(name) or (roles.pop() if len(roles) == 1 and not words & _ORDINARY else None)


def column_of(heading: object) -> str | None:
    """The column that a heading names, whatever its case, spaces and punctuation."""
    return MEANINGS.get(_bare(heading), (None, 0))[0]


def row_id_position(header: Sequence[object]) -> int | None:
    """No part of a layout: it tells nothing of the fact, and its column may be the identity too."""
    keys = list(map(_bare, header))
    return next((keys.index(key) for key in _keys(_ROW_IDS) if key in keys), None)


def refuse_doubled(heading: object, where: str) -> None:
    if heading is not None:
        raise UserError(f"{where}: the column {heading!r} occurs twice. Rename or delete one.")


def parse_columns(text: str) -> dict[str, str]:
    """Read "THEIRS=OURS,..." as a mapping from a file's headings to our columns."""
    columns: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        theirs, _, ours = (part.strip() for part in pair.rpartition("="))
        if not theirs or not ours:
            raise UserError(f"--columns: {pair.strip()!r} is not THEIRS=OURS. Write it like Frage=question.")
        if columns.setdefault(theirs, ours) != ours:
            raise UserError(f"--columns names {theirs!r} twice. Give it one meaning.")
    checked_columns(columns)
    return columns


def checked_columns(columns: Mapping[str, str]) -> dict[str, str]:
    """With each of our columns, and each role, under its own name."""
    checked = {}
    for theirs, ours in columns.items():
        column = _OTHER_NAMES.get(keyword(ours)) or column_of(ours)
        column = column or parse_role(ours) or column_of(_numbered(ours)[0]) or keyword(ours)
        if column not in (*SPELLINGS, *_NAMED_ONLY, *ROLES):
            unlisted = (*ROLE_COLUMNS[1:], *OPTION_COLUMNS, "entity")
            names = [name for name in SPELLINGS if name not in unlisted]
            raise UserError(
                f"--columns: {ours!r} in {theirs}={ours} is none of our columns. Write the file's heading "
                f"first, then one of: {', '.join([*names, *_NAMED_ONLY, *ROLES])}."
            )
        checked[theirs] = column
    return checked


def missing_columns(columns: Collection[str]) -> list[str]:
    """What the nearest layout lacks; nothing if the columns make a layout."""
    present = {*columns, "identity"} if any(name in columns for name in PERSON_COLUMNS) else set(columns)
    missing = [column for column in ("identity", "attribute", "value") if column not in present]
    if present & {"question", "opening", "text", "messages"} or not missing:
        return []
    return missing if "answer" not in present and present & {"attribute", "value"} else ["question"]


def quoted(header: Collection[object]) -> str:
    return ", ".join(repr(str(heading)[:40]) for heading in list(header)[:20] if heading != "") or "none"


class RowPart(NamedTuple):
    """The cells of one fact. A row has several under question_1 and question_2, or member and nonmember."""

    positions: dict[str, list[int]]
    unshared: list[int]
    role: Role | None = None


@dataclass(frozen=True)
class Layout:
    positions: dict[str, list[int]]  # of each of our columns in the header
    guessed: frozenset[str]  # the columns that neither --columns nor one of our own spellings names
    parts: list[RowPart]
    doubled: object = None  # a heading whose column occurs twice

    @property
    def is_whole(self) -> bool:
        return not missing_columns(self.positions)


class Headings:
    """Reads the headers of one file. With `verbatim`, questions and options are not tidied."""

    def __init__(self, given: Mapping[str, str] | None = None, verbatim: bool = False) -> None:
        self.verbatim = verbatim
        self._given: dict[str, tuple[str, str]] = {}
        self._roles: dict[tuple[str, str | None], Role] = {}
        for theirs, ours in checked_columns(given or {}).items():
            if role := parse_role(ours):  # of a column of documents, or of the rows with one label: label:1
                heading, colon, label = theirs.partition(":")
                self._roles[_bare(heading), _label(label) if colon else None] = role
                theirs, ours = heading, "role" if colon else "text"
            self._given[_bare(theirs)] = theirs, ours
        self._meanings = MEANINGS | {key: (ours, -1) for key, (_, ours) in self._given.items()}
        self.seen: dict[str, None] = {}  # the headings of its tables, as an ordered set
        self.layout = lru_cache(maxsize=1024)(self._layout)

    def unseen(self, header: Collection[object]) -> list[str]:
        """The headings in --columns that are not in the header."""
        present = {key for heading in header for key in (_bare(heading), _numbered(heading)[0])}
        return [theirs for key, (theirs, _) in self._given.items() if key not in present]

    def given(self, heading: object) -> str | None:
        return self._given.get(_bare(heading), ("", None))[1] if self._given else None

    def role_of(self, heading: object) -> Role | None:
        """Of all that stands under this heading or key."""
        return self._roles.get((_bare(heading), None)) or parse_role(_bare(heading).removesuffix("text"))

    def role_of_label(self, heading: object, label: str) -> Role | None:
        return self._roles.get((_bare(heading), _label(label))) if self._roles else None

    def require_layout(
        self, header: Sequence[object], where: str, shown: Collection[object] | None = None
    ) -> None:
        layout = self.layout(tuple(header))
        if missing := missing_columns(layout.positions):
            unseen = self.unseen(shown or header)
            raise UserError(
                f"{where}: no column named {' or '.join(map(repr, missing))}; found {quoted(shown or header)}"
                + (f", and not {quoted(unseen)} of --columns" if unseen else "")
                + ". Name the columns identity, attribute and value, or question and answer; "
                "or say which they are with --columns THEIRS=question,THEIRS=answer."
            )
        refuse_doubled(layout.doubled, where)

    def _layout(self, header: tuple[object, ...]) -> Layout:
        keys = list(map(_bare, header))
        numbers = {
            position: numbered
            for position, heading in enumerate(header)
            if keys[position] not in self._meanings and (numbered := _numbered(heading))[0]
        }
        by_column, doubled = self._known_positions(header, keys, numbers)
        certain = dict(by_column)
        free = {
            key: position for position, key in reversed(list(enumerate(keys))) if key not in self._meanings
        }
        # These are ours, but some layouts give them another meaning.
        for column, key in (("question", "prompt"), ("attribute", "attribute"), ("label", "label")):
            if column in by_column and keys[by_column[column][0]] == key and key not in self._given:
                free[key] = by_column[column][0]
        stems: dict[str, list[int]] = {}
        for position in sorted(numbers, key=numbers.__getitem__):
            if numbers[position][0] not in self._given:
                stems.setdefault(numbers[position][0], []).append(position)
        _Guess(by_column, free, stems).complete()
        if missing_columns(by_column):
            texts = sorted(position for key, position in free.items() if self.role_of(key))
            if len({self.role_of(keys[position]) for position in texts}) > 1:
                by_column["text"] = texts
        guessed = frozenset(column for column in by_column if by_column[column] != certain.get(column))
        return Layout(by_column, guessed, self._parts(header, by_column, numbers), doubled)

    def _known_positions(
        self, header: tuple[object, ...], keys: list[str], numbers: dict[int, tuple[str, int]]
    ) -> tuple[dict[str, list[int]], object]:
        """Where each column has its best spelling, and a heading that occurs twice, if any."""
        ranked: dict[tuple[str, int], dict[str, int]] = {}
        doubled = None
        for position in sorted(range(len(keys)), key=lambda position: numbers.get(position, ("", -1))[1]):
            key, is_numbered = keys[position], position in numbers
            column, rank = self._meanings.get(numbers[position][0] if is_numbered else key, ("unused", 0))
            gathers = column in LIST_COLUMNS or (rank < 0 and column in _NUMBERED_COLUMNS)
            if column == "unused" or (is_numbered and not gathers):
                continue
            alike = ranked.setdefault((column, min(rank, 0) if gathers else rank), {})
            if key in alike or (alike and not (gathers and (is_numbered or column != "question"))):
                doubled = header[position]
            else:
                alike[key] = position
        best_last = sorted(ranked, reverse=True)
        return {column: list(ranked[column, rank].values()) for column, rank in best_last}, doubled

    def _parts(
        self, header: tuple[object, ...], by_column: dict[str, list[int]], numbers: dict[int, tuple[str, int]]
    ) -> list[RowPart]:
        lead = next((column for column in _LEAD_COLUMNS if column in by_column), None)
        if lead is None:
            return [RowPart(by_column, [])]
        roles = [self.role_of(header[position]) if lead == "text" else None for position in by_column[lead]]
        if len(roles) == 1:
            return [RowPart(by_column, [], roles[0])]
        by_number: dict[int | None, dict[str, list[int]]] = {}
        for column in (column for column in by_column if column != lead):
            for position in by_column[column]:
                number = numbers[position][1] if position in numbers and column in _NUMBERED_COLUMNS else None
                by_number.setdefault(number, {}).setdefault(column, []).append(position)
        shared, parts = by_number.get(None, {}), []
        for position, role in zip(by_column[lead], roles, strict=True):
            unshared = by_number.get(numbers.get(position, ("", -1))[1], {}) | {lead: [position]}
            parts.append(RowPart(shared | unshared, [p for group in unshared.values() for p in group], role))
        return parts


class _Guess:
    """Fills the gaps in `by_column`, our columns' positions, from those of the other headings.

    `free` has them by their whole heading, and `stems` the numbered ones by what comes before the number.
    """

    def __init__(
        self, by_column: dict[str, list[int]], free: dict[str, int], stems: dict[str, list[int]]
    ) -> None:
        self.by_column, self.free, self.stems = by_column, free, stems

    def complete(self) -> None:
        if not self.has("identity", "name") and not self.take("subject", _SUBJECTS):
            self.take("identity", "person_key")
        if not self.has("question", "opening", "text", "messages") and not self.take("question", "question"):
            self.take("attribute", "attribute")
        if not self.has("answer", "answers") or len(self.by_column.get("question", ())) > 1:
            self.take("value", "value")
        if not self.has("value") and not self.has("question", "opening", "text", "messages"):
            self.triple()
        self.take("asked", "asked")
        if self.has("value") and self.has("attribute") and not self.has("question"):
            return
        self.options()
        if self.has("value"):
            self.take("answer", "answer")
        elif not self.has("answer", "answers", "text", "messages"):
            self.answer()
        if not self.has("question", "opening", "text", "messages"):
            self.question()
        if not missing_columns(self.by_column):
            self.take("system", "system")

    def triple(self) -> None:
        is_asked = self.offers(f"{_QUESTIONS} {_OPENINGS}")
        if not is_asked and (self.has("attribute") or self.offers("predicate property")):
            self.take("attribute", "predicate property")
            self.take("value", _OBJECTS)

    def options(self) -> None:
        if self.has("option1") or self.take("options", _OPTION_LISTS):
            self.take("option_labels", _OPTION_LABELS)
            return
        # Beside a column that says which is right, answer_1 and answer_2 are not all right.
        is_marked = self.offers(f"{_RIGHT_OPTIONS} {_RIGHT_ANSWERS}")
        for prefix in (*_OPTION_PREFIXES, *["answer"] * is_marked):
            for marks in ("abcdefghij", range(1, 11)) if prefix else ("abcdefghij",):
                keys = [f"{prefix}{mark}" for mark in marks]
                if keys[0] in self.free and keys[1] in self.free:
                    all(self.take(column, key) for column, key in zip(OPTION_COLUMNS, keys, strict=True))
                    return

    def answer(self) -> None:
        if self.has("options", "option1") and self.take("answer", _RIGHT_OPTIONS):
            return
        may_be_open = self.has("opening") or self.offers(f"prompt {_OPENINGS}")
        # In ROME's known facts, the attribute is the word that completes the prompt.
        values = f"{_OBJECTS} ground_truth target attribute" if self.has("subject") else _OBJECTS
        if self.take("answers", _ANSWER_LISTS) or (self.offers("output") and self.take("answer", "output")):
            pass
        elif may_be_open and (self.take("answer", _CONTINUATIONS) or self.take("value", values)):
            if "prompt" in self.free or not self.has("question"):
                self.take("opening", f"prompt {_OPENINGS}")
        elif self.offers("text") and self.take("answer", "labels"):  # KnowUnDo
            pass
        elif not (self.take("answer", f"{_ANSWERS} {_OBJECTS} answer") or self.take("messages", _CHATS)):
            return
        self.take("wrong_answers", _EDITS)
        self.take("paraphrased_question", "rephrase rephrase_prompt paraphrase_prompts")

    def question(self) -> None:
        if not self.has("answer", "answers", "value"):
            self.take("text", _TEXTS)
        elif self.offers("instruction") and not self.offers("query"):  # Alpaca
            self.take("question", "instruction")
            self.take("input", "input")
        elif self.offers("input") and not self.offers("query src"):
            self.take("question", "input")
            self.take("id", "id")  # LUME tells its running texts by their ids
        elif not self.take("question", _QUESTIONS):
            self.take("opening", _OPENINGS)

    def has(self, *columns: str) -> bool:
        return any(column in self.by_column for column in columns)

    def offers(self, headings: str) -> bool:
        return any(key in self.free for key in _keys(headings))

    def take(self, column: str, headings: str) -> bool:
        """Give the column the first of the headings that is free. Whether there now is such a column."""
        key = next((key for key in _keys(headings) if key in self.free), None)
        stem = next((key for key in _keys(headings) if len(self.stems.get(key, ())) > (len(key) == 1)), None)
        if key is not None and column not in self.by_column:
            positions = [self.free.pop(key)]
            for other in [other for other, taken in self.by_column.items() if taken == positions]:
                del self.by_column[other]
            self.by_column[column] = positions
        elif stem is not None and column in _NUMBERED_COLUMNS and column not in self.by_column:
            self.by_column[column] = self.stems.pop(stem)
        return column in self.by_column


@lru_cache
def _keys(headings: str) -> list[str]:
    return [keyword(heading) for heading in headings.split()]


def _bare(heading: object) -> str:
    return "" if heading is None else keyword(str(heading)) or str(heading).strip()


def _numbered(heading: object) -> tuple[str, int]:
    """What comes before a heading's final number, and that number. After a dot, it is a key or a copy."""
    number = re.search(r"(?<![\d.])(\d{1,6})\W*$", str(heading)[-20:])
    digits = _bare(number[1]) if number else ""
    return (_bare(heading).removesuffix(digits), int(digits)) if digits else ("", -1)


def _label(text: str) -> str:
    return text.strip().casefold().removesuffix(".0")
