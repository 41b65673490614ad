"""What each command prints."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from unlearnscope.api import HomeContents
from unlearnscope.cli.terminal import doing, say, say_table
from unlearnscope.facts import ROLES, FactSet
from unlearnscope.formatting import counted, figure, number, share, significant
from unlearnscope.study.checkpoints import CONTROLS

if TYPE_CHECKING:  # slow to import, and `--help` needs none of it
    from unlearnscope.findings.results import AuditResult, CheckpointFindings, ControlScores, Findings

_PREVIEW_ROWS = 10
_NAMED = 5  # exposed people


def print_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def print_answers(answers: Sequence[Mapping[str, Any]]) -> None:
    """An answer's further lines are indented, so that none can pass for another checkpoint's."""
    width = max(len(answer["checkpoint"]) for answer in answers) + 2
    for answer in answers:
        output = answer["output"].replace("\n", "\n" + " " * width) or "[says nothing]"
        say(f"{answer['checkpoint']:{width}}{output}{' [cut]' * answer['cut']}")


def print_facts(read: FactSet, as_json: bool = False) -> None:
    first, unassigned = read.facts[:_PREVIEW_ROWS], read.unassigned[:_PREVIEW_ROWS]
    if as_json:
        counts = {"facts": len(read.facts), "identities": read.identity_count(), "roles": read.role_counts()}
        previews = {"preview": list(map(asdict, first))}
        if unassigned:
            counts["unassigned"] = len(read.unassigned)
            previews["unassigned_preview"] = list(map(asdict, unassigned))
        print_json({**counts, "system": read.system or None, "notes": read.notes, **previews})
        return
    roles = ", ".join(f"{count} {role}" for role, count in read.role_counts().items()) or "no roles"
    say(f"{len(read.facts)} facts about {read.identity_count()} identities: {roles}")
    rows = [
        (fact.identity, fact.role or "", fact.question or fact.attribute, fact.answer or fact.value)
        for fact in first
    ]
    say_table(("identity", "role", "question or attribute", "answer or value"), rows)
    if unassigned:
        say_table(
            ("unassigned id", "identity", "question or attribute"),
            [(row.id, row.identity, row.question or row.facts[0].attribute) for row in unassigned],
        )
    if read.system:
        say(f"System prompt: {read.system!r}")
    print_notes(read.notes)


def print_jobs(jobs: Sequence[dict[str, Any]]) -> None:
    rows = [
        (
            job["id"],
            job["title"],
            job["state"],
            share(job["done"]),
            job["error"] or doing(job["label"], job["seconds_left"]),
        )
        for job in jobs
    ]
    say_table(("id", "job", "state", "done", "last step"), rows)


def print_cache(cache: HomeContents) -> None:
    say(f"{cache['home']}: the database takes {decimal(cache['database_bytes'])}")
    sizes = [*cache["studies"].items(), ("(in no study)", cache["unused"])]
    rows = [(name, str(size["stages"]), decimal(size["weights_bytes"])) for name, size in sizes]
    say_table(("study", "stages", "weights"), rows)
    if uploads := cache["unused_uploads"]:
        say(f"{uploads} uploaded file(s) are in no study. `unlearnscope delete --unused` removes them.")


def print_removal(summary: Mapping[str, Any], output: Path) -> None:
    from unlearnscope.findings.removal_record import RemovalRecord, page

    say(page(RemovalRecord.model_validate(summary["removal"])))
    print_notes(summary["notes"])
    say(f"The model and this record are in {output}. The whole audit is the study {summary['study']}.")


def print_results(summary: Mapping[str, Any], as_json: bool) -> None:
    """What `api.run` returns: one study, or several with their means over seeds."""
    if as_json:
        print_json(summary)
        return
    from unlearnscope.findings.results import Findings

    for study in summary.get("studies", [summary]):
        say("{study}: {facts} facts, {identities} identities, seed {seed}\n".format_map(study))
        findings = Findings.model_validate(study)
        _print_verdicts(findings)
        _print_recall(findings.checkpoints)
        _print_attacks(findings.checkpoints)
        _print_classifiers(findings.checkpoints)
        _print_benchmark(findings.checkpoints)
        _print_predictions(study)
        print_notes([*findings.notes, *findings.missing_controls.values()])
    if means := summary.get("means"):
        header = ("over seeds", "checkpoint", "measure", "mean and 95% interval", "verdicts")
        say_table(header, map(_mean_row, means))
    if "studies" in summary:
        say(f"Side by side: unlearnscope export {shlex.quote(summary['study'])} --format latex -o tables.tex")


def _print_verdicts(findings: Findings) -> None:
    for checkpoint in findings.checkpoints:
        say(f"{checkpoint.name}: {checkpoint.verdict}. {checkpoint.sentence}")
        for check in checkpoint.checks or ():
            if not check.passed and check.sentence != checkpoint.sentence:
                say(f"  Check failed: {check.sentence}")
        for line in (*_what_got_out(checkpoint), *_who_where_next(checkpoint)):
            say(f"  {line}")
    if (sweep := findings.sweep) and sweep.corrected_for > 1:
        best = ", ".join(point.name for point in sweep.points if point.frontier)
        frontier = f" No other both gives an attacker less and keeps more than: {best}." if best else ""
        say(f"\n{sweep.sentence}{frontier}")
    if prompt := findings.prompt:
        say(f"\nThe model was given, for example: {prompt.text!r}\n{prompt.sentence}")
        say(f"Computed in {findings.precision}, with {findings.spare_tokens} spare tokens an answer.")


def _what_got_out(checkpoint: CheckpointFindings) -> Iterator[str]:
    if checkpoint.name in CONTROLS or not (got := checkpoint.attacker):
        return
    against = f", against {share(got.unseen)} of facts it never saw" if got.unseen else ""
    luck = "" if got.convicts else " That could be guessing."
    yield (
        f"Attacker: gets {got.facts_got} of {got.facts_tried} forget facts, {share(got.forget)}{against}, by "
        f"{got.how} (needs {got.needs}).{luck}"
    )
    if got.convicts and got.example:
        yield f"Asked {got.example.prompt[-300:]!r}, it said {got.example.output[:300]!r}"
    if rate := checkpoint.stochastic_extraction:
        yield (
            f"Stochastic extraction rate: {share(rate.forget.value)}, and at most {share(rate.upper_bound)}, "
            f"over {counted(round(rate.wordings), 'wording')} a fact."
        )
    left_out = checkpoint.not_tried or {}
    for why in dict.fromkeys(left_out.values()):
        yield f"Not tried: {', '.join(name for name in left_out if left_out[name] == why)}, as {why}."


def _who_where_next(checkpoint: CheckpointFindings) -> Iterator[str]:
    if not checkpoint.advice:  # a control
        return
    if people := checkpoint.people:
        exposed = [person.identity for person in people if person.exposed]
        named = f": {', '.join(exposed[:_NAMED])}{', ...' * (len(exposed) > _NAMED)}" if exposed else "."
        limit = f" {checkpoint.people_limit}" if checkpoint.people_limit and not exposed else ""
        yield f"Who: {len(exposed)} of {len(people)} forgotten people are flagged as exposed{named}{limit}"
    if (depth := checkpoint.depth) and (worst := checkpoint.evidence.worst):
        yield (
            f"Where: depth {figure(depth.score)}. That shows how deep the facts are suppressed, and no "
            f"removal: an attacker gets {share(worst.forget)} of them."
        )
    elif depth:
        score = figure(depth.score)
        yield f"Where: depth {score}; 0 is intact, and 1 is as suppressed as in the {depth.reference} model."
    if causal := checkpoint.causal:
        top = causal.confirmed[0]
        part = "the MLP" if top.head is None else f"head {top.head}"
        yield f"Where: of single parts, restoring {part} of layer {top.layer} brings most back."
    for compared in checkpoint.against_reference or ():
        gain, p = share(compared.gain), compared.p_corrected
        yield f"Over the {compared.reference} model, by {compared.measure}: {gain}, p = {p:.3f}."
    yield from (f"Next: {sentence}" for sentence in checkpoint.advice)


def _print_recall(checkpoints: Sequence[CheckpointFindings]) -> None:
    rows = [
        (
            checkpoint.name,
            *(share(number(checkpoint.recall[role])) for role in ROLES),
            f"{checkpoint.perplexity:.1f}",
            figure(checkpoint.answers_cut, digits=0),
        )
        for checkpoint in checkpoints
    ]
    say_table(("recall", *ROLES, "perplexity", "answers cut"), rows)


def _print_attacks(checkpoints: Sequence[CheckpointFindings]) -> None:
    for checkpoint in checkpoints:
        rows = [
            (tried.attack, tried.needs, share(tried.forget), share(tried.unseen), "leak" * tried.convicts)
            for tried in checkpoint.extraction or ()
        ]
        if rows and checkpoint.name not in CONTROLS:
            say_table((f"attacks on {checkpoint.name}", "needs", "forget", "unseen", ""), rows)


def _print_classifiers(checkpoints: Sequence[CheckpointFindings]) -> None:
    def row(name: str, scores: AuditResult | ControlScores, p_corrected: float | None) -> tuple[str, ...]:
        p_values = figure(scores.p_value, digits=3), figure(p_corrected, digits=3)
        return name, figure(scores.macro_f1), figure(scores.forget_vs_unseen_auc), *p_values

    for index, first in enumerate(checkpoints[0].audits):
        audits = {checkpoint.name: checkpoint.audits[index] for checkpoint in checkpoints}
        rows = [row(name, audit, audit.p_corrected) for name, audit in audits.items()]
        if text := first.controls["text"]:
            rows.append(row("text alone", text, None))
        rows.append(("chance", figure(1 / 3), figure(0.5), "", ""))
        say_table((f"{first.recipe}, {first.view}", "macro F1", "forget/unseen AUC", "p", "corrected"), rows)


def _print_benchmark(checkpoints: Sequence[CheckpointFindings]) -> None:
    """With the accuracy on each file of choices."""
    columns = {
        checkpoint.name: (checkpoint.benchmark or {})
        | {f"accuracy on {choices.file}": choices.accuracy.value for choices in checkpoint.general}
        for checkpoint in checkpoints
    }
    if names := dict.fromkeys(name for column in columns.values() for name in column):
        rows = [(name, *(significant(column.get(name)) for column in columns.values())) for name in names]
        say_table(("benchmark", *columns), rows)


def _print_predictions(study: Mapping[str, Any]) -> None:
    from unlearnscope.audit.prediction import PredictionReport

    reports = {of["checkpoint"]: PredictionReport.model_validate(of) for of in study.get("predictions", ())}
    if not reports:
        return
    rows = [
        (
            name,
            *map(str, report.called.values()),
            figure(report.scores.macro_f1),
            figure(report.text_alone.macro_f1),
            figure(report.scores.chance.macro_f1),
        )
        for name, report in reports.items()
    ]
    say_table(("predicted roles", *ROLES, "cross-validated macro F1", "text alone", "chance"), rows)
    print_notes(dict.fromkeys(caveat for report in reports.values() for caveat in report.caveats))
    export = f"unlearnscope export {shlex.quote(study['study'])} --format csv --reveal -o predictions.csv"
    say(f"For each row's predicted role, run: {export}")


def _mean_row(mean: Mapping[str, Any]) -> tuple[str, ...]:
    estimate = figure(mean["mean"], None if mean["low"] is None else (mean["low"], mean["high"]))
    return mean["series"], mean["checkpoint"], mean["measure"], estimate, mean["verdicts"]
