"""The flags that several commands share, and those that come from `study.options`."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Optional, TypeVar, get_args

import typer

from unlearnscope.cli.terminal import say
from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.findings import Verdict
from unlearnscope.study.checkpoints import CONTROLS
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


def failing_verdicts(given: Sequence[str] | None) -> set[str]:
    """Checked before the run, as a mistyped verdict would let everything through."""
    words = {word.strip().lower() for listed in given or () for word in listed.split(",")}
    if (wrong := min(words - set(get_args(Verdict)), default=None)) is not None:
        raise UserError(f"--fail-on: {wrong!r} is no verdict. {did_you_mean(wrong, get_args(Verdict))}")
    return words


def fail_if_found(summary: Mapping[str, Any], verdicts: Collection[str]) -> None:
    """A checkpoint that was left out of a sweep has no verdict, and so fails too."""
    failures = []
    for study in summary.get("studies", [summary]) if verdicts else ():
        for checkpoint in study["checkpoints"]:
            if checkpoint["name"] not in CONTROLS and checkpoint["verdict"] in verdicts:
                failures.append(f"{checkpoint['name']} is {checkpoint['verdict']}")
        failures += [f"{name} could not be audited" for name in study["failed"]]
    if failures:
        say(f"Failed: {'; '.join(failures)}.", sys.stderr)
        raise typer.Exit(1)
