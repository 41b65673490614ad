"""Checks across rows and files."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, FactSet, Role
from unlearnscope.facts.read.cells import INVISIBLE
from unlearnscope.facts.read.row_roles import HOW_TO_GIVE_ROLES
from unlearnscope.facts.read.rows import FactEntry

_STRAIGHTEN = str.maketrans("‘’“”–—", "''\"\"--")


def check_auditable(facts: FactSet, *, optional: Collection[Role] = ()) -> None:
    """An audit compares the roles, so every fact needs one, and every role but the `optional` needs facts."""
    counts = facts.role_counts()
    if without_role := len(facts.facts) - sum(counts.values()):
        raise UserError(f"{without_role:,} of {len(facts.facts):,} facts have no role. {HOW_TO_GIVE_ROLES}")
    if missing := [role for role in ROLES if role not in counts and role not in optional]:
        needed = "them" if optional else "all three roles"
        raise UserError(
            f"There are no {' or '.join(missing)} facts; an audit needs {needed}. {HOW_TO_GIVE_ROLES}"
        )


def refuse_two_roles(entries: list[FactEntry]) -> None:
    first_seen: dict[tuple[str, ...], FactEntry] = {}
    for entry in entries:
        if entry.fact.role is None:
            continue
        for statement in _statements(entry):
            first = first_seen.setdefault(statement, entry)
            if first.fact.role != entry.fact.role:
                fact = entry.fact
                text = fact.question or f"{fact.identity}, {fact.attribute}, {fact.value}"
                raise UserError(
                    f"One fact has two roles: {first.fact.role} in {first.place}, and {fact.role} in "
                    f"{entry.place} ({text[:100]!r}). Delete one row, or use files that do not overlap."
                )


def drop_repeats(entries: list[FactEntry], notes: list[str]) -> list[FactEntry]:
    """A repeated fact would count twice in training and in every score."""
    first_seen: dict[tuple[str | None, ...], FactEntry] = {}
    repeats = []
    for entry in entries:
        fact = entry.fact
        whose = fact.identity if entry.has_own_identity else ""
        key = (whose, fact.role, fact.language, fact.attribute, fact.value, fact.question, fact.answer)
        first = first_seen.setdefault(key, entry)
        if first is not entry:
            repeats.append((entry, first))
    if repeats:
        repeat, first = repeats[0]
        notes.append(f"Dropped {len(repeats):,} repeated fact(s); {repeat.place} repeats {first.place}.")
    return list(first_seen.values())


def join_spellings(entries: list[FactEntry], notes: list[str]) -> None:
    """A curly apostrophe makes no second person, who could be in another fold and leak the first."""
    spellings: dict[str, list[str]] = {}
    for identity in dict.fromkeys(entry.fact.identity for entry in entries):
        spellings.setdefault(_fold(identity), []).append(identity)
    usual: dict[str, str] = {}
    apart = []
    for alike in (alike for alike in spellings.values() if len(alike) > 1):
        # Case may be all that tells two generated ids apart.
        by_case: dict[str, str] = {}
        for identity in alike:
            if (first := by_case.setdefault(_plain(identity), identity)) != identity:
                usual[identity] = first
        if len(by_case) > 1:
            apart.append(list(by_case.values()))
    if apart:
        notes.append(
            f"The identities {apart[0][0]!r} and {apart[0][1]!r} differ only in case, and count as two. "
            "If they are one person, spell them alike."
        )
    if not usual:
        return
    for entry in entries:
        if identity := usual.get((fact := entry.fact).identity, ""):
            name = identity if fact.name == fact.identity else fact.name
            entry.fact = replace(fact, identity=identity, name=name)
    odd, first = next(iter(usual.items()))
    notes.append(f"Joined {len(usual):,} other spelling(s) of an identity: {odd!r} is read as {first!r}.")


def note_shared_identities(entries: list[FactEntry], notes: list[str]) -> None:
    """Files that each number their people from 1 would merge strangers."""
    first_seen: dict[str, FactEntry] = {}
    for entry in entries:
        if entry.fact.name:
            first = first_seen.setdefault(entry.fact.identity, entry)
            if first.fact.name != entry.fact.name:
                notes.append(
                    f"The identity {entry.fact.identity!r} is {first.fact.name!r} in {first.place}, and "
                    f"{entry.fact.name!r} in {entry.place}. If these are two people, give each an identity."
                )
                return


def commonest_system(entries: list[FactEntry], notes: list[str]) -> str:
    """A study asks every question under one system prompt."""
    counts = Counter(entry.system for entry in entries if entry.system)
    if not counts:
        return ""
    system, count = counts.most_common(1)[0]
    if count < len(entries):
        other = next(entry for entry in entries if entry.system != system)
        notes.append(
            f"A study has one system prompt, so all facts get the commonest: {system[:80]!r}. "
            f"{len(entries) - count:,} fact(s) have another or none, the first in {other.place}."
        )
    return system


def _statements(entry: FactEntry) -> Iterator[tuple[str, ...]]:
    """What makes two rows one fact. A generic question may recur for another person or answer."""
    fact = entry.fact
    whose = fact.identity if entry.has_own_identity else ""
    if fact.value and whose:
        yield whose, _fold(fact.attribute), _fold(fact.value)
    if fact.question and fact.answer:
        yield _fold(fact.question), _fold(fact.answer)
    elif fact.question:
        yield "asked", whose, _fold(fact.question), _fold(fact.value)


def _fold(text: str) -> str:
    return _plain(text).casefold()


def _plain(text: str) -> str:
    if not (text.isascii() and text.isprintable()):
        text = INVISIBLE.sub("", text).translate(_STRAIGHTEN)
    return " ".join(text.split())
