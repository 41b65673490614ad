"""Fetch a model from the Hugging Face hub, in one format only."""

import re
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.lm.folders import SMALL_FILES, adapter_sets, model_sets, refuse_quantised

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>\w[\w.-]*(/\w[\w.-]*)*))?")
_FORMATS = (["*.safetensors"], ["pytorch_model*.bin", "adapter_model.bin"])  # the first that is there
_NOT_NEEDED = ["*/*", "consolidated*", "optimizer*"]  # copies for other runtimes, and the state of training


def download(name: str, weights: bool = True) -> Path:
    """`name` is owner/model, or owner/model@revision."""
    repository, _, revision = name.partition("@")
    folder = _fetch(name, repository, revision or None, SMALL_FILES)
    refuse_quantised(folder, name)  # before gigabytes are fetched
    for patterns in _FORMATS * weights:
        _fetch(name, repository, folder.name, patterns)  # the folder is named by its commit
        if model_sets(folder) or adapter_sets(folder):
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
