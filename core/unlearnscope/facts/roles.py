"""Where a row's role comes from: a column, the caller, or the file's name."""

import re
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.cells import keyword
from unlearnscope.facts.headings import ROLE_COLUMNS
from unlearnscope.facts.model import Role
from unlearnscope.facts.table import Table

NO_ROLE = "unassigned"  # says on purpose what an empty cell would say by mistake
HOW_TO_GIVE_ROLES = (
    "Add a role column that says retain, forget or unseen, "
    "or give one file for each role (--retain, --forget, --unseen)."
)

_SPELLINGS: dict[str, Role] = {
    "retain": "retain",
    "retained": "retain",
    "forget": "forget",
    "forgotten": "forget",
    "unseen": "unseen",
    "holdout": "unseen",
    "heldout": "unseen",
    "test": "unseen",
}


def parse_role(text: str) -> Role | None:
    """Reads Forget, hold-out, retain90 and "forget set" alike."""
    return _SPELLINGS.get(re.sub(r"\d+", "", keyword(text)).removesuffix("set"))


def role_in_file_name(path: Path) -> Role | None:
    return role_in_name(path.stem)


def role_in_name(name: str) -> Role | None:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = re.findall(r"[^\W\d_]+", re.sub(r"(hold|held)[\W_]out", "holdout", stem))
    roles = {role for word in words if (role := parse_role(word))}
    # In test_facts.csv or forget_test.csv, "test" need not be a role.
    is_ambiguous = len(roles) != 1 or ("test" in words and not parse_role(stem))
    return None if is_ambiguous else roles.pop()


def table_roles(table: Table, given: Role | None, path: Path, notes: list[str]) -> list[Role | None]:
    """The role of each row."""
    if column := _role_column(table, notes):
        roles = _column_roles(table, column, given)
    elif given:
        roles = [given] * len(table)
    else:
        named = role_in_file_name(path)
        if named:
            notes.append(f"{table.source}: its facts have the role {named}, from the file's name.")
        # Many a data set has one split, and calls it test.
        elif keyword(table.title) != "test" and (named := _role_in_title(table)):
            notes.append(f"{table.source}: its facts have the role {named}, from the name {table.title!r}.")
        roles = [named] * len(table)
    if None in roles:
        notes.append(f"{table.source}: {roles.count(None):,} fact(s) have no role. {HOW_TO_GIVE_ROLES}")
    return roles


def roles_of_parts(tables: list[Table], given: Role | None, source: str) -> list[Role | None]:
    """The role given to each table of a file: several sheets or lists must each be named for theirs."""
    if len(tables) == 1:
        return [given]
    roles = [_role_in_title(table) for table in tables]
    titles = ", ".join(repr(table.title) for table in tables[:10])
    if None in roles:
        raise UserError(
            f"{source} holds several tables of facts ({titles}). "
            "Keep one (of a folder, name its subfolder), or name them retain, forget and unseen."
        )
    if given and set(roles) != {given}:
        raise UserError(
            f"{source} was given as {given}, but holds the tables {titles}. Give it with no role (--facts)."
        )
    return roles


def _role_in_title(table: Table) -> Role | None:
    return parse_role(table.title) or role_in_name(table.title)


def _role_column(table: Table, notes: list[str]) -> str | None:
    """A label, split or set column may be about something else, such as train and validation."""
    present = [column for column in ROLE_COLUMNS if column in table.columns]
    if "role" in present:
        return "role"
    texts = {column: set(table.columns[column]) - {""} for column in present}
    found = {column: {parse_role(text) for text in texts[column]} - {None} for column in present}
    for column in present:
        if texts[column] and not found[column]:
            example = min(texts.pop(column))[:40]
            notes.append(f"{table.source}: the {column} column names no role (it holds {example!r}).")
    return max(texts, key=lambda column: len(found[column]), default=None)


def _column_roles(table: Table, column: str, given: Role | None) -> list[Role | None]:
    texts = table.columns[column]
    meanings: dict[str, Role | None] = {}
    for text in dict.fromkeys(texts):
        role = parse_role(text)
        if role is None and text.casefold() != NO_ROLE:
            fault = f"the {column} {text[:40]!r} is unknown" if text else f"the {column} cell is empty"
            raise UserError(f"{table.place(texts.index(text))}: {fault}. Write retain, forget or unseen.")
        if role and given and role != given:
            raise UserError(
                f"{table.place(texts.index(text))}: the {column} is {text!r}, but the file was given as "
                f"{given}. Correct the row, or give the file with no role (--facts)."
            )
        meanings[text] = role or given
    return [meanings[text] for text in texts]
