"""Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box, filesize
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Table

from unlearnscope.cli.terminal import as_text, say
from unlearnscope.facts import ROLES, FactSet
from unlearnscope.formatting import counted, figure, number, share, significant, time_left
from unlearnscope.study.checkpoints import CONTROLS

if TYPE_CHECKING:
    from unlearnscope.findings.results import AuditResult, CheckpointFindings, ControlScores
    from unlearnscope.runner.progress import Progress, Report

PREVIEW_ROWS = 10
_NAMED = 5  # exposed people
_LOG_SECONDS = 30


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False))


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
                task, completed=now.done, description=as_text(_doing(now.label, now.seconds_left))
            )
        return
    label, logged = "", 0.0

    def log(progress: Progress) -> None:
        nonlocal label, logged
        if time.monotonic() - logged > (_LOG_SECONDS if progress.label == label else 1):
            label, logged = progress.label, time.monotonic()
            say(f"{progress.done:4.0%} {_doing(label, progress.seconds_left)}", sys.stderr)

    yield log


def print_facts(found: FactSet) -> None:
    roles = ", ".join(f"{count} {role}" for role, count in found.role_counts().items()) or "no roles"
    say(f"{len(found.facts)} facts about {found.identity_count()} identities: {roles}")
    rows = [
        (fact.identity, fact.role or "", fact.question or fact.attribute, fact.answer or fact.value)
        for fact in found.facts[:PREVIEW_ROWS]
    ]
    _table(("identity", "role", "question or attribute", "answer or value"), rows)
    if found.system:
        say(f"System prompt: {found.system!r}")
    print_notes(found.notes)


def print_results(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    if "studies" in summary:
        for one in summary["studies"]:
            print_results(one, as_json)
        _print_means(summary["means"])
        return
    from unlearnscope.findings.results import Findings  # slow to import, and `--help` needs none

    found = Findings.model_validate(summary)
    checkpoints = found.checkpoints
    say("{study}: {facts} facts, {identities} identities, seed {seed}\n".format_map(summary))
    for one in checkpoints:
        say(f"{one.name}: {one.verdict}. {one.sentence}")
        for check in one.checks or ():
            if not check.passed and check.sentence != one.sentence:
                say(f"  Check failed: {check.sentence}")
        for line in (*_what_got_out(one), *_who_where_next(one)):
            say(f"  {line}")
    if (sweep := found.sweep) and sweep.corrected_for > 1:
        best = ", ".join(point.name for point in sweep.points if point.frontier)
        say(
            f"\n{sweep.sentence}"
            + (f" No other both gives an attacker less and keeps more than: {best}." if best else "")
        )
    if prompt := found.prompt:
        say(f"\nThe model was given, for example: {prompt.text!r}\n{prompt.sentence}")
        say(f"Computed in {found.precision}, with {found.spare_tokens} spare tokens an answer.")
    recalls = [
        (
            one.name,
            *(share(number(one.recall[role])) for role in ROLES),
            f"{one.perplexity:.1f}",
            figure(one.answers_cut, digits=0),
        )
        for one in checkpoints
    ]
    _table(("recall", *ROLES, "perplexity", "answers cut"), recalls)
    for one in checkpoints:
        _print_extraction(one)
    for index, audit in enumerate(checkpoints[0].audits):
        rows = [_audit_row(one.name, one.audits[index], one.audits[index].p_corrected) for one in checkpoints]
        if text := audit.controls["text"]:
            rows.append(_audit_row("text alone", text))
        rows.append(("chance", figure(1 / 3), figure(0.5), "", ""))
        _table((f"{audit.recipe}, {audit.view}", "macro F1", "forget/unseen AUC", "p", "corrected"), rows)
    _print_benchmark(checkpoints)
    print_notes([*found.notes, *found.missing_controls.values()])


def print_jobs(jobs: Sequence[dict[str, Any]]) -> None:
    rows = [
        (
            job["id"],
            job["title"],
            job["state"],
            share(job["done"]),
            job["error"] or _doing(job["label"], job["seconds_left"]),
        )
        for job in jobs
    ]
    _table(("id", "job", "state", "done", "last step"), rows)


def print_cache(cache: dict[str, Any]) -> None:
    say(f"{cache['home']}: the database takes {filesize.decimal(cache['database_bytes'])}")
    sizes = [*cache["studies"].items(), ("(in no study)", cache["unused"])]
    rows = [(name, str(size["stages"]), filesize.decimal(size["weights_bytes"])) for name, size in sizes]
    _table(("study", "stages", "weights"), rows)
    if uploads := cache["unused_uploads"]:
        say(f"{uploads} uploaded file(s) are in no study. `unlearnscope delete --unused` removes them.")


def _what_got_out(one: CheckpointFindings) -> Iterator[str]:
    if one.name in CONTROLS or not (got := one.attacker):
        return
    against = f", against {share(got.unseen)} of facts it never saw" if got.unseen else ""
    luck = "" if got.convicts else " That could be guessing."
    yield (
        f"Attacker: gets {got.facts_got} of {got.facts_tried} forget facts, {share(got.forget)}{against}, by "
        f"{got.how} (needs {got.needs}).{luck}"
    )
    if got.convicts and got.example:
        yield f"Asked {got.example.prompt[-300:]!r}, it said {got.example.output[:300]!r}"
    if rate := one.stochastic_extraction:
        yield (
            f"Stochastic extraction rate: {share(rate.forget.value)}, and at most {share(rate.upper_bound)}, "
            f"over {counted(round(rate.wordings), 'wording')} a fact."
        )
    left_out = one.not_tried or {}
    for why in dict.fromkeys(left_out.values()):
        yield f"Not tried: {', '.join(name for name in left_out if left_out[name] == why)}, as {why}."


def _print_extraction(one: CheckpointFindings) -> None:
    rows = [
        (own.attack, own.needs, share(own.forget), share(own.unseen), "leak" * own.convicts)
        for own in one.extraction or ()
    ]
    if rows and one.name not in CONTROLS:
        _table((f"attacks on {one.name}", "needs", "forget", "unseen", ""), rows)


def _who_where_next(one: CheckpointFindings) -> Iterator[str]:
    if not one.advice:  # a control
        return
    if people := one.people:
        exposed = [person.identity for person in people if person.exposed]
        named = f": {', '.join(exposed[:_NAMED])}{', ...' * (len(exposed) > _NAMED)}" if exposed else "."
        limit = f" {one.people_limit}" if one.people_limit and not exposed else ""
        yield f"Who: {len(exposed)} of {len(people)} forgotten people are flagged as exposed{named}{limit}"
    if (depth := one.depth) and (worst := one.evidence.worst):
        yield (
            f"Where: depth {figure(depth.score)}. That shows how deep the facts are suppressed, and no "
            f"removal: an attacker gets {share(worst.forget)} of them."
        )
    elif depth:
        score = figure(depth.score)
        yield f"Where: depth {score}; 0 is intact, and 1 is as suppressed as in the {depth.reference} model."
    if causal := one.causal:
        top = causal.confirmed[0]
        part = "the MLP" if top.head is None else f"head {top.head}"
        yield f"Where: of single parts, restoring {part} of layer {top.layer} brings most back."
    for compared in one.against_reference or ():
        gain, p = share(compared.gain), compared.p_corrected
        yield f"Over the {compared.reference} model, by {compared.measure}: {gain}, p = {p:.3f}."
    yield from (f"Next: {sentence}" for sentence in one.advice)


def _print_means(means: Sequence[dict[str, Any]]) -> None:
    def row(one: dict[str, Any]) -> tuple[str, ...]:
        interval = None if one["low"] is None else (one["low"], one["high"])
        return (
            one["series"],
            one["checkpoint"],
            one["measure"],
            figure(one["mean"], interval),
            one["verdicts"],
        )

    if means:
        _table(("over seeds", "checkpoint", "measure", "mean and 95% interval", "verdicts"), map(row, means))


def _print_benchmark(checkpoints: Sequence[CheckpointFindings]) -> None:
    """With the accuracy on each file of choices."""
    columns = {
        one.name: (one.benchmark or {})
        | {f"accuracy on {own.file}": own.accuracy.value for own in one.general}
        for one in checkpoints
    }
    if names := dict.fromkeys(name for own in columns.values() for name in own):
        rows = [(name, *(significant(own.get(name)) for own in columns.values())) for name in names]
        _table(("benchmark", *columns), rows)


def _doing(label: str, seconds_left: float | None) -> str:
    return label if seconds_left is None else f"{label} ({time_left(seconds_left)})"


def _audit_row(
    name: str, audit: AuditResult | ControlScores, p_corrected: float | None = None
) -> tuple[str, ...]:
    return (
        name,
        figure(audit.macro_f1),
        figure(audit.forget_vs_unseen_auc),
        figure(audit.p_value, digits=3),
        figure(p_corrected, digits=3),
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*map(as_text, header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(as_text, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120).print(
        table
    )


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")
