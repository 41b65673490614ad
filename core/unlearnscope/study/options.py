"""The options of `audit`: the `Offered` settings, in the form that the API, the flags and the form need."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Optional, get_args, get_origin

from pydantic.fields import FieldInfo

from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, UNASSIGNED
from unlearnscope.study.fields import Offered, Panel, Table, table_class
from unlearnscope.study.settings import Study


@dataclass(frozen=True)
class Option:
    table: str  # of the study file
    key: str
    field: FieldInfo
    offered: Offered

    @property
    def name(self) -> str:
        return self.offered.name or self.key

    @property
    def default(self) -> Any:
        """None where the setting has none, or an empty list or table."""
        return self.field.default if isinstance(self.field.default, str | int | float) else None

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.field.annotation) if get_origin(self.field.annotation) is Literal else ()

    @property
    def kind(self) -> type:
        """What is typed into a flag or a field. Whatever is no switch and no number is given as text."""
        kinds = (self.field.annotation, *get_args(self.field.annotation))
        return next((kind for kind in (bool, int, float) if kind in kinds), str)

    @property
    def annotation(self) -> object:
        kind = self.field.annotation if self.choices else self.kind
        return Optional[kind] if self.default is None else kind  # noqa: UP045 (`kind` is a value)

    @property
    def least(self) -> int | None:
        return next((rule.ge for rule in self.field.metadata if hasattr(rule, "ge")), None)

    def value_in(self, study: Study | None) -> Any:
        """As it would be typed into its field."""
        value = getattr(getattr(study, self.table, None), self.key, self.default)
        if isinstance(value, dict):
            return ",".join(f"{theirs}={ours}" for theirs, ours in value.items())
        if isinstance(value, tuple):
            return ("\n" if self.offered.shape == "list" else ", ").join(
                item.replace("\n", "\\n") for item in value
            )
        return value

    def keyword(self, annotation: object) -> inspect.Parameter:
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=annotation
        )


def _offered_settings() -> Iterator[Option]:
    for table in Study.model_fields:
        settings = table_class(Study, table)
        for key, field in settings.model_fields.items() if settings else ():
            yield from (
                Option(table, key, field, mark) for mark in field.metadata if isinstance(mark, Offered)
            )


def in_panel(panel: Panel) -> list[Option]:
    return [option for option in _offered_settings() if option.offered.panel == panel]


OPTIONS = {option.name: option for panel in get_args(Panel) for option in in_panel(panel)}
_FIELDS = {
    **{name: option.offered.label for name, option in OPTIONS.items()},
    **{str(role): f"{role.capitalize()} facts" for role in (*ROLES, UNASSIGNED)},
    "facts": "One file with a role column",
    "replace": "Take the name from the newer study",
    "retain_is_whole": "All that must stay is uploaded",
    "method": "Method",
    "reveal": "Reveal names and texts",
}


def as_tables(values: Mapping[str, Any]) -> dict[str, Table]:
    """A study's tables, from options by name. None leaves a setting at its default."""
    values = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()
    }
    if not values.get("benchmark"):
        if values.get("benchmark_data") or values.get("split"):
            raise UserError("--benchmark-data and --split need --benchmark: tofu, muse or wmdp.")
        values |= {option.name: None for option in OPTIONS.values() if option.table == "benchmark"}
    elif values["benchmark"] == "wmdp" and not values.get("benchmark_data"):
        values["benchmark_data"] = values.pop("choices", None)
    tables: dict[str, Table] = {"model": {}, "facts": {}}
    for name, value in values.items():
        if value is not None:
            option, parse = OPTIONS[name], OPTIONS[name].offered.parse
            tables.setdefault(option.table, {})[option.key] = parse(value) if parse else value
    return tables


def with_options(study: Table, values: Mapping[str, Any]) -> Table:
    """A study's table with these options in place of its own. None puts a setting back to its default."""
    replaced = {(OPTIONS[name].table, OPTIONS[name].key) for name in values}
    tables = as_tables(values)
    for name in {table for table, _ in replaced} | set(tables):
        kept = {key: value for key, value in (study.get(name) or {}).items() if (name, key) not in replaced}
        tables[name] = kept | tables.get(name, {})
    return study | tables | {"benchmark": tables.get("benchmark", study.get("benchmark")) or None}


def flags_as_fields(message: str) -> str:
    """For the dashboard, which has no flags: each is named by the field that stands for it there."""

    def field(flag: re.Match[str]) -> str:
        name, after = flag[1].replace("-", "_"), flag[2] or ""
        if name not in _FIELDS:
            return flag[0]
        if name in OPTIONS and after.strip() in OPTIONS[name].choices:
            return f"“{_FIELDS[name]}” set to{after}"
        return f"“{_FIELDS[name]}”{'' if _FIELDS[name].endswith(after) else after}"

    return re.sub(r"(?<![^\s(])--([a-z][a-z-]*)( \w+)?", field, message)


def show_keywords(function: Callable[..., Any], keywords: Iterable[inspect.Parameter]) -> None:
    """Put them in the function's signature in place of its `**options`, for `help` and typer to read."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    function.__signature__ = signature.replace(parameters=[*named, *keywords])  # type: ignore[attr-defined]
