"""Find a model's files, and name them by their content."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.lm import folders
from unlearnscope.lm.folders import ADAPTER_CONFIG, CONFIG, SMALL_FILES
from unlearnscope.lm.hub import HUB_NAME, download

_MAX_ADAPTER_DEPTH = 8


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


def find_model(name: str, tokenizer_from: Sequence[str] = ()) -> ModelSource:
    """Resolve a folder or a hub name, downloading if need be. An adapter brings its base model.

    A model without a tokenizer takes that of the first model in `tokenizer_from` that has one.
    """
    source = _source(find_folder(name), name)
    if not _has_tokenizer(source):
        for other in tokenizer_from:
            if _has_tokenizer(lender := find_model(other)):
                notes = (*source.notes, f"{name} holds no tokenizer, so that of {other} is used.")
                return replace(source, borrowed_tokenizer=lender.tokenizer_folders(), notes=notes)
    return source


def find_outline(name: str, tokenizer_from: Sequence[str] = (), depth: int = 0) -> ModelSource:
    """As `find_model`, for the config and the tokenizer. Weights are neither fetched nor checked."""
    source = ModelSource(folder := find_folder(name, weights=False))
    if (folder / ADAPTER_CONFIG).exists() and depth < _MAX_ADAPTER_DEPTH:
        parent = source if folders.model_sets(folder) else find_outline(_named_base(folder), (), depth + 1)
        source = parent.followed_by(folder)
    elif not (folder / CONFIG).exists():
        raise UserError(folders.why_no_model(folder, name))
    lenders = () if _has_tokenizer(source) else filter(_has_tokenizer, map(find_outline, tokenizer_from))
    return next(
        (replace(source, borrowed_tokenizer=lender.tokenizer_folders()) for lender in lenders), source
    )


def _has_tokenizer(source: ModelSource) -> bool:
    return any(map(folders.has_vocabulary, source.tokenizer_folders()))


def _source(folder: Path, name: str, depth: int = 0) -> ModelSource:
    if not (folder / ADAPTER_CONFIG).exists():
        if folders.adapter_sets(folder) and folders.model_sets(folder):
            raise UserError(_both_kinds(folder, name))
        return _full_model(folder, name)
    base = _named_base(folder)
    if folders.model_sets(folder):
        if not folders.adapter_sets(folder) or not Path(base).is_dir() or not folder.samefile(base):
            raise UserError(_both_kinds(folder, name))
        note = (
            f"{name} holds full weights and an adapter that names them as its base. It is merged into them."
        )
        full = _full_model(folder, name)
        return replace(full, adapters=(folder,), notes=(*full.notes, note))
    _, notes = folders.readable_sets(folder, name, adapter=True)
    if depth == _MAX_ADAPTER_DEPTH:
        raise _AdapterCycle(f"The adapter {name} leads back to itself: correct its {ADAPTER_CONFIG}.")
    try:
        parent = _source(find_folder(base), base, depth + 1)
    except _AdapterCycle:
        raise
    except UserError as error:
        raise UserError(
            f"The adapter {name} needs its base model. {error} To name another base, set "
            f"base_model_name_or_path in {folder / ADAPTER_CONFIG} to its folder or hub name{_hint(base)}."
        ) from error
    return replace(parent, adapters=(*parent.adapters, folder), notes=(*parent.notes, *notes))


class _AdapterCycle(UserError):
    """Adapters that name each other. It is reported once, and not by each of them."""


def _full_model(folder: Path, name: str) -> ModelSource:
    if not (folder / CONFIG).exists():
        raise UserError(folders.why_no_model(folder, name))
    if folders.adapter_sets(folder) and not folders.model_sets(folder):
        raise UserError(
            f"{name} holds an adapter's weights but no {ADAPTER_CONFIG}. Copy it from the same run."
        )
    folders.refuse_quantised(folder, name)
    return ModelSource(folder, notes=tuple(folders.readable_sets(folder, name)[1]))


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
    on_hub = HUB_NAME.fullmatch(base) and not Path(base).is_dir()
    return f"{base}@{revision}" if revision and on_hub and "@" not in base else base


def _hint(base: str) -> str:
    """A path into someone's hub cache tells the hub name."""
    cached = re.search(r"models--([\w.-]+)[/\\]snapshots[/\\](\w+)", base)
    return f", here {cached[1].replace('--', '/')}@{cached[2]}" if cached else ""


def find_folder(name: str, weights: bool = True) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path.resolve()
    if path.suffix == ".gguf":
        raise UserError(f"{name} is a GGUF model, which is not read. {folders.GGUF_CURE}")
    if path.exists():
        raise UserError(f"{name} is a file. Give the folder that holds the model's config.json and weights.")
    if not HUB_NAME.fullmatch(name):
        raise UserError(
            f"There is no model folder {name} on this machine. Give a folder, or a hub name like owner/model "
            "or owner/model@revision."
        )
    return download(name, weights)


def _file_digest(path: Path) -> str:
    stored = path.resolve()
    # The hub's cache names each large file by its SHA-256, which saves reading gigabytes.
    if stored.parent.name == "blobs" and re.fullmatch(r"[0-9a-f]{64}", stored.name):
        return stored.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
