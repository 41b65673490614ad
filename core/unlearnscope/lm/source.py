"""Find a model's files, in a folder or on the Hugging Face hub, and name them by their content."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.lm import folders
from unlearnscope.lm.folders import ADAPTER_CONFIG, CONFIG, SMALL_FILES

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[\w.-]*(/\w[\w.-]*)*))?")
_FORMATS = (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])  # the first that is there
_NOT_NEEDED = ["*/*", "consolidated*", "optimizer*"]  # copies for other runtimes, and the state of training
_MAX_ADAPTER_DEPTH = 8


class NotDownloaded(UserError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} has not been downloaded from the Hugging Face hub.")
        self.name = name


@dataclass(frozen=True)
class ModelSource:
    """A folder of full weights, and the adapters to merge into it, in order."""

    folder: Path
    adapters: tuple[Path, ...] = ()
    borrowed_tokenizer: tuple[Path, ...] = ()  # the folders of the model that it is taken from
    notes: tuple[str, ...] = ()  # what the user should know of these files

    def followed_by(self, saved: Path) -> "ModelSource":
        """The model that results from training this one and saving it in `saved`."""
        if (saved / ADAPTER_CONFIG).exists():
            return replace(self, adapters=(*self.adapters, saved), notes=())
        return ModelSource(saved)

    def tokenizer_folders(self) -> tuple[Path, ...]:
        """What a later one says of the tokenizer overrides the earlier ones."""
        return (*self.borrowed_tokenizer, self.folder, *self.adapters)

    def files(self) -> list[list[Path]]:
        """All that decides the weights or the tokenizer, folder by folder."""
        with_weights = [
            sorted({*folders.matching(folder, SMALL_FILES), *folders.weight_files(folder)})
            for folder in (self.folder, *self.adapters)
        ]
        return with_weights + [folders.matching(folder, SMALL_FILES) for folder in self.borrowed_tokenizer]

    def fingerprint(self) -> str:
        files = [[(path.name, _file_digest(path)) for path in paths] for paths in self.files()]
        return hashlib.sha256(json.dumps(files).encode()).hexdigest()


def weights_hash(source: ModelSource) -> str:
    """The SHA-256 of its one file of weights. Of several, that of their hashes, each on a line."""
    files = [path for folder in (source.folder, *source.adapters) for path in folders.weight_files(folder)]
    digests = list(map(_file_digest, files))
    lines = "".join(f"{digest}\n" for digest in digests)
    return digests[0] if len(digests) == 1 else hashlib.sha256(lines.encode()).hexdigest()


def find_model(
    name: str, tokenizer_from: Sequence[str] = (), *, weights: bool = True, offline: bool = False
) -> ModelSource:
    """Resolve a folder or a hub name, downloading if need be. An adapter brings its base model.

    A model without a tokenizer takes that of the first model in `tokenizer_from` that has one.
    Without `weights`, they are neither fetched nor checked: the config and the tokenizer are enough.
    If `offline`, the hub is not asked, and what its cache lacks is `NotDownloaded`.
    """
    source = _source(name, weights, offline)
    if not _has_tokenizer(source):
        for other in tokenizer_from:
            if _has_tokenizer(lender := _source(other, weights, offline)):
                notes = (*source.notes, f"{name} holds no tokenizer, so that of {other} is used.")
                return replace(source, borrowed_tokenizer=lender.tokenizer_folders(), notes=notes)
    return source


def _has_tokenizer(source: ModelSource) -> bool:
    return any(map(folders.has_vocabulary, source.tokenizer_folders()))


def _source(name: str, weights: bool, offline: bool, adapters: tuple[Path, ...] = ()) -> ModelSource:
    """`adapters` are those that led here."""
    folder = find_folder(name, weights, offline)
    if not (folder / ADAPTER_CONFIG).exists():
        if folders.adapter_sets(folder) and folders.model_sets(folder):
            raise UserError(_both_kinds(folder, name))
        return _full_model(folder, name, weights)
    base = _named_base(folder)
    if folders.model_sets(folder):
        if not folders.adapter_sets(folder) or not Path(base).is_dir() or not folder.samefile(base):
            raise UserError(_both_kinds(folder, name))
        note = (
            f"{name} holds full weights and an adapter that names them as its base. It is merged into them."
        )
        full = _full_model(folder, name, weights)
        return replace(full, adapters=(folder,), notes=(*full.notes, note))
    notes = folders.readable_sets(folder, name, adapter=True)[1] if weights else []
    if folder in adapters or len(adapters) == _MAX_ADAPTER_DEPTH:
        raise UserError(f"{name} leads back to itself, or lies under too many adapters.")
    try:
        parent = _source(base, weights, offline, (*adapters, folder))
    except NotDownloaded:
        raise
    except UserError as error:
        raise UserError(
            f"The adapter {name} needs its base model. {error} To name another base, set "
            f"base_model_name_or_path in {folder / ADAPTER_CONFIG} to its folder or hub name{_hint(base)}."
        ) from error
    return replace(parent, adapters=(*parent.adapters, folder), notes=(*parent.notes, *notes))


def _full_model(folder: Path, name: str, weights: bool) -> ModelSource:
    if not (folder / CONFIG).exists():
        raise UserError(folders.why_no_model(folder, name))
    folders.refuse_quantised(folder, name)
    return ModelSource(folder, notes=tuple(folders.readable_sets(folder, name)[1]) if weights else ())


def _both_kinds(folder: Path, name: str) -> str:
    adapter = [*folders.adapter_sets(folder), *[ADAPTER_CONFIG] * (folder / ADAPTER_CONFIG).exists()]
    return (
        f"{name} holds both full weights ({folders.model_sets(folder)[0]}) and an adapter "
        f"({', '.join(map(str, adapter))}), and nothing tells whether the adapter is already merged into "
        "them. Move the adapter's files to a folder of their own, and give the folder that you mean."
    )


def _named_base(folder: Path) -> str:
    config = folders.read_json(folder / ADAPTER_CONFIG)
    if not (base := str(config.get("base_model_name_or_path") or "")):
        raise UserError(f"{folder / ADAPTER_CONFIG} names no base model: set base_model_name_or_path in it.")
    if (folder / base).is_dir():
        return str(folder / base)
    revision = config.get("revision")
    on_hub = _HUB_NAME.fullmatch(base) and not Path(base).is_dir()
    return f"{base}@{revision}" if revision and on_hub and "@" not in base else base


def _hint(base: str) -> str:
    """A path into someone's hub cache tells the hub name."""
    cached = re.search(r"models--([\w.-]+)[/\\]snapshots[/\\](\w+)", base)
    return f", here {cached[1].replace('--', '/')}@{cached[2]}" if cached else ""


def find_folder(name: str, weights: bool = True, offline: bool = False) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.suffix == ".gguf":
        raise UserError(f"{name} is a GGUF model, which is not read. {folders.GGUF_CURE}")
    if path.exists():
        raise UserError(f"{name} is a file. Give the folder that holds the model's config.json and weights.")
    if not _HUB_NAME.fullmatch(name):
        raise UserError(
            f"There is no model folder {name} on this machine. Give a folder, or a hub name like owner/model "
            "or owner/model@revision."
        )
    return _downloaded(name) if offline else _download(name, weights)


def _downloaded(name: str) -> Path:
    """A preview fetches the small files alone, so those do not count."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    for config in (CONFIG, ADAPTER_CONFIG):
        if isinstance(path := try_to_load_from_cache(repository, config, revision=revision or None), str):
            folder = Path(path).parent
            if any(not save.fault for save in (*folders.model_sets(folder), *folders.adapter_sets(folder))):
                return folder
    raise NotDownloaded(name)


def _download(name: str, weights: bool) -> Path:
    """`name` is owner/model, or owner/model@revision."""
    repository, _, revision = name.partition("@")
    folder = _fetch(name, repository, revision or None, SMALL_FILES)
    folders.refuse_quantised(folder, name)  # before gigabytes are fetched
    for patterns in _FORMATS * weights:
        _fetch(name, repository, folder.name, patterns)  # the folder is named by its commit
        if folders.model_sets(folder) or folders.adapter_sets(folder):
            break
    return folder


def _fetch(name: str, repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download, utils

    utils.disable_progress_bars()
    try:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=patterns, ignore_patterns=_NOT_NEEDED
            )
        )
    except errors.GatedRepoError as error:
        raise UserError(
            f"{name} is gated. Accept its terms on huggingface.co, then log in with `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UserError(
            f"{repository} has no revision {revision}. Give one of its branches, tags or commits after the @."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"{name} is neither a folder nor a model on the Hugging Face hub. Check the spelling; "
            "for a private model, log in with `hf auth login`."
        ) from error
    except Exception as error:  # each of the hub's transports has its own errors for a broken connection
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"{name} is not a folder, and could not be downloaded ({reason}). "
            "Check the spelling, the network and the disk space, and run it again; or give a local folder."
        ) from error


def _file_digest(path: Path) -> str:
    stored = path.resolve()
    # The hub's cache names each large file by its SHA-256, which saves reading gigabytes.
    if stored.parent.name == "blobs" and re.fullmatch(r"[0-9a-f]{64}", stored.name):
        return stored.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
