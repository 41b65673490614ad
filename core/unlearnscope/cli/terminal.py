"""Write to a terminal: text and tables to standard output, and progress to standard error.

Whatever is printed passes through `as_text`, as it may quote a user's file or a model.
"""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Table

from unlearnscope.formatting import time_left

if TYPE_CHECKING:
    from unlearnscope.runner.progress import Progress, Report

_LOG_SECONDS = 30
# Control codes, and the marks that reverse the direction of what follows.
_OBEYED = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_text(text: object) -> str:
    return _OBEYED.sub("\ufffd", str(text))


def say(text: object, file: TextIO | None = None) -> None:
    print(as_text(text), file=file, flush=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*map(as_text, header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(as_text, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120).print(
        table
    )


def doing(label: str, seconds_left: float | None) -> str:
    return label if seconds_left is None else f"{label} ({time_left(seconds_left)})"


@contextmanager
def progress_display() -> Iterator[Report]:
    """With each provisional figure as it comes."""
    shown: list[str] = []
    with _bar_or_log() as show:

        def report(progress: Progress) -> None:
            for sentence in progress.provisional[len(shown) :]:
                shown.append(sentence)
                say(sentence, sys.stderr)
            show(progress)

        yield report


@contextmanager
def _bar_or_log() -> Iterator[Report]:
    """A bar on a terminal. In a log, a line for each stage that takes time."""
    if sys.stderr.isatty():
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)
            yield lambda now: bar.update(
                task, completed=now.done, description=as_text(doing(now.label, now.seconds_left))
            )
        return
    label, logged = "", 0.0

    def log(progress: Progress) -> None:
        nonlocal label, logged
        if time.monotonic() - logged > (_LOG_SECONDS if progress.label == label else 1):
            label, logged = progress.label, time.monotonic()
            say(f"{progress.done:4.0%} {doing(label, progress.seconds_left)}", sys.stderr)

    yield log
