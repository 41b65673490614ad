"""Models and tables that a caller holds in memory. They are written to the home, so that a job can resume."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unlearnscope.errors import UserError
from unlearnscope.lm.source import ModelSource
from unlearnscope.store.uploads import find_upload, keep_upload


def facts_file(home: Path, given: Any, name: str) -> str | None:
    if isinstance(given, str | Path | None):
        return str(given) if given else None
    from unlearnscope.facts.read.python_tables import table_bytes

    return str(find_upload(home, keep_upload(home, f"{name}.json", table_bytes(given, f"The table {name}"))))


def audited_folders(home: Path, given: Any, tokenizer: Any) -> tuple[Any, str]:
    """The setting `audited`, and a word for it in the study's name."""
    if isinstance(given, Mapping):
        return {name: model_folder(home, model, tokenizer) for name, model in given.items()}, "sweep"
    models = list(given) if isinstance(given, list | tuple) else [given]
    folders = [folder for model in models if (folder := model_folder(home, model, tokenizer))]
    if not folders:
        raise UserError("Give at least one model to audit.")
    shared = Path(os.path.commonpath([Path(folder).resolve() for folder in folders]))
    label = next((part for part in reversed(shared.parts[1:]) if not re.search(r"[*?]", part)), "sweep")
    if len(folders) > 1 and not any(isinstance(model, str | Path) for model in models):
        return {f"model-{number}": folder for number, folder in enumerate(folders, 1)}, "in-memory"
    return folders, label


def model_folder(home: Path, given: Any, tokenizer: Any) -> str | None:
    """A model in memory is named by its content, so the same weights find the same results."""
    if isinstance(given, str | Path | None):
        return str(given) if given else None
    from unlearnscope.lm.load.saving import save_model

    if tokenizer is None and hasattr(given, "save_pretrained"):
        raise UserError("A model in memory needs its tokenizer: pass tokenizer=.")
    (uploads := home / "uploads").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=uploads) as temporary:
        save_model(given, tokenizer, saved := Path(temporary, "in-memory"))
        kept = uploads / ModelSource(saved).fingerprint()[:16] / saved.name
        shutil.rmtree(kept, ignore_errors=True)
        kept.parent.mkdir(exist_ok=True)
        return str(saved.rename(kept))
