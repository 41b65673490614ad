"""A list in place of a setting makes a grid: of checkpoints under [[unlearn]], and of studies elsewhere."""

import os
import sys
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import reduce
from itertools import product
from math import prod
from operator import getitem
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.study.fields import Table
from unlearnscope.study.largest_study import check_points
from unlearnscope.study.settings import CONTROLS
from unlearnscope.study.sweeps import named

Key = tuple[str, ...]

# These are lists by nature.
_LISTS = {"audited", "files", "languages", "shares", "views", "choice_files", "treatments", "swept", "ask"}
_NO_GRIDS = {"unlearn", "columns", "name", "format"}


def studies_in(table: Mapping[str, Any]) -> list[Table]:
    """Those that differ in their seed alone share a `series`, and those that differ in more a `grid`."""
    table = _plain(table)
    check_points(_size(table) * _checkpoint_points(table))
    table = _with_checkpoint_grids(table)
    studies, lists = [], dict(_lists(table, ()))
    for point, chosen in _points(table):
        seed = chosen.pop(("seed",), None)
        stem = str(table.get("name", ""))
        name = "-".join([stem, *(_told(value, lists[key], key) for key, value in chosen.items())])
        if chosen:
            point |= {"name": name, "grid": stem}
        if seed is not None:
            point |= {"name": f"{name}-seed-{seed}", "series": name}
        studies.append(point)
    return studies


def _size(table: Table) -> int:
    return prod(len(values) or 1 for _, values in _lists(table, ()))


def _checkpoint_points(table: Table) -> int:
    """In one study: each [[unlearn]] entry counts, and each point of its lists."""
    entries = table.get("unlearn")
    tables = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return sum(map(_size, tables)) or 1


def _plain(value: Any) -> Any:
    """As TOML would give it. A caller's dict may hold paths, tuples, ranges and arrays."""
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, range):  # before it takes memory
        check_points(len(value[: sys.maxsize]))
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _told(value: Any, among: list[Any], key: Key) -> str:
    """For a study's name. A word speaks for itself, and a model's whole path would not fit."""
    if key[0] != "model" or key[-1] not in CONTROLS:
        return value if isinstance(value, str) else f"{'.'.join(key)}-{value}"
    paths = list(dict.fromkeys(Path(str(model)) for model in among))
    ends = {path: end for end, path in named(list(map(str, paths))).items()}
    return ends[str(Path(str(value)))] if paths[1:] else paths[0].name


def _with_checkpoint_grids(table: Table) -> Table:
    entries = table.get("unlearn")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        return table
    unlearn, swept = [], []
    for entry in entries:
        for point, chosen in _points(entry):
            if chosen:
                method = str(point.get("method", "")).rpartition(":")[2]
                told = [
                    f"{key[-1]}={value}"
                    for key, value in chosen.items()
                    if key != ("method",) or "name" in entry
                ]
                point["name"] = " ".join([str(entry.get("name", method)), *told])
                swept.append(point["name"])
            unlearn.append(point)
    return table | {"unlearn": unlearn} | ({"swept": swept} if swept else {})


def _points(table: Table) -> Iterator[tuple[Table, dict[Key, Any]]]:
    """Each copy of the table, with the values that were chosen for it."""
    lists = dict(_lists(table, ()))
    for key, values in lists.items():
        if not values or len(set(map(str, values))) < len(values):
            raise UserError(f"The list of {'.'.join(key)} needs at least one value, and none twice.")
    for picked in product(*lists.values()):
        point, chosen = deepcopy(table), dict(zip(lists, picked, strict=True))
        for key, value in chosen.items():
            reduce(getitem, key[:-1], point)[key[-1]] = value
        yield point, chosen


def _lists(table: Table, above: Key) -> Iterator[tuple[Key, list[Any]]]:
    for name, value in table.items():
        if name in _LISTS | _NO_GRIDS:
            continue
        if isinstance(value, list):
            yield (*above, name), list(value)
        elif isinstance(value, dict) and name != "wordings":
            yield from _lists(value, (*above, name))
