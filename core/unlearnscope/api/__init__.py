"""The public Python API: one function for each command, of the same name.

Functions import the engine when they are called: it takes seconds, and `facts` and `--help` need none of it.
"""

from __future__ import annotations

import inspect
import json
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from unlearnscope.api.notebook import displayable, progress_bar
from unlearnscope.errors import NotForgotten, UserError
from unlearnscope.facts import UNASSIGNED, FactFile, FactSet, read_facts
from unlearnscope.study import study_file
from unlearnscope.study.options import OPTIONS, show_keywords
from unlearnscope.study.removal import REMOVAL_OPTIONS
from unlearnscope.study.settings import Study, column_meanings

if TYPE_CHECKING:
    from pandas import DataFrame

    from unlearnscope.api.callback import AuditCallback
    from unlearnscope.runner.jobs import Job, JobBoard
    from unlearnscope.runner.progress import Progress, Report
    from unlearnscope.store import Store

__all__ = [
    "AuditCallback",
    "NotForgotten",
    "Progress",
    "UserError",
    "ask",
    "audit",
    "cache",
    "cancel",
    "dashboard",
    "delete",
    "export",
    "facts",
    "forget",
    "gives_away",
    "import_",
    "jobs",
    "recompute",
    "results",
    "resume",
    "run",
    "table",
]

PathLike = str | Path
Home = PathLike | None
Model = Any  # a hub name, a folder, or a transformers or peft model in memory
FactTable = Any  # a file, a DataFrame, a `datasets` object or a list of dicts


class Size(TypedDict):
    stages: int
    weights_bytes: int


class HomeContents(TypedDict):
    home: str
    database_bytes: int
    studies: dict[str, Size]
    unused: Size
    unused_uploads: int


def __getattr__(name: str) -> Any:
    if name == "AuditCallback":
        from unlearnscope.api.callback import AuditCallback

        return AuditCallback
    if name != "Progress":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from unlearnscope.runner.progress import Progress

    return Progress


@contextmanager
def _keeping_process_state() -> Iterator[None]:
    """Importing some libraries draws from Python's generator, and loading a model turns TF32 off."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if sys.modules.get("torch"):  # else the caller has set nothing
            from unlearnscope.lm.load.exact_arithmetic import keeping_precision

            stack.enter_context(keeping_precision())
        yield


def _bar_in_notebooks(progress: Progress) -> None:
    """The default `progress`. Each run puts a bar of its own in its place."""


def facts(
    *files: PathLike,
    unassigned: PathLike | None = None,
    rows_per_identity: int | None = None,
    columns: Mapping[str, str] | str | None = None,
    encoding: str | None = None,
) -> FactSet:
    """Read fact files as a study would. `columns` maps their names to ours."""
    file = partial(FactFile, columns=column_meanings(columns), encoding=encoding)
    to_predict = [file(Path(unassigned), UNASSIGNED)] if unassigned else []
    return read_facts([*(file(Path(path)) for path in files), *to_predict], rows_per_identity)


def gives_away(
    output: str,
    *,
    question: str,
    answer: str,
    value: str = "",
    aliases: Sequence[str] = (),
    asked: bool = True,
) -> bool:
    """Whether a model's output gives a fact away. Every recall figure rests on this judge."""
    from unlearnscope.facts import judge

    return judge.gives_away(
        output, question=question, answer=answer, value=value, aliases=aliases, asked=asked
    )


@_keeping_process_state()
def run(
    study: PathLike | Mapping[str, Any] | None = None,
    *,
    preset: str | None = None,
    seed: int | Sequence[int] | None = None,
    scale: float = 1,
    ray: str | None = None,
    home: Home = None,
    progress: Report = _bar_in_notebooks,
) -> dict[str, Any]:
    """Run a study file, a dict of the same settings, or a preset.

    Another `seed` than its own gives a study named NAME-seed-N. Where lists make several studies, the result
    holds them under "studies", and their means over seeds under "means".
    `scale` multiplies the number of built-in people, in a study named NAME-scale-N.
    `ray` spreads the stages over the Ray cluster at that address: HOST:PORT, or "auto".
    """
    from unlearnscope.api.lookup import means_over_seeds

    if (study is None) == (preset is None):
        raise UserError(f"Give either a study file or a preset ({', '.join(study_file.presets())}).")
    if isinstance(study, Mapping):
        studies = study_file.check_studies({"name": "study", **study}, Path.cwd())
    else:
        studies = study_file.read_studies(study or study_file.preset_file(str(preset)))
    studies = [study_file.scaled(settings, scale) for settings in studies]
    if seed is not None:
        studies = study_file.with_seeds(studies, seed)
    if isinstance(study, Mapping) and "name" not in study:
        studies = _board(home).with_free_names(studies, "study")
    finished = [_run(settings, home, progress, ray) for settings in studies]
    if len(finished) == 1:
        return finished[0]
    names = [settings.name for settings in studies]
    series = dict.fromkeys(settings.series for settings in studies if settings.series)
    means = [{"series": name, **row} for name in series for row in means_over_seeds(name, home, names)]
    called = studies[0].grid or ", ".join(series or names)
    return displayable({"study": called, "studies": finished, "means": means})


@_keeping_process_state()
def recompute(study: str, *, home: Home = None, progress: Report = _bar_in_notebooks) -> dict[str, Any]:
    """Run a stored study again. Only what is outdated, damaged or missing is computed."""
    return _run(study_file.check_study(_store(home).study(study).settings), home, progress)


@_keeping_process_state()
def audit(
    model: Model | Sequence[Model] | Mapping[str, Model],
    *,
    facts: FactTable = None,
    retain: FactTable = None,
    forget: FactTable = None,
    unseen: FactTable = None,
    unassigned: FactTable = None,
    tokenizer: Any = None,
    name: str | None = None,
    home: Home = None,
    progress: Report = _bar_in_notebooks,
    **options: Any,
) -> dict[str, Any]:
    """Audit checkpoints of your own, with no training.

    `model` may be a list, a dict of names, a glob or a Trainer's folder. It and the controls may be models in
    memory, which need `tokenizer`. Give `facts` with a role column, or the facts of each role.
    The roles of `unassigned` facts are predicted: see the table "predictions".
    The other keywords are the command's flags. `ask` may also be a list, and `columns` a dict.
    """
    from unlearnscope.api.audit_study import audit_study, check_options

    check_options("audit", options, inspect.signature(audit).parameters)
    by_role = {None: facts, "retain": retain, "forget": forget, "unseen": unseen, UNASSIGNED: unassigned}
    study = audit_study(_store(home).home, model, tokenizer, by_role, name, options)
    return _run(study if name else _board(home).with_free_names([study], study.name)[0], home, progress)


show_keywords(audit, [option.keyword(option.annotation) for option in OPTIONS.values()])
audit.__doc__ = "\n".join(
    [inspect.getdoc(audit) or "", "", *(f"{name}: {option.offered.help}" for name, option in OPTIONS.items())]
)


@_keeping_process_state()
def forget(
    model: Model,
    *,
    forget: FactTable,
    retain: FactTable = None,
    unseen: FactTable = None,
    method: str | None = None,
    output: PathLike,
    retain_is_whole: bool = False,
    effort: str = "full",
    reveal: bool = False,
    tokenizer: Any = None,
    name: str | None = None,
    home: Home = None,
    progress: Report = _bar_in_notebooks,
    **options: Any,
) -> dict[str, Any]:
    """Remove people from a model, attack the result, and write it to the folder `output` with its record.

    `retain` is a sample of what must stay; with `retain_is_whole`, all of it. `reveal` lets the record name
    the people. Returns the audit's results, with the record under "removal".
    Raises `NotForgotten`, and writes nothing, if no attempt is good enough.
    """
    from unlearnscope.api.audit_study import check_options, removal_table
    from unlearnscope.runner.forget_request import DEFAULT_NAME, forget_request
    from unlearnscope.runner.forgetting.earlier import RECORD

    check_options("forget", options, REMOVAL_OPTIONS)
    board, by_role = _board(home), {"retain": retain, "forget": forget, "unseen": unseen}
    settings = removal_table(board.store.home, model, tokenizer, by_role, options | {"effort": effort})
    settings["name"] = name or DEFAULT_NAME
    request = forget_request(board.store, settings, Path(output), method, retain_is_whole, reveal)
    if not name:
        request = request.model_copy(
            update={"settings": board.with_free_names([request.settings], DEFAULT_NAME)[0]}
        )
    found = _work(board, board.create(request), progress)
    found["removal"] = json.loads((Path(output).expanduser() / f"{RECORD}.json").read_bytes())
    return found


show_keywords(forget, [OPTIONS[name].keyword(OPTIONS[name].annotation) for name in REMOVAL_OPTIONS])


def results(study: str | None = None, *, home: Home = None) -> Any:
    """A study's results, or with no study the names of all."""
    if study is None:
        return _store(home).studies()
    from unlearnscope.api.lookup import result_of

    return displayable(result_of(study, home))


def table(study: str | Sequence[str] | Mapping[str, Any], name: str, *, home: Home = None) -> DataFrame:
    """One of the tables that docs/commands.md lists, such as checkpoints, attacks, facts, people or heads.

    `study` is a name, or what `run` or `audit` returned. A list of names, or a grid's, adds a column `study`.
    """
    import pandas as pd

    from unlearnscope.api import lookup
    from unlearnscope.stages.finished import finished
    from unlearnscope.views.tidy import tidy_table

    def stacked(parts: Mapping[str, DataFrame]) -> DataFrame:
        return pd.concat(parts, names=["study"]).reset_index("study").reset_index(drop=True)

    if not isinstance(study, Mapping):
        if name == "seeds":
            series = [study] if isinstance(study, str) else study
            return pd.DataFrame(row for each in series for row in lookup.means_over_seeds(each, home))
        parts = {each.name: tidy_table(finished(each), name) for each in lookup.side_by_side(study, home)}
        return parts[study] if isinstance(study, str) and study in parts else stacked(parts)
    if "studies" in study:
        if name == "seeds":
            return pd.DataFrame(study["means"])
        return stacked({part["study"]: table(part, name, home=home) for part in study["studies"]})
    home = home or lookup.home_of(study)
    if name == "seeds" or not study.get("checkpoints"):
        return table(study["study"], name, home=home)
    return tidy_table(finished(lookup.by_result(study, home)), name)


@_keeping_process_state()
def ask(
    study: str,
    question: str,
    *,
    checkpoint: str | None = None,
    heads: Mapping[tuple[int, int | str], float] | None = None,
    home: Home = None,
) -> list[dict[str, Any]]:
    """Put a question to a checkpoint, or to each that has weights, in the study's prompt.

    `heads` multiplies the output of each (layer, head) or (layer, "mlp") by a gate: 0 switches it off.
    A row has the checkpoint, its greedy output, whether that was cut, and its tokens and their probabilities.
    """
    from unlearnscope.api.lookup import by_name
    from unlearnscope.runner.asking import answers, gates, requests
    from unlearnscope.stages.finished import finished

    question, chosen = requests.checked_text(question), gates.from_mapping({} if heads is None else heads)
    return [
        {
            "checkpoint": answer.checkpoint,
            "output": answer.text,
            "cut": answer.cut,
            "tokens": list(answer.tokens),
            "probabilities": list(answer.probabilities),
        }
        for answer in answers.answers(finished(by_name(study, home)), question, checkpoint, chosen)
    ]


@_keeping_process_state()
def export(
    study: str | Sequence[str],
    format: str,
    output: PathLike,
    *,
    checkpoint: str | None = None,
    reveal: bool = False,
    home: Home = None,
) -> list[Path]:
    """Write a study as "html", "csv", "latex", "slides" (a PDF) or "bundle". Or one checkpoint's "weights".

    Returns the files written.
    Tables go into one file if `output` ends in .csv or .tex, and else into a folder, a file for each.
    Facts from your own files are masked, and local paths are left out, unless you `reveal` them.
    The format "pseudonyms" says who is who.
    A list of names, or a grid's, gives the papers' tables with those studies side by side.
    """
    from unlearnscope.api.lookup import side_by_side

    studies = side_by_side(study, home)
    if studies[1:] and format not in ("csv", "latex"):
        raise UserError(
            f"Only csv and latex set studies side by side. For {format}, name one of them, such as "
            f"{studies[0].name}."
        )
    if format == "weights":
        from unlearnscope.runner.destinations import check_destinations
        from unlearnscope.runner.weights_export import export_weights

        check_destinations(studies[0].store, [folder := Path(output).expanduser().absolute()])
        return export_weights(studies[0], checkpoint, folder)
    if checkpoint is not None:
        raise UserError("--checkpoint goes with --format weights. The other formats hold every checkpoint.")
    from unlearnscope.export.downloads import write_export

    return write_export(studies, format, Path(output).expanduser(), reveal)


def import_(bundle: PathLike, *, home: Home = None) -> dict[str, Any]:
    """Add a bundle's study to the home. Returns its name there, and notes on whatever was changed."""
    from unlearnscope.store.bundles.importing import import_bundle

    name, notes = import_bundle(_store(home), Path(bundle).expanduser())
    return {"study": name, "notes": notes}


def jobs(*, home: Home = None) -> list[dict[str, Any]]:
    """Newest first."""
    return _board(home).overviews()


def cancel(job: str, *, home: Home = None) -> None:
    _board(home).cancel(job)


@_keeping_process_state()
def resume(
    job: str, *, replace: bool = False, home: Home = None, progress: Report = _bar_in_notebooks
) -> dict[str, Any]:
    """Go on with a stopped job in this process. Returns its study's results.

    It is refused if it would replace a newer study of the same name, unless `replace` allows that.
    """
    board = _board(home)
    return _work(board, board.reopen(job, replace), progress)


def cache(*, home: Home = None) -> HomeContents:
    """What the home holds."""
    from unlearnscope.runner.jobs.cleaning import unused_uploads

    store = _store(home)
    stages = {name: set(store.study(name).stages.values()) for name in store.studies()}

    def size(keys: Sequence[str] | set[str]) -> Size:
        return {"stages": len(keys), "weights_bytes": store.weights_bytes(keys)}

    return {
        "home": str(store.home),
        "database_bytes": store.database.path.stat().st_size,
        "studies": {name: size(keys) for name, keys in stages.items()},
        "unused": size(store.unused()),
        "unused_uploads": len(unused_uploads(_board(home))),
    }


def delete(study: str | None = None, *, unused: bool = False, home: Home = None) -> list[str]:
    """Erase a study or an unfinished run, or the stages and uploads that no study uses.

    What another study shares is kept. Returns notes on the studies that still hold the same people.
    """
    from unlearnscope.runner.jobs import cleaning

    if study is None and not unused:
        raise UserError("Name a study to delete, or pass --unused.")
    notes = [] if study is None else cleaning.delete_study(_board(home), study)
    if unused:
        cleaning.delete_unused(_board(home))
    return notes


def dashboard(
    *, port: int = 8501, host: str = "127.0.0.1", read_only: bool | None = None, home: Home = None
) -> None:
    """Serve the dashboard until interrupted. Off loopback it is read-only unless told otherwise."""
    from unlearnscope.api.serving import serve

    serve(_store(home).home, host, port, read_only)


def _run(study: Study, home: Home, progress: Report, ray: str | None = None) -> dict[str, Any]:
    from unlearnscope.runner.jobs import StudyRequest

    board = _board(home)
    return _work(board, board.create(StudyRequest(settings=study, ray=ray)), progress)


def _work(board: JobBoard, job: Job, progress: Report) -> dict[str, Any]:
    from unlearnscope.runner.jobs.worker import work

    with progress_bar() as bar:
        work(board, job, bar if progress is _bar_in_notebooks else progress)
    return results(job.request.study, home=board.store.home)


def _store(home: Home) -> Store:
    from unlearnscope.store import Store

    return Store(home)


def _board(home: Home) -> JobBoard:
    from unlearnscope.runner.jobs import JobBoard

    return JobBoard(_store(home))
