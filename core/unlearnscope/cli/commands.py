"""Each command reads its options, calls the function of its name in `api`, and prints."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from unlearnscope import api
from unlearnscope.cli import printing
from unlearnscope.cli.flags import FailOn, Home, Json, fail_if_found, failing_verdicts, with_flags
from unlearnscope.cli.terminal import progress_display, say
from unlearnscope.errors import UserError
from unlearnscope.study.options import OPTIONS
from unlearnscope.study.removal import REMOVAL_OPTIONS

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

RoleFile = Annotated[Path | None, Option(metavar="FILE", help="The facts in this role.")]
Unassigned = Annotated[Path | None, Option(metavar="FILE", help="Facts whose roles are to be predicted.")]


class JobAction(StrEnum):
    cancel = "cancel"
    resume = "resume"


class ExportFormat(StrEnum):
    html = "html"
    csv = "csv"
    latex = "latex"
    bundle = "bundle"
    weights = "weights"
    slides = "slides"
    pseudonyms = "pseudonyms"


@app.callback()
def root(home: Home = None) -> None:
    """Did the language model really forget?"""
    if home:
        from unlearnscope.store.home import HOME_VARIABLE  # the store is slow to import

        os.environ[HOME_VARIABLE] = str(home)


@app.command()
def dashboard(
    port: int = 8501,
    host: str = "127.0.0.1",
    read_only: Annotated[
        bool | None,
        Option("--read-only/--writable", help="Start no jobs. The default on any host but loopback."),
    ] = None,
    home: Home = None,
) -> None:
    """Open the dashboard."""
    api.dashboard(port=port, host=host, read_only=read_only, home=home)


@app.command()
@with_flags("rows_per_identity", "columns", "encoding")
def facts(
    files: list[Path], unassigned: Unassigned = None, json: Json = False, home: Home = None, **options: Any
) -> None:
    """Show how fact files are read."""
    printing.print_facts(api.facts(*files, unassigned=unassigned, **options), json)


@app.command()
def run(
    study: Annotated[Path | None, Argument(help="A study's TOML file.")] = None,
    preset: Annotated[str | None, Option(help="A study that comes with unlearnscope, such as quick.")] = None,
    seed: Annotated[
        list[int] | None, Option(help="Run as the study NAME-seed-N. Repeat it for means over seeds.")
    ] = None,
    scale: Annotated[
        float, Option(help="Multiply the number of built-in people, as on a GPU. Names it NAME-scale-N.")
    ] = 1,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the stages over a Ray cluster: HOST:PORT, or auto."),
    ] = None,
    json: Json = False,
    home: Home = None,
    fail_on: FailOn = None,
) -> None:
    """Teach, unlearn and audit."""
    failing = failing_verdicts(fail_on)
    with progress_display() as progress:
        seeds = seed[0] if isinstance(seed, list) and len(seed) == 1 else seed
        summary = api.run(
            study, preset=preset, seed=seeds, scale=scale, ray=ray, home=home, progress=progress
        )
    printing.print_results(summary, json)
    fail_if_found(summary, failing)


@app.command()
@with_flags(*OPTIONS)
def audit(
    model: Annotated[
        list[str],
        Option(
            metavar="M",
            help="A hub name (or NAME@REVISION), a folder or an adapter. For a sweep, repeat it, or give a "
            "quoted glob or a Trainer's folder.",
        ),
    ],
    facts: Annotated[Path | None, Option(metavar="FILE", help="Facts with a role column.")] = None,
    retain: RoleFile = None,
    forget: RoleFile = None,
    unseen: RoleFile = None,
    unassigned: Unassigned = None,
    name: Annotated[str | None, Option(metavar="STUDY", help="What to call the study.")] = None,
    json: Json = False,
    home: Home = None,
    fail_on: FailOn = None,
    **options: Any,
) -> None:
    """Audit checkpoints of your own, with no training."""
    failing = failing_verdicts(fail_on)
    files = {"facts": facts, "retain": retain, "forget": forget, "unseen": unseen, "unassigned": unassigned}
    with progress_display() as progress:
        summary = api.audit(model, **files, name=name, home=home, progress=progress, **options)
    printing.print_results(summary, json)
    fail_if_found(summary, failing)


@app.command()
@with_flags(*REMOVAL_OPTIONS)
def forget(
    model: Annotated[str, Option(metavar="M", help="A hub name, a folder or an adapter.")],
    forget: Annotated[Path, Option(metavar="FILE", help="The facts or documents to remove.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="For the new model and its record.")
    ],
    retain: Annotated[Path | None, Option(metavar="FILE", help="A sample of what must stay.")] = None,
    unseen: Annotated[
        Path | None, Option(metavar="FILE", help="The like, about people it never saw.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="In place of those that suit the input.")
    ] = None,
    retain_is_whole: Annotated[
        bool,
        Option("--retain-is-whole", help="All that must stay is in --retain, so it may go back to --base."),
    ] = False,
    effort: Annotated[str, Option(metavar="standard|full", help="How hard to attack the result.")] = "full",
    reveal: Annotated[bool, Option("--reveal", help="Name the people in the record.")] = False,
    name: Annotated[str | None, Option(metavar="STUDY", help="What to call the study.")] = None,
    json: Json = False,
    home: Home = None,
    **options: Any,
) -> None:
    """Remove people from a model of your own. Exits with 1, and writes nothing, if that does not hold."""
    options |= {"method": method, "retain_is_whole": retain_is_whole, "effort": effort, "reveal": reveal}
    options |= {"forget": forget, "retain": retain, "unseen": unseen}
    with progress_display() as progress:
        summary = api.forget(model, output=output, name=name, home=home, progress=progress, **options)
    printing.print_json(summary) if json else printing.print_removal(summary, output)


@app.command()
def recompute(study: str, json: Json = False, home: Home = None) -> None:
    """Run a stored study again, computing only what is outdated, damaged or missing."""
    with progress_display() as progress:
        summary = api.recompute(study, home=home, progress=progress)
    printing.print_results(summary, json)


@app.command()
def results(study: Annotated[str | None, Argument()] = None, json: Json = False, home: Home = None) -> None:
    """Show a study's results, or list the studies."""
    if study is not None:
        printing.print_results(api.results(study, home=home), json)
    elif json:
        printing.print_json(api.results(home=home))
    else:
        say("\n".join(api.results(home=home)) or "No studies yet. Try: unlearnscope run --preset quick")


@app.command()
def ask(
    study: str,
    question: str,
    checkpoint: Annotated[
        str | None, Option(metavar="NAME", help="Ask this one alone, and not all that have weights.")
    ] = None,
    head: Annotated[
        list[str] | None,
        Option(
            metavar="LAYER.HEAD=GATE",
            help="Multiply a head's output, or with LAYER.mlp an MLP's. 0 switches it off. Repeatable.",
        ),
    ] = None,
    json: Json = False,
    home: Home = None,
) -> None:
    """Put a question to a study's models."""
    from unlearnscope.runner.asking.gates import parse_gate

    heads: dict[tuple[int, int | str], float] = {
        (gate.layer, "mlp" if gate.head is None else gate.head): gate.factor
        for gate in map(parse_gate, head or ())
    }
    answers = api.ask(study, question, checkpoint=checkpoint, heads=heads, home=home)
    (printing.print_json if json else printing.print_answers)(answers)


@app.command()
def export(
    study: Annotated[
        list[str], Argument(help="Several, or a grid's name, give the papers' tables side by side.")
    ],
    format: Annotated[ExportFormat, Option(help="A report, tables, slides as a PDF, or a bundle to import.")],
    output: Annotated[
        Path,
        Option(
            "--output", "-o", help="A file. For tables: a .csv or .tex file, or a folder for a file each."
        ),
    ],
    home: Home = None,
    checkpoint: Annotated[str | None, Option(metavar="NAME", help="Whose weights to export.")] = None,
    reveal: Annotated[
        bool, Option("--reveal", help="Keep the names, values and texts of your files, and local paths.")
    ] = False,
) -> None:
    """Write a study's report, tables, slides or bundle."""
    for path in api.export(study, format.value, output, checkpoint=checkpoint, reveal=reveal, home=home):
        say(path)
    if not reveal and format != ExportFormat.weights and _any_is_private(study, home):
        say(
            "Masked: people have pseudonyms, and their values and texts are left out. Add --reveal to keep "
            "them. `--format pseudonyms --reveal` says who is who.",
            sys.stderr,
        )


def _any_is_private(studies: list[str], home: Path | None) -> bool:
    from unlearnscope.api.lookup import side_by_side

    return any(study.is_private for study in side_by_side(studies, home))


@app.command("import")
def import_(bundle: Path, json: Json = False, home: Home = None) -> None:
    """Add the study in a bundle to this home."""
    imported = api.import_(bundle, home=home)
    if json:
        printing.print_json(imported)
    else:
        say("\n".join([f"Imported {imported['study']}.", *imported["notes"]]))


@app.command()
def jobs(
    action: Annotated[JobAction | None, Argument()] = None,
    job: Annotated[str | None, Argument(metavar="[ID]")] = None,
    json: Json = False,
    home: Home = None,
    replace: Annotated[
        bool, Option("--replace", help="Let a resumed job replace a newer study of its name.")
    ] = False,
) -> None:
    """List the jobs, or cancel or resume one."""
    if action and not job:
        raise UserError(f"Say which job to {action}. `unlearnscope jobs` lists them.")
    if action == JobAction.resume and job:
        with progress_display() as progress:
            summary = api.resume(job, replace=replace, home=home, progress=progress)
        return printing.print_results(summary, json)
    if job:
        api.cancel(job, home=home)
    return (printing.print_json if json else printing.print_jobs)(api.jobs(home=home))


@app.command()
def cache(json: Json = False, home: Home = None) -> None:
    """Show what the home holds."""
    (printing.print_json if json else printing.print_cache)(api.cache(home=home))


@app.command()
def delete(
    study: Annotated[str | None, Argument()] = None,
    unused: Annotated[
        bool, Option("--unused", help="Delete the stages and uploads that no study uses.")
    ] = False,
    home: Home = None,
) -> None:
    """Erase a study or an unfinished run, with its pins, jobs and uploads. What another shares is kept."""
    printing.print_notes(api.delete(study, unused=unused, home=home))
