"""Many audited checkpoints in one study: find them, and name them."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from unlearnscope.errors import UserError

ALONE = "model"  # the name of a study's only audited checkpoint

_CONFIGS = ("config.json", "adapter_config.json")
_MODEL_FILES = (*_CONFIGS, "*.safetensors", "*.bin", "*.pt", "*/*.pt", "*/*.distcp")


def named(audited: str | Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    """Several are named by the shortest ends of their paths that differ."""
    if isinstance(audited, Mapping):
        return dict(audited)
    given = [audited] if isinstance(audited, str) else list(audited or ())
    if len(given) < 2:
        return {ALONE: given[0]} if given else {}
    parts = [Path(path).parts for path in given]
    for length in range(1, max(map(len, parts)) + 1):
        if len(set(ends := ["/".join(pieces[-length:]) for pieces in parts])) == len(given):
            return dict(zip(ends, given, strict=True))
    twice = next(path for path, pieces in zip(given, parts, strict=True) if parts.count(pieces) > 1)
    raise ValueError(f"the checkpoint {twice} is given twice")


def expanded(given: str, folder: Path) -> list[str]:
    """The checkpoints of a glob or of a Trainer's folder, by step. Anything else stands for itself."""
    path = folder / os.path.expanduser(given)  # noqa: PTH111 (no error for an unknown user)
    if os.path.isdir(path):  # noqa: PTH112 (no error if too long)
        models = _models_in(path)
    elif re.search(r"[*?[]", given):
        matches = glob.glob(given if path == folder / given else str(path), root_dir=folder)  # noqa: PTH207 (it may be absolute)
        models = [
            model for match in map(folder.joinpath, matches) if match.is_dir() for model in _models_in(match)
        ]
        models = [
            model for model in models if _holds_weights(model) or not (model / "evals").is_dir()
        ] or models
        if not models:
            raise UserError(
                f"No folder matches {given}. Give the checkpoints' folders, or a pattern of them."
            )
    else:
        models = []
    in_order = sorted(
        models, key=lambda model: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(model))
    )
    return [str(model) for model in in_order] or [given]


def saved_steps(folder: Path) -> list[Path]:
    """Those that hold a model, or a part of one. open-unlearning saves only each step's evaluations."""
    return [step for step in folder.glob("checkpoint-*") if _holds_weights(step)]


def unaudited_steps(audited: Mapping[str, str]) -> list[str]:
    """A note for each checkpoint where a Trainer's final model stands for its whole folder."""
    folders = {name: Path(given) for name, given in audited.items() if os.path.isdir(given)}  # noqa: PTH112 (no error if too long)
    return [
        f"{name}: Only the final model in this folder is audited, and not its {len(steps)} saved step(s). "
        f"For those, give '{folder.name}/checkpoint-*'."
        for name, folder in folders.items()
        if (steps := saved_steps(folder)) and not set(steps) & set(folders.values())
    ]


def _holds_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _MODEL_FILES)


def _models_in(folder: Path) -> list[Path]:
    whole = any((folder / name).exists() for name in _CONFIGS)
    return [folder] if whole else saved_steps(folder) or [folder]


def training_step(name: str) -> int | None:
    """As in checkpoint-500, global_step500 or pythia-70m@step1000."""
    numbered = re.search(r"(?:checkpoint|step|ckpt|epoch)[-_]?(\d+)$", name)
    return int(numbered[1]) if numbered else None
