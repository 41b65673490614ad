"""Where an export may not be written."""

import os
from contextlib import suppress
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.runner.jobs import JobBoard, StudyRequest
from unlearnscope.stages.local_paths import named_places
from unlearnscope.store.home import belongs_to_a_home
from unlearnscope.store.store import Store
from unlearnscope.study.asked_wordings import read_wordings
from unlearnscope.study.settings import Study

# Files that a study reads and no export is. A study does not record its own TOML file.
_INPUT_SUFFIXES = {
    *(".toml", ".txt", ".py", ".json", ".jsonl", ".parquet", ".xlsx"),
    *(".safetensors", ".bin", ".pt", ".pth", ".model", ".jinja", ".duckdb"),
}


def check_destinations(store: Store, paths: list[Path]) -> None:
    """Before any of them is written. A run that has not finished has inputs too."""
    studies = [store.study(name).asked for name in store.studies()]
    studies += [
        job.request.settings for job in JobBoard(store).jobs() if isinstance(job.request, StudyRequest)
    ]
    for path in paths:
        try:
            cause = _cause(path, studies)
        except (OSError, RuntimeError) as error:  # a name that is too long, or a loop of links
            cause = f"cannot be used ({getattr(error, 'strerror', error)})"
        if cause:
            raise UserError(f"{path} {cause}, so nothing was written. Choose another place.")


def _cause(path: Path, studies: list[Study]) -> str | None:
    target = path.resolve()
    if belongs_to_a_home(target):
        return "is one of the home's own files or folders"
    if (path.exists() and not (path.is_file() or path.is_dir())) or path.absolute().match("/dev/std*"):
        return "is a device, a pipe or a socket"
    if file := next(filter(Path.is_file, target.parents), None):
        return f"lies under the file {file}"
    for study in studies if target.is_file() else ():
        if _holds_wordings(target, study) or any(map(target.samefile, _input_files(study))):
            return f"is an input of the study {study.name}"
    if target.is_file() and target.suffix.lower() in _INPUT_SUFFIXES:
        return f"exists, and a {target.suffix} file is no earlier export"
    return None


def _holds_wordings(file: Path, study: Study) -> bool:
    """A study keeps the wordings of `--ask`, and not their path."""
    with suppress(UserError):
        return bool(study.audit.ask) and read_wordings(file) == study.audit.ask
    return False


def _input_files(study: Study) -> list[Path]:
    named = named_places(study.model_dump(mode="json"))
    return [Path(name) for name in named if os.path.isfile(name)]  # noqa: PTH113 (no error if too long)
