"""From files to one set of facts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, FactSet, Role
from unlearnscope.facts.read.consistency import (
    commonest_system,
    drop_repeats,
    join_spellings,
    note_shared_identities,
    refuse_two_roles,
)
from unlearnscope.facts.read.formats import read_tables
from unlearnscope.facts.read.formats.text_encoding import check_encoding
from unlearnscope.facts.read.headings import Headings, quoted
from unlearnscope.facts.read.row_roles import roles_of_parts, table_roles
from unlearnscope.facts.read.rows import FactEntry, table_entries


@dataclass(frozen=True)
class FactFile:
    path: Path
    role: Role | None = None  # of all its facts
    identities: int | None = None  # keep only the first so many
    facts_per_identity: int | None = None  # keep only the first so many of each
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the file's heading to our column
    encoding: str | None = None  # of a text file; detected if not given


def read_facts(files: Sequence[FactFile], rows_per_identity: int | None = None) -> FactSet:
    """Read the files in order. In a file with no identities, each run of `rows_per_identity` rows is one."""
    _check_arguments(files, rows_per_identity)
    notes: list[str] = []
    sources = _sources([Path(file.path) for file in files])
    headings = [Headings(file.columns) for file in files]
    contents = [_read_file(*each, notes) for each in zip(files, sources, headings, strict=True)]
    _refuse_unseen_headings(headings)
    as_read = [entry for parts in contents for part in parts for entry in part]
    join_spellings(as_read, notes)
    namer = IdentityNamer({entry.fact.identity for entry in as_read})
    entries: list[FactEntry] = []
    for file, source, parts in zip(files, sources, contents, strict=True):
        for part in parts:
            give_identities(part, rows_per_identity, namer, notes)
        kept = keep_first(
            [entry for part in parts for entry in part], file.identities, file.facts_per_identity
        )
        if file.identities and (count := len({entry.fact.identity for entry in kept})) < file.identities:
            notes.append(f"{source} has only {count:,} of the {file.identities:,} identities asked for.")
        entries += kept
    refuse_two_roles(entries)
    entries = drop_repeats(entries, notes)
    note_shared_identities(entries, notes)
    system = commonest_system(entries, notes)
    return FactSet(tuple(entry.fact for entry in entries), tuple(notes), system)


def _check_arguments(files: Sequence[FactFile], rows_per_identity: int | None) -> None:
    if not files:
        raise UserError("No fact file was given. Name at least one.")
    counts = [("rows per identity", rows_per_identity)]
    for file in files:
        if file.role is not None and file.role not in ROLES:
            raise UserError(f"{file.path}: the role {file.role!r} is unknown. Use retain, forget or unseen.")
        if file.encoding:
            check_encoding(file.encoding)
        counts += [("identities", file.identities), ("facts per identity", file.facts_per_identity)]
    for what, count in counts:
        if count is not None and count < 1:
            raise UserError(f"The number of {what} is {count}. Give 1 or more, or leave it out.")


def _refuse_unseen_headings(headings: list[Headings]) -> None:
    """One mapping serves files of different layouts, so a heading need be in only one of them."""
    seen = {heading: None for each in headings for heading in each.seen}
    if unseen := [heading for each in headings for heading in each.unseen(seen)]:
        raise UserError(
            f"--columns names {unseen[0]!r}, which no file has; found {quoted(seen)}. "
            "Write the file's heading first, as in THEIRS=question."
        )


def _sources(paths: list[Path]) -> list[str]:
    """What messages call the files: their names, with folders only where two names are alike."""
    counts = Counter(path.name for path in paths)
    return [path.name if counts[path.name] == 1 else str(path) for path in paths]


def _read_file(file: FactFile, source: str, headings: Headings, notes: list[str]) -> list[list[FactEntry]]:
    """The entries of each table in the file."""
    path = Path(file.path)
    tables = read_tables(path, source, notes, headings, file.encoding)
    return [
        table_entries(table, table_roles(table, given, path, notes), notes)
        for table, given in zip(tables, roles_of_parts(tables, file.role, source), strict=True)
    ]


class IdentityNamer:
    """Names such as forget-001. They hold no file name, so a moved file still finds its cached results."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._counts: Counter[str] = Counter()

    def name(self, group: list[FactEntry]) -> None:
        roles = {entry.fact.role for entry in group}
        prefix = (roles.pop() if len(roles) == 1 else None) or "identity"
        while True:
            self._counts[prefix] += 1
            identity = f"{prefix}-{self._counts[prefix]:03d}"
            if identity not in self._taken:
                break
        for entry in group:
            entry.fact = replace(entry.fact, identity=identity)


def give_identities(
    entries: list[FactEntry], rows_per_identity: int | None, namer: IdentityNamer, notes: list[str]
) -> None:
    """Name the identities of one table's entries, unless it has its own."""
    source = entries[0].source
    if entries[0].has_own_identity:
        if rows_per_identity:
            notes.append(f"{source} names its identities, so rows per identity does not apply to it.")
        return
    size = rows_per_identity or 1
    starts = [index for index, entry in enumerate(entries) if not entry.follows]  # a chat is one row
    for start, end in pairwise([*starts[::size], len(entries)]):
        namer.name(entries[start:end])
    if rows_per_identity is None:
        notes.append(
            f"{source} gives no identities, so each row counts as its own. If rows share a person, the folds "
            "leak (the classifier is tested on people it was trained on) and intervals are too narrow. "
            "Add an identity column or name one with --columns, "
            "or give --rows-per-identity N if each run of N rows is one person."
        )
    elif left_over := len(starts) % size:
        notes.append(
            f"{source}: the last identity has only {left_over} of {size} rows. "
            "Check the number of rows per identity, and that no row is missing."
        )


def keep_first(
    entries: list[FactEntry], identities: int | None, facts_per_identity: int | None
) -> list[FactEntry]:
    counts: Counter[str] = Counter()
    kept = []
    for entry in entries:
        identity = entry.fact.identity
        if identity in counts or identities is None or len(counts) < identities:
            counts[identity] += 1
            if facts_per_identity is None or counts[identity] <= facts_per_identity:
                kept.append(entry)
    return kept
