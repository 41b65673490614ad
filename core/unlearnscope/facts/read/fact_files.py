"""From files to one set of facts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, UNASSIGNED, FactSet, StatedRole, UnassignedRow
from unlearnscope.facts.read.consistency import (
    commonest_system,
    drop_repeats,
    join_spellings,
    note_shared_identities,
    refuse_two_roles,
)
from unlearnscope.facts.read.formats import read_tables
from unlearnscope.facts.read.headings import Headings, quoted
from unlearnscope.facts.read.row_roles import roles_of_parts, table_roles
from unlearnscope.facts.read.rows import FactEntry, table_entries

_Identities = Mapping[StatedRole | None, Iterator[str]]  # those not yet given out, by role


@dataclass(frozen=True)
class FactFile:
    path: Path
    role: StatedRole | None = None  # of all its facts
    identities: int | None = None  # keep only the first so many
    facts_per_identity: int | None = None  # keep only the first so many of each
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # the file's heading to our column
    encoding: str | None = None  # of a text file; detected if not given


def read_facts(files: Sequence[FactFile], rows_per_identity: int | None = None) -> FactSet:
    """Read the files in order. In a file with no identities, each run of `rows_per_identity` rows is one."""
    if not files:
        raise UserError("No fact file was given. Name at least one.")
    if rows_per_identity is not None and rows_per_identity < 1:
        raise UserError(f"The number of rows per identity is {rows_per_identity}. Give 1 or more, or none.")
    notes: list[str] = []
    sources = _sources([Path(file.path) for file in files])
    headings = [Headings(file.columns) for file in files]
    contents = [_read_file(*each, notes) for each in zip(files, sources, headings, strict=True)]
    _refuse_unseen_headings(headings)
    as_read = [entry for parts in contents for part in parts for entry in part]
    # Facts with roles must be read as they would be alone. So their spellings win, and only they take names.
    join_spellings(sorted(as_read, key=lambda entry: entry.unassigned), notes)
    taken = {entry.fact.identity for entry in as_read if not entry.unassigned}
    free: _Identities = {
        **{role: _free_identities(role or "identity", taken) for role in (*ROLES, None)},
        UNASSIGNED: _free_identities(UNASSIGNED, {entry.fact.identity for entry in as_read}),
    }
    entries: list[FactEntry] = []
    unassigned: list[FactEntry] = []
    for file, source, parts in zip(files, sources, contents, strict=True):
        for part in parts:
            give_identities(part, rows_per_identity, free, notes)
        for wanted, into in ((False, entries), (True, unassigned)):
            of_file = [entry for part in parts for entry in part if entry.unassigned == wanted]
            into += (kept := keep_first(of_file, file.identities, file.facts_per_identity))
            if file.identities and 0 < (people := len({e.fact.identity for e in kept})) < file.identities:
                notes.append(f"{source} has only {people:,} of the {file.identities:,} identities asked for.")
    refuse_two_roles(entries)
    entries = drop_repeats(entries, notes)
    note_shared_identities([*entries, *unassigned], notes)
    system = commonest_system(entries, notes)
    if rows := _unassigned_rows(unassigned):
        notes.append(
            f"{len(rows):,} unassigned fact(s) only get a predicted role, and take no part in the verdict."
        )
    return FactSet(tuple(entry.fact for entry in entries), tuple(notes), system, rows)


def _unassigned_rows(entries: list[FactEntry]) -> tuple[UnassignedRow, ...]:
    """Repeats stay, as every row is owed its prediction."""
    starts = [index for index, entry in enumerate(entries) if not entry.later_passage]
    return tuple(
        UnassignedRow(
            entries[start].row_id,
            entries[start].spelling or entries[start].fact.identity,
            tuple(entry.fact for entry in entries[start:end]),
        )
        for start, end in pairwise([*starts, len(entries)])
    )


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


def _free_identities(prefix: str, taken: set[str]) -> Iterator[str]:
    """Such as forget-001. They hold no file name, so a moved file still finds its cached results."""
    return (identity for number in count(1) if (identity := f"{prefix}-{number:03d}") not in taken)


def give_identities(
    entries: list[FactEntry], rows_per_identity: int | None, free: _Identities, notes: list[str]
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
        roles = {entry.fact.role for entry in entries[start:end] if not entry.unassigned}
        identity = next(free[UNASSIGNED if not roles else roles.pop() if len(roles) == 1 else None])
        for entry in entries[start:end]:
            entry.fact = replace(entry.fact, identity=identity)
    if rows_per_identity is None and all(entry.unassigned for entry in entries):
        notes.append(f"{source} gives no identities, so each row is predicted on its own.")
    elif rows_per_identity is None:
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
