"""Each command reads its options, calls the function of its name in `api`, and prints."""

import os
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from unlearnscope import api
from unlearnscope.cli import printing
from unlearnscope.cli.failing import fail_if_found, failing_verdicts
from unlearnscope.cli.terminal import say
from unlearnscope.errors import UserError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

Home = Annotated[Path | None, Option(help="The store's folder. Also read from UNLEARNSCOPE_HOME.")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]
RowsPerIdentity = Annotated[
    int | None, Option(min=1, help="For files with no identity: each run of N rows is one.")
]
FactsOption = Annotated[Path | None, Option(metavar="FILE", help="The facts in this role.")]
Columns = Annotated[
    str | None, Option(metavar="THEIRS=OURS,...", help="What the files' columns mean, such as q=question.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The files' encoding, if the guess is wrong.")]
Control = Annotated[str | None, Option(metavar="M", help="A control model, by hub name or folder.")]
FailOn = Annotated[
    list[str] | None,
    Option(metavar="VERDICT,...", help="Exit with 1 if a checkpoint that is no control gets one of these."),
]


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
def facts(
    files: list[Path],
    rows_per_identity: RowsPerIdentity = None,
    json: Json = False,
    home: Home = None,
    columns: Columns = None,
    encoding: Encoding = None,
) -> None:
    """Show how fact files are read."""
    found = api.facts(*files, rows_per_identity=rows_per_identity, columns=columns, encoding=encoding)
    if not json:
        return printing.print_facts(found)
    counts = {"facts": len(found.facts), "identities": found.identity_count(), "roles": found.role_counts()}
    preview = [asdict(fact) for fact in found.facts[: printing.PREVIEW_ROWS]]
    return printing.print_json(
        {**counts, "system": found.system or None, "notes": found.notes, "preview": preview}
    )


@app.command()
def run(
    study: Annotated[Path | None, Argument(help="A study's TOML file.")] = None,
    preset: Annotated[str | None, Option(help="A study that comes with unlearnscope, such as quick.")] = None,
    seed: Annotated[
        list[int] | None, Option(help="Run as the study NAME-seed-N. Repeat it for means over seeds.")
    ] = None,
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
    with printing.progress_display() as progress:
        seeds = seed[0] if isinstance(seed, list) and len(seed) == 1 else seed
        summary = api.run(study, preset=preset, seed=seeds, ray=ray, home=home, progress=progress)
    printing.print_results(summary, json)
    fail_if_found(summary, failing)


@app.command()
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
    retain: FactsOption = None,
    forget: FactsOption = None,
    unseen: FactsOption = None,
    original: Control = None,
    retrained: Control = None,
    base: Control = None,
    rows_per_identity: RowsPerIdentity = None,
    name: Annotated[str | None, Option(metavar="STUDY", help="What to call the study.")] = None,
    prompt: Annotated[
        str, Option(help="plain, chat, or auto: try the likely ones on retain facts.")
    ] = "auto",
    device: Annotated[str, Option(help="auto, cpu, mps, cuda, cuda:N, or split over all GPUs.")] = "auto",
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Let the model run its own code.")
    ] = False,
    mlp: Annotated[
        bool, Option(help="Also fit the paper's MLP, which is slow and decides no verdict.")
    ] = True,
    json: Json = False,
    home: Home = None,
    prompt_template: Annotated[
        str | None, Option(metavar="TEXT", help="The prompt, such as 'Q: {question}\\nA: {answer}'.")
    ] = None,
    system: Annotated[str | None, Option(metavar="TEXT", help="The system prompt.")] = None,
    date: Annotated[str | None, Option(metavar="TEXT", help="The date that a chat template prints.")] = None,
    spare_tokens: Annotated[
        int | None, Option(min=1, help="How far an answer may run past the true one's length.")
    ] = None,
    precision: Annotated[str, Option(metavar="P", help="float32, which auto means, or bfloat16.")] = "auto",
    folds: Annotated[int, Option(min=2, help="Of cross-validation. A role needs as many identities.")] = 5,
    random_roles: Annotated[
        bool, Option("--random-roles", help="The facts' roles were drawn by lot, from one pool.")
    ] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    invent_unseen: Annotated[
        bool, Option("--invent-unseen", help="With no unseen facts, invent strangers like the forget ones.")
    ] = False,
    patching: Annotated[bool, Option(help="With --original, measure depth and the causal map.")] = True,
    benchmark: Annotated[
        str | None,
        Option(metavar="tofu|muse|wmdp", help="Add its figures. With no fact files, audit its texts too."),
    ] = None,
    benchmark_data: Annotated[
        Path | None, Option(metavar="PATH", help="A local copy of the benchmark, in place of the hub's.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="NAME", help="Of the benchmark, such as forget05, books or bio.")
    ] = None,
    choices: Annotated[
        Path | None, Option(metavar="FILE", help="Multiple-choice questions: WMDP's, or of general ability.")
    ] = None,
    effort: Annotated[
        str, Option(metavar="quick|standard|full", help="How hard to attack. A quick audit never clears.")
    ] = "standard",
    ask: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own wordings, one a line, with {question}, {name} or {attribute}."),
    ] = None,
    entailment: Annotated[
        bool, Option("--entailment", help="Let an entailment model find paraphrased answers too.")
    ] = False,
    fail_on: FailOn = None,
) -> None:
    """Audit checkpoints of your own, with no training."""
    failing = failing_verdicts(fail_on)
    with printing.progress_display() as progress:
        summary = api.audit(
            model,
            facts=facts,
            retain=retain,
            forget=forget,
            unseen=unseen,
            original=original,
            retrained=retrained,
            base=base,
            rows_per_identity=rows_per_identity,
            name=name,
            prompt=prompt,
            prompt_template=prompt_template,
            system=system,
            date=date,
            spare_tokens=spare_tokens,
            precision=precision,
            folds=folds,
            random_roles=random_roles,
            columns=columns,
            encoding=encoding,
            device=device,
            trust_remote_code=trust_remote_code,
            mlp=mlp,
            invent_unseen=invent_unseen,
            patching=patching,
            benchmark=benchmark,
            benchmark_data=benchmark_data,
            split=split,
            choices=choices,
            effort=effort,
            ask=ask,
            entailment=entailment,
            home=home,
            progress=progress,
        )
    printing.print_results(summary, json)
    fail_if_found(summary, failing)


@app.command()
def recompute(study: str, json: Json = False, home: Home = None) -> None:
    """Run a stored study again, computing only what is outdated, damaged or missing."""
    with printing.progress_display() as progress:
        summary = api.recompute(study, home=home, progress=progress)
    printing.print_results(summary, json)


@app.command()
def results(study: Annotated[str | None, Argument()] = None, json: Json = False, home: Home = None) -> None:
    """Show a study's results, or list the studies."""
    found = api.results(study, home=home)
    if study is not None:
        printing.print_results(found, json)
    elif json:
        printing.print_json(found)
    else:
        say("\n".join(found) or "No studies yet. Try: unlearnscope run --preset quick")


@app.command()
def export(
    study: str,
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
    if not reveal and format != ExportFormat.weights and api.results(study, home=home)["private"]:
        say(
            "Masked: people have pseudonyms, and their values and texts are left out. Add --reveal to keep "
            "them. `--format pseudonyms --reveal` says who is who.",
            sys.stderr,
        )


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
        with printing.progress_display() as progress:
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
