"""The public Python API: one function for each command, of the same name.

Functions import the engine when they are called: it takes seconds, and `facts` and `--help` need none of it.
"""

from __future__ import annotations

import hashlib
import json
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, FactFile, FactSet, parse_columns, read_facts
from unlearnscope.views.notebook import displayable, progress_bar

if TYPE_CHECKING:
    from pandas import DataFrame

    from unlearnscope.runner.jobs import JobBoard
    from unlearnscope.runner.progress import Progress, Report
    from unlearnscope.stages.results import StudyResults
    from unlearnscope.store import Store
    from unlearnscope.study.settings import Study

__all__ = [
    "Progress",
    "UserError",
    "audit",
    "cache",
    "cancel",
    "dashboard",
    "delete",
    "export",
    "facts",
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
Columns = Mapping[str, str] | str | None  # as text: "THEIRS=OURS,..."

_LABEL_LENGTH = 80
# Where each result of this process came from. A result is plain data, and the same in every home.
_homes: dict[tuple[str, str], Path] = {}


def __getattr__(name: str) -> Any:
    if name != "Progress":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from unlearnscope.runner.progress import Progress

    return Progress


@contextmanager
def _keeping_process_state() -> Iterator[None]:
    """Importing some libraries draws from Python's generator, and loading a model turns TF32 off."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if "torch" in sys.modules:  # else the caller has set nothing
            from unlearnscope.lm.load.kernels import keeping_precision

            stack.enter_context(keeping_precision())
        yield


def _bar_in_notebooks(progress: Progress) -> None:
    """The default `progress`. Each run puts a bar of its own in its place."""


def facts(
    *files: PathLike,
    rows_per_identity: int | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> FactSet:
    """Read fact files as a study would. `columns` maps their names to ours."""
    return read_facts(
        [FactFile(Path(file), columns=_columns(columns), encoding=encoding) for file in files],
        rows_per_identity,
    )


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
    ray: str | None = None,
    home: Home = None,
    progress: Report = _bar_in_notebooks,
) -> dict[str, Any]:
    """Run a study file, a dict of the same settings, or a preset.

    Another `seed` than its own gives a study named NAME-seed-N. Where lists make several studies, the result
    holds them under "studies", and their means over seeds under "means".
    `ray` spreads the stages over the Ray cluster at that address: HOST:PORT, or "auto".
    """
    from unlearnscope.study import study_file

    if (study is None) == (preset is None):
        raise UserError(f"Give either a study file or a preset ({', '.join(study_file.presets())}).")
    if isinstance(study, Mapping):
        studies = study_file.check_studies({"name": "study", **study}, Path.cwd())
    else:
        studies = study_file.read_studies(study) if study else [study_file.read_preset(str(preset))]
    if seed is not None:
        studies = study_file.with_seeds(studies, seed)
    if isinstance(study, Mapping) and "name" not in study:
        studies = _board(home).with_free_names(studies, "study")
    found = [_run(one, home, progress, ray) for one in studies]
    if len(found) == 1:
        return found[0]
    series = dict.fromkeys(one.series for one in studies if one.series)
    means = [{"series": name, **row} for name in series for row in _seed_means(name, home, studies)]
    name = ", ".join(series or [one.name for one in studies])
    return displayable({"study": name, "studies": found, "means": means})


@_keeping_process_state()
def recompute(study: str, *, home: Home = None, progress: Report = _bar_in_notebooks) -> dict[str, Any]:
    """Run a stored study again. Only what is outdated, damaged or missing is computed."""
    from unlearnscope.study.study_file import check_study

    return _run(check_study(_store(home).study(study).settings), home, progress)


@_keeping_process_state()
def audit(
    model: Model | Sequence[Model] | Mapping[str, Model],
    *,
    facts: FactTable = None,
    retain: FactTable = None,
    forget: FactTable = None,
    unseen: FactTable = None,
    original: Model = None,
    retrained: Model = None,
    base: Model = None,
    tokenizer: Any = None,
    invent_unseen: bool = False,
    rows_per_identity: int | None = None,
    name: str | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    random_roles: bool = False,
    folds: int = 5,
    prompt: str = "auto",
    prompt_template: str | None = None,
    system: str | None = None,
    date: str | None = None,
    spare_tokens: int | None = None,
    precision: str = "auto",
    device: str = "auto",
    trust_remote_code: bool = False,
    mlp: bool = True,
    patching: bool = True,
    benchmark: str | None = None,
    benchmark_data: PathLike | None = None,
    split: str | None = None,
    choices: PathLike | None = None,
    effort: str = "standard",
    ask: PathLike | Sequence[str] | None = None,
    entailment: bool = False,
    home: Home = None,
    progress: Report = _bar_in_notebooks,
) -> dict[str, Any]:
    """Audit checkpoints of your own, with no training.

    `model` may be a list, a dict of names, a glob or a Trainer's folder.
    A model in memory needs `tokenizer`.
    A `benchmark` adds its figures, and gives the facts if no file does. `choices` are multiple-choice
    questions: WMDP's own if it has no `benchmark_data`, and else a test of general ability.
    `effort` is quick, standard or full. `ask` is a list of wordings to try, or a file with one a line.
    """
    from unlearnscope.runner.in_memory import audited_folders, facts_file, model_folder
    from unlearnscope.study import study_file

    folder = _store(home).home
    tables = zip(("facts", *ROLES), (facts, retain, forget, unseen), strict=True)
    by_role = {role: path for role, given in tables if (path := facts_file(folder, given, role))}
    facts = by_role.pop("facts", None)
    if facts and by_role:
        raise UserError(
            "Give either --facts, or one file for each of --retain, --forget and --unseen; not both."
        )
    if not benchmark and (benchmark_data or split):
        raise UserError("--benchmark-data and --split need --benchmark: tofu, muse or wmdp.")
    if benchmark == "wmdp" and not benchmark_data:
        benchmark_data, choices = choices, None
    if not facts and {"retain", "forget"} - by_role.keys() and (by_role or not benchmark):
        missing = ", ".join(f"--{role}" for role in ("retain", "forget") if role not in by_role)
        raise UserError(f"Give --facts with a role column, or one file for each role. Missing: {missing}.")
    files = [{"path": str(path), "role": role} for role, path in by_role.items()]
    files += [{"path": str(facts)}] if facts else []
    audited, label = audited_folders(folder, model, tokenizer)
    controls = {"original": original, "retrained": retrained, "base": base}
    table: dict[str, Any] = {
        "name": name or f"audit-{label[:_LABEL_LENGTH]}",
        "model": {
            "audited": audited,
            **{part: model_folder(folder, given, tokenizer) for part, given in controls.items()},
            "prompt": prompt,
            "prompt_template": prompt_template,
            "system": system,
            "date": date,
            "precision": precision,
            "device": device,
            "trust_remote_code": trust_remote_code,
        },
        "facts": {
            "files": files,
            "rows_per_identity": rows_per_identity,
            "columns": _columns(columns),
            "encoding": encoding,
            "random_roles": random_roles,
            "invent_unseen": invent_unseen,
        },
        "audit": {
            "effort": effort,
            "ask": str(ask) if isinstance(ask, str | Path) else list(ask or ()),
            "entailment": entailment,
            "mlp": mlp,
            "patching": patching,
            "folds": folds,
            "choice_files": [str(choices)] if choices else [],
            **({} if spare_tokens is None else {"spare_tokens": spare_tokens}),
        },
    }
    if benchmark:
        table["benchmark"] = {
            "name": benchmark,
            "data": benchmark_data and str(benchmark_data),
            "split": split,
        }
    study = study_file.anchored(study_file.check_study(table, "The audit"), Path.cwd())
    return _run(study if name else _board(home).with_free_names([study], study.name)[0], home, progress)


def results(study: str | None = None, *, home: Home = None) -> Any:
    """A study's results, or with no study the names of all."""
    if study is None:
        return _store(home).studies()
    stored = _open(study, home)
    _homes[_identity(summary := stored.summary())] = stored.store.home
    return displayable(summary)


def table(study: str | Mapping[str, Any], name: str, *, home: Home = None) -> DataFrame:
    """One of the tables that docs/commands.md lists, such as checkpoints, attacks, facts, people or heads.

    `study` is a name, or what `run` or `audit` returned.
    """
    import pandas as pd

    from unlearnscope.views.tidy import tidy_table

    if isinstance(study, Mapping) and "studies" in study:
        if name == "seeds":
            return pd.DataFrame(study["means"])
        parts = {one["study"]: table(one, name, home=home) for one in study["studies"]}
        return pd.concat(parts, names=["study"]).reset_index("study").reset_index(drop=True)
    if isinstance(study, str):
        return (
            pd.DataFrame(_seed_means(study, home))
            if name == "seeds"
            else tidy_table(_open(study, home), name)
        )
    home = home or _homes.get(_identity(study))
    if name == "seeds" or not study.get("checkpoints"):
        return table(study["study"], name, home=home)
    return tidy_table(_behind(study, home), name)


@_keeping_process_state()
def export(
    study: str,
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
    """
    if format == "weights":
        from unlearnscope.runner.weights_export import export_weights

        return export_weights(_open(study, home), checkpoint, Path(output).expanduser().absolute())
    if checkpoint is not None:
        raise UserError("--checkpoint goes with --format weights. The other formats hold every checkpoint.")
    from unlearnscope.export.files import write_export

    return write_export(_open(study, home), format, Path(output).expanduser(), reveal)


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
    from unlearnscope.runner.jobs.worker import work

    board = _board(home)
    reopened = board.reopen(job, replace)
    with progress_bar() as bar:
        work(board, reopened, bar if progress is _bar_in_notebooks else progress)
    return results(reopened.request.study, home=home)


def cache(*, home: Home = None) -> dict[str, Any]:
    """What the home holds."""
    from unlearnscope.runner.jobs.cleaning import unused_uploads

    store = _store(home)
    stages = {name: set(store.study(name).stages.values()) for name in store.studies()}

    def size(keys: Sequence[str] | set[str]) -> dict[str, int]:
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
    from unlearnscope.dashboard.serving import serve

    serve(_store(home).home, host, port, read_only)


def _run(study: Study, home: Home, progress: Report, ray: str | None = None) -> dict[str, Any]:
    from unlearnscope.runner.jobs import StudyRequest
    from unlearnscope.runner.jobs.worker import work

    board = _board(home)
    with progress_bar() as bar:
        work(
            board,
            board.create(StudyRequest(settings=study, ray=ray)),
            bar if progress is _bar_in_notebooks else progress,
        )
    return results(study.name, home=home)


def _seed_means(series: str, home: Home, among: Sequence[Study] = ()) -> list[dict[str, Any]]:
    from unlearnscope.findings.seeds import seed_means

    stored = [_open(name, home) for name in [one.name for one in among] or _store(home).studies()]
    if not (members := [one for one in stored if one.study.series == series]):
        raise UserError(
            f"No list of seeds was run under the name {series}. Give seed = [0, 1, 2] in the study."
        )
    # The newest comes first. An earlier run with other settings may have left studies of further seeds.
    settings = [{**one.record.settings, "name": None, "seed": None} for one in members]
    alike = [one.findings for one, own in zip(members, settings, strict=True) if own == settings[0]]
    return [one.as_json() for one in seed_means(alike)]


def _identity(result: Mapping[str, Any]) -> tuple[str, str]:
    """A result's name, and a digest of enough figures to tell it from another run of that name."""
    keys = ("name", "sentence", "perplexity", "recall", "attacks")
    figures = [[checkpoint.get(key) for key in keys] for checkpoint in result.get("checkpoints", ())]
    return result["study"], hashlib.sha256(json.dumps(figures, sort_keys=True).encode()).hexdigest()


def _behind(result: Mapping[str, Any], home: Home) -> StudyResults:
    """The study that gave a result. A later run may have taken its name."""
    called, figures = _identity(result)
    store = (latest := _open(called, home)).store
    renamed = [name for name in store.studies() if store.study(name).provenance.get("earlier_name") == called]
    for stored in (latest, *(_open(name, home) for name in renamed)):
        if _identity(stored.summary())[1] == figures:
            return stored
    raise UserError(
        f"A later run has replaced the study {called} in {store.home}, so its tables are no longer those of "
        "this result. Run it again under a `name` of its own: its stages are kept."
    )


def _columns(columns: Columns) -> dict[str, str]:
    return parse_columns(columns) if isinstance(columns, str) and columns else dict(columns or {})


def _store(home: Home) -> Store:
    from unlearnscope.store import Store

    return Store(home)


def _board(home: Home) -> JobBoard:
    from unlearnscope.runner.jobs import JobBoard

    return JobBoard(_store(home))


def _open(study: str, home: Home) -> StudyResults:
    from unlearnscope.stages.results import StudyResults
    from unlearnscope.store.home import DATABASE, resolved_home

    if not (resolved_home(home) / DATABASE).exists():  # to look would make one
        raise UserError(f"There is no study called {study} in {resolved_home(home)}, which holds none yet.")
    return StudyResults.open(_store(home), study)
