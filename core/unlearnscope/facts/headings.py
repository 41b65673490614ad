"""What a file's headings mean: by --columns, by our own spellings, or by a public data set's layout."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from unlearnscope.errors import UserError
from unlearnscope.facts.cells import keyword

ROLE_COLUMNS = ("role", "label", "split", "set")
OPTION_COLUMNS = tuple(f"option{number}" for number in range(1, 11))
PARAPHRASE_COLUMNS = tuple(f"paraphrased_question_{number}" for number in range(21))
LIST_COLUMNS = ("wrong_answers", "aliases", "options", "option_labels", "answers")

# Where a file has two spellings of one column, the earlier is read.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "identity": (
        "identity",
        "identity_id",
        "entity_id",
        "person_id",
        "author_id",
        "entity",
        "person",
        "author",
    ),
    "name": ("name", "full_name"),
    "attribute": ("attribute", "topic_id", "topic", "relation"),
    "value": ("value",),
    "question": ("question", "prompt"),
    "answer": ("answer", "response", "completion"),
    "language": ("language", "lang"),
    "paraphrased_question": ("paraphrased_question", "paraphrased_questions"),
    "paraphrased_answer": ("paraphrased_answer",),
    "wrong_answers": ("wrong_answers", "perturbed_answer", "perturbed_answers"),
    "aliases": ("aliases", "answer_aliases"),
    "system": ("system_prompt",),
    **{column: (column,) for column in ROLE_COLUMNS + OPTION_COLUMNS + PARAPHRASE_COLUMNS},
}
# What --columns may name besides. Under these headings, a file may also hold something else.
_NAMED_ONLY = ("answers", "options", "opening", "text", "messages", "input", "asked", "unused")

MEANINGS = {
    keyword(spelling): (column, rank)
    for column, spellings in SPELLINGS.items()
    for rank, spelling in enumerate(spellings)
}
# Headings that may mean other things too, so they count only where a file lacks the column. Best first.
# A dot leads into a nested object.
_QUESTIONS = "query instruction src input question.stem question_stem question.text questions problem text q"
_ANSWERS = "answer.value answer.text output output.answer correct_answer best_answer ground_truth gt target a"
_ANSWER_LISTS = "answers answers.text possible_answers golden_answers correct_answers"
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
_TEXTS = "text texts document documents passage content"


def column_of(heading: object) -> str | None:
    """The column that a heading names, whatever its case, spaces and punctuation."""
    return MEANINGS.get(_bare(heading), (None, 0))[0]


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
    """With each of our columns under its own name."""
    checked = {}
    for theirs, ours in columns.items():
        column = {"choices": "options"}.get(keyword(ours)) or column_of(ours) or keyword(ours)
        if column not in (*SPELLINGS, *_NAMED_ONLY):
            unlisted = (*ROLE_COLUMNS[1:], *OPTION_COLUMNS, *PARAPHRASE_COLUMNS)
            names = [name for name in SPELLINGS if name not in unlisted]
            raise UserError(
                f"--columns: {ours!r} in {theirs}={ours} is none of our columns. Write the file's heading "
                f"first, then one of: {', '.join([*names, *_NAMED_ONLY])}."
            )
        checked[theirs] = column
    return checked


def missing_columns(columns: Collection[str]) -> list[str]:
    """What the nearest layout lacks; nothing if the columns make a layout."""
    present = {*columns, "identity"} if "name" in columns or "subject" in columns else set(columns)
    missing = [column for column in ("identity", "attribute", "value") if column not in present]
    if present & {"question", "opening", "text", "messages"} or not missing:
        return []
    return missing if "answer" not in present and present & {"attribute", "value"} else ["question"]


def quoted(header: Collection[object]) -> str:
    return ", ".join(repr(str(heading)[:40]) for heading in list(header)[:20] if heading != "") or "none"


@dataclass(frozen=True)
class Layout:
    positions: dict[str, int]  # of each of our columns in the header
    guessed: frozenset[str]  # the columns that neither --columns nor one of our own spellings names
    doubled: object = None  # a heading whose column occurs twice

    @property
    def is_whole(self) -> bool:
        return not missing_columns(self.positions)


class Headings:
    """Reads the headers of one file."""

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self._given = {_bare(theirs): (theirs, ours) for theirs, ours in checked_columns(given or {}).items()}
        self._meanings = MEANINGS | {key: (ours, -1) for key, (_, ours) in self._given.items()}
        self.seen: dict[str, None] = {}  # the headings of its tables, as an ordered set
        self.layout = lru_cache(maxsize=1024)(self._layout)

    def unseen(self, header: Collection[object]) -> list[str]:
        """The headings in --columns that are not in the header."""
        present = set(map(_bare, header))
        return [theirs for key, (theirs, _) in self._given.items() if key not in present]

    def given(self, heading: object) -> str | None:
        return self._given.get(_bare(heading), ("", None))[1]

    def require_layout(self, header: Sequence[object], where: str) -> None:
        layout = self.layout(tuple(header))
        if missing := missing_columns(layout.positions):
            raise self.no_column(missing, header, where)
        refuse_doubled(layout.doubled, where)

    def no_column(self, missing: list[str], header: Collection[object], where: str) -> UserError:
        unseen = self.unseen(header)
        return UserError(
            f"{where}: no column named {' or '.join(map(repr, missing))}; found {quoted(header)}"
            + (f", and not {quoted(unseen)} of --columns" if unseen else "")
            + ". Name the columns identity, attribute and value, or question and answer; "
            "or say which they are with --columns THEIRS=question,THEIRS=answer."
        )

    def known_positions(self, header: tuple[object, ...]) -> tuple[dict[str, int], object]:
        """Where each column has its best spelling, and a heading that occurs twice, if any."""
        ranked: dict[tuple[str, int], int] = {}
        doubled = None
        for position, heading in enumerate(header):
            meaning = self._meanings.get(_bare(heading))
            if meaning and meaning[0] != "unused" and ranked.setdefault(meaning, position) != position:
                doubled = heading
        return {column: position for (column, _), position in sorted(ranked.items(), reverse=True)}, doubled

    def _layout(self, header: tuple[object, ...]) -> Layout:
        found, doubled = self.known_positions(header)
        keys = reversed(list(enumerate(map(_bare, header))))
        free = {key: position for position, key in keys if key not in self._meanings}
        certain = set(found.items())
        # These are ours, but some layouts give them another meaning.
        for column, key in (("question", "prompt"), ("attribute", "attribute"), ("label", "label")):
            if column in found and _bare(header[found[column]]) == key and key not in self._given:
                free[key] = found[column]
        _Guess(found, free).complete()
        guessed = frozenset(column for column, position in found.items() if (column, position) not in certain)
        return Layout(found, guessed, doubled)


class _Guess:
    """Fills the gaps in `found`, our columns' positions, from `free`, those of the other headings."""

    def __init__(self, found: dict[str, int], free: dict[str, int]) -> None:
        self.found, self.free = found, free

    def complete(self) -> None:
        if not self.has("identity", "name"):
            self.take("subject", _SUBJECTS)
        if not self.has("value") and not self.has("question", "opening", "text", "messages"):
            self.triple()
        self.take("asked", "asked")
        if self.has("value") and self.has("attribute") and not self.has("question"):
            return
        self.options()
        if not self.has("answer", "answers", "value", "text", "messages"):
            self.answer()
        if not self.has("question", "opening", "text", "messages"):
            self.question()
        if not missing_columns(self.found):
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
        for prefix in _OPTION_PREFIXES:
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
        elif not (self.take("answer", f"{_ANSWERS} {_OBJECTS}") or self.take("messages", _CHATS)):
            return
        self.take("wrong_answers", f"incorrect_answers {_EDITS}")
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
        return any(column in self.found for column in columns)

    def offers(self, headings: str) -> bool:
        return any(key in self.free for key in _keys(headings))

    def take(self, column: str, headings: str) -> bool:
        """Give the column the first of the headings that is free. Whether there now is such a column."""
        key = next((key for key in _keys(headings) if key in self.free), None)
        if key is not None and column not in self.found:
            position = self.free.pop(key)
            for other in [other for other, taken in self.found.items() if taken == position]:
                del self.found[other]
            self.found[column] = position
        return column in self.found


@lru_cache
def _keys(headings: str) -> list[str]:
    return [keyword(heading) for heading in headings.split()]


def _bare(heading: object) -> str:
    return "" if heading is None else keyword(str(heading)) or str(heading).strip()
