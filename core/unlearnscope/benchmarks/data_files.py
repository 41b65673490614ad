"""Find a benchmark's files: where the user says, or in the hub's cache, or on the hub."""

from pathlib import Path

from unlearnscope.errors import UserError

_SUFFIXES = (".json", ".jsonl", ".parquet")


def located(source: Path | None, repository: str, patterns: list[str]) -> Path:
    """The user's folder or file, or else the folder that holds these files of a data set on the hub."""
    if source is None:
        return _download(repository, patterns)
    if not source.exists():
        raise UserError(f"The benchmark's data {source} does not exist. Check the path.")
    return source


def split_files(folder: Path, name: str) -> list[Path]:
    """A split as one file, or as the hub's numbered shards. Empty if it is absent."""
    whole = sorted(path for path in folder.glob(f"{name}.*") if path.name[len(name) :].lower() in _SUFFIXES)
    return whole[:1] or sorted(folder.glob(f"{name}-*-of-*.parquet"))


def _download(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download, utils

    utils.disable_progress_bars()
    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except (OSError, ValueError, errors.HfHubHTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The data set {repository} is not in the hub's cache, and could not be downloaded ({reason}). "
            "Check the network, or name a local copy with --benchmark-data."
        ) from error
