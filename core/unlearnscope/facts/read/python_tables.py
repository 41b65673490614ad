"""Tables in memory, such as a notebook's, as the bytes of a JSON file that `read_facts` reads."""

import datetime
import json
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts.read import limits
from unlearnscope.facts.read.cells import cell_text
from unlearnscope.facts.read.formats.parquet import arrow_rows
from unlearnscope.facts.read.headings import PERSON_COLUMNS, Headings, missing_columns


def table_bytes(table: object, source: str = "The table of facts") -> bytes:
    """From a DataFrame, a `datasets.Dataset`, a list of dicts or texts, or a dict, which may hold these.

    Equal tables give equal bytes. `source` is what messages call the table.
    """
    if isinstance(table, Mapping):
        content: object = {str(key): _member(part, f"{source}, key {key!r}") for key, part in table.items()}
    else:
        content = _rows(table, source)
    encoded = json.dumps(content).encode("ascii")
    limits.FILE_BYTES.check(len(encoded), source)
    return encoded


def _member(member: object, source: str) -> object:
    return (
        _plain(member, source)
        if isinstance(member, Mapping | str | numbers.Number)
        else _rows(member, source)
    )


def _rows(table: Any, source: str) -> list[object]:
    if isinstance(table, pd.DataFrame):
        rows = _frame_rows(table, source)
    elif hasattr(table, "features") and hasattr(table, "num_rows"):
        rows = list(arrow_rows(table.with_format("arrow")[:], table.column_names, table.features.to_dict()))
    elif isinstance(table, list | tuple):
        rows = list(table)
    else:
        raise UserError(
            f"{source} is of the type {type(table).__name__}. Give a pandas DataFrame, a Dataset or a list "
            "of dicts; list(...) makes one of a stream."
        )
    if not rows:
        raise UserError(f"{source} is empty: it has no rows of facts. Add some, or leave it out.")
    return [_plain(row, f"{source}, row {number}") for number, row in enumerate(rows, 1)]


def _frame_rows(frame: pd.DataFrame, source: str) -> list[Any]:
    if frame.columns.has_duplicates:
        doubled = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"{source}: the column {doubled!r} occurs twice. Rename or delete one.")
    # By column, so that each keeps its type: a row of mixed types would widen float32.
    columns = {name: frame[name].array for name in frame.columns}
    for level, name in enumerate(frame.index.names):
        labels = frame.index.get_level_values(level)
        if name is not None:
            columns.setdefault(name, labels.array)
        elif frame.index.nlevels == 1 and _holds_names(labels, frame):
            columns["identity"] = labels.array
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _holds_names(labels: pd.Index, frame: pd.DataFrame) -> bool:
    """An index without a name may also label the rows, as q1 and q2 do."""
    columns = Headings().layout(tuple(frame.columns)).positions
    if labels.inferred_type != "string" or columns.keys() & set(PERSON_COLUMNS):
        return False
    if "question" not in columns:
        return bool(missing_columns(columns)) or labels.has_duplicates
    questions = frame.iloc[:, columns["question"][0]]
    return labels.has_duplicates or any(str(a) in str(b) for a, b in zip(labels, questions, strict=True))


def _plain(cell: Any, where: str, depth: int = 0) -> object:
    """What JSON can hold, spelt as the readers spell a cell of a Parquet file."""
    limits.NESTING.check(depth, where)
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, str | int):
        return cell
    if isinstance(cell, Mapping):
        return {
            str(key): _plain(member, where if depth else f"{where}, column {key!r}", depth + 1)
            for key, member in cell.items()
        }
    if isinstance(cell, list | tuple | set | frozenset) or (isinstance(cell, np.ndarray) and cell.ndim):
        members = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        return [_plain(member, where, depth + 1) for member in members]
    if isinstance(cell, float | np.floating):
        number = float(str(cell))  # widened directly, a float32 of 1.7 would become 1.70000004768372
        # pandas makes floats of the whole numbers in a column that has gaps.
        return int(number) if number.is_integer() else cell_text(number) or None
    if isinstance(cell, np.datetime64):
        return _plain(pd.Timestamp(cell), where, depth + 1)
    if hasattr(cell, "tolist"):  # NumPy's other numbers, and tensors
        return _plain(cell.tolist(), where, depth + 1)
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | numbers.Number | pd.Period):
        return cell_text(cell)
    raise UserError(
        f"{where} holds an object of the type {type(cell).__name__}. "
        "Give texts, numbers, dates or lists of them, and drop any other column."
    )
