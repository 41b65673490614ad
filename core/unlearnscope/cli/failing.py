"""`--fail-on`: let a script stop a release."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

import typer

from unlearnscope.cli.terminal import say
from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.findings import Verdict
from unlearnscope.study.checkpoints import CONTROLS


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
