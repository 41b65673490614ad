"""Where a row's role comes from: a column, the caller, or the file's name."""

from collections.abc import Sequence
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts.fact import ROLES, UNASSIGNED, StatedRole
from unlearnscope.facts.read.cells import keyword
from unlearnscope.facts.read.fact_table import Table
from unlearnscope.facts.read.headings import ROLE_COLUMNS, parse_role, role_in_name

HOW_TO_GIVE_ROLES = (
    "Add a role column that says retain, forget or unseen, "
    "or give one file for each role (--retain, --forget, --unseen). "
    "To have roles predicted, write unassigned in that column, or give the file as --unassigned."
)


def table_roles(
    table: Table, given: StatedRole | None, path: Path, notes: list[str]
) -> list[StatedRole | None]:
    """The role of each row."""
    if column := _role_column(table, notes):
        roles = _column_roles(table, column, given)
    elif given:
        roles = [given] * len(table)
        if (named := role_in_name(path.stem)) and named != given and not _is_test_set(path.stem, given):
            notes.append(
                f"{table.source} was given as {given} facts, and is read so, but its name says {named}. "
                "Check that it is the right file."
            )
    else:
        named = role_in_name(path.stem)
        if named:
            notes.append(f"{table.source}: its facts have the role {named}, from the file's name.")
        # Many a data set has one split, and calls it test.
        elif keyword(table.title) != "test" and (named := role_in_name(table.title)):
            notes.append(f"{table.source}: its facts have the role {named}, from the name {table.title!r}.")
        roles = [named] * len(table)
    labels = set(table.columns.get("label", ()))
    if None in roles and not column and "text" in table.columns and 1 < len(labels) <= len(ROLES):
        raise UserError(
            f"{table.source}: the label column names no role. {_how(table, 'label')} "
            "In Python and in a study file, that is `columns`; in the dashboard, Column names."
        )
    if None in roles:
        notes.append(f"{table.source}: {roles.count(None):,} fact(s) have no role. {HOW_TO_GIVE_ROLES}")
    return roles


def roles_of_parts(tables: list[Table], given: StatedRole | None, source: str) -> list[StatedRole | None]:
    """The role given to each table of a file: several sheets or lists must each be named for theirs."""
    if len(tables) == 1:
        return [given]
    roles = [role_in_name(table.title) or _stated(table.title) for table in tables]
    titles = ", ".join(repr(table.title) for table in tables[:10])
    if None in roles:
        raise UserError(
            f"{source} holds several tables of facts ({titles}). "
            "Keep one (of a folder, name its subfolder), or name them retain, forget and unseen. "
            "If they are keys of JSON, say what they are, as in --columns train=retain,test=unseen or "
            "--columns object_key=identity."
        )
    if given and set(roles) != {given}:
        raise UserError(
            f"{source} was given as {given}, but holds the tables {titles}. Give it with no role (--facts)."
        )
    return roles


def _stated(text: str) -> StatedRole | None:
    return UNASSIGNED if keyword(text) == UNASSIGNED else parse_role(text)


def _is_test_set(name: str, given: StatedRole | None) -> bool:
    """A task calls the rows that are to be predicted its test set. They are not unseen for that."""
    return given == UNASSIGNED and keyword(name) in ("test", "testset")


def _role_column(table: Table, notes: list[str]) -> str | None:
    """A label, split or set column may be about something else, such as train and validation."""
    texts = {column: set(table.columns[column]) - {""} for column in ROLE_COLUMNS if column in table.columns}
    counts = {column: len(set(map(_stated, texts[column])) - {None}) for column in texts}
    candidates = [column for column in texts if counts[column] or not texts[column]]
    chosen = "role" if "role" in texts else max(candidates, key=counts.__getitem__, default=None)
    for column in (column for column in texts if column != chosen):
        if chosen:
            table.drop(column)
        else:
            notes.append(
                f"{table.source}: the {column} column names no role (it holds {min(texts[column])[:40]!r}). "
                + _how(table, column)
            )
    return chosen


def _how(table: Table, column: str, labels: Sequence[str] = ()) -> str:
    """Only the user knows whether 1 stands for a member."""
    labels = labels or sorted(set(table.columns[column]) - {""})[: len(ROLES)]
    pairs = zip(labels, ROLES[::-1], strict=False)
    mapping = ",".join(f"{table.named.get(column, column)}:{label[:40]}={role}" for label, role in pairs)
    return f"To say which role each label stands for, give --columns such as {mapping}."


def _column_roles(table: Table, column: str, given: StatedRole | None) -> list[StatedRole | None]:
    texts = table.columns[column]
    meanings: dict[str, StatedRole] = {}
    for text in dict.fromkeys(texts):
        is_withheld = (given == UNASSIGNED and not text) or _is_test_set(text, given)
        role = UNASSIGNED if is_withheld else _stated(text)
        if role is None:
            fault = f"the {column} {text[:40]!r} is unknown" if text else f"the {column} cell is empty"
            other = _how(table, column, [text]) if text else "To have it predicted, write unassigned."
            raise UserError(
                f"{table.place(texts.index(text))}: {fault}. Write retain, forget or unseen. {other}"
            )
        if given and role != given:
            raise UserError(
                f"{table.place(texts.index(text))}: the {column} is {text!r}, but the file was given as "
                f"{given}. Correct the row, or give the file with no role (--facts)."
            )
        meanings[text] = role
    return [meanings[text] for text in texts]
