"""Where an export may not be written."""

from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.store.home import belongs_to_a_home
from unlearnscope.store.store import Store
from unlearnscope.study.settings import Study

# Files that a study reads and no export is. A study does not record its own TOML file or its wordings' file.
_INPUT_SUFFIXES = {
    *(".toml", ".txt", ".py", ".json", ".jsonl", ".parquet", ".xlsx"),
    *(".safetensors", ".bin", ".pt", ".pth", ".model", ".jinja", ".duckdb"),
}


def check_destinations(store: Store, paths: list[Path]) -> None:
    """Before any of them is written."""
    inputs = [
        (name, path)
        for name in store.studies()
        for path in _input_files(Study.model_validate(store.study(name).settings))
    ]
    for path in paths:
        if cause := _cause(path, inputs):
            raise UserError(f"{path} {cause}, so nothing was written. Choose another place.")


def _cause(path: Path, inputs: list[tuple[str, Path]]) -> str | None:
    try:
        target = path.resolve()
    except RuntimeError:
        return "is a loop of links"
    if belongs_to_a_home(target):
        return "is one of the home's own files or folders"
    if (path.exists() and not (path.is_file() or path.is_dir())) or path.absolute().match("/dev/std*"):
        return "is a device, a pipe or a socket"
    for study, source in inputs:
        if source == target or (source.is_file() and target.is_file() and source.samefile(target)):
            return f"is an input of the study {study}"
    if target.is_file() and target.suffix.lower() in _INPUT_SUFFIXES:
        return f"exists, and a {target.suffix} file is no earlier export"
    return None


def _input_files(study: Study) -> list[Path]:
    benchmark = [study.benchmark.data] if study.benchmark and study.benchmark.data else []
    methods = [entry.method.rpartition(":")[0] for entry in study.unlearn if ":" in entry.method]
    named = [*(file.path for file in study.facts.files), *study.audit.choice_files, *benchmark, *methods]
    return [Path(name) for name in named]
