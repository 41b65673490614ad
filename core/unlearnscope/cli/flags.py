"""The flags that several commands share, and those that come from `study.options`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Optional, TypeVar

import typer

from unlearnscope.study.options import OPTIONS, Option, show_keywords

Command = TypeVar("Command", bound=Callable[..., None])

Home = Annotated[Path | None, typer.Option(help="The store's folder. Also read from UNLEARNSCOPE_HOME.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VERDICT,...", help="Exit with 1 if a checkpoint that is no control gets one of these."
    ),
]


def with_flags(*names: str) -> Callable[[Command], Command]:
    """A command's `**options` get a flag for each of these options of `audit`."""

    def add(command: Command) -> Command:
        show_keywords(command, [OPTIONS[name].keyword(_flag(OPTIONS[name])) for name in names])
        return command

    return add


def _flag(option: Option) -> object:
    # Left to itself, typer gives every switch a --no- form. Only one that is on by default needs it.
    spelling = [f"--{option.name.replace('_', '-')}"] if option.default is False else []
    metavar = option.offered.metavar or "|".join(option.choices) or {str: "TEXT", int: "N"}.get(option.kind)
    flag = typer.Option(*spelling, help=option.offered.help, metavar=metavar, min=option.least)
    return Annotated[Optional[option.kind], flag]  # noqa: UP045 (`kind` is a value)
