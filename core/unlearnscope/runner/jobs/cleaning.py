"""Free space in the home, sparing whatever a study or a stopped job still needs."""

import json
import shutil
import time
from pathlib import Path

from unlearnscope.runner.jobs.board import JobBoard
from unlearnscope.store.pins import Pins
from unlearnscope.store.uploads import upload_folders

_UPLOAD_GRACE_SECONDS = 7 * 24 * 3600


def unused_uploads(board: JobBoard) -> set[Path]:
    if not (folders := upload_folders(board.store.home)):
        return set()
    settings = [board.store.study(name).settings for name in board.store.studies()]
    settings += [job.request.model_dump(mode="json") for job in board.jobs() if job.state != "done"]
    named = json.dumps(settings)
    return {folder for folder in folders if folder.name not in named}


def delete_study(board: JobBoard, name: str) -> None:
    """With its pinned views, its jobs, and the uploads that it alone used."""
    board.require_idle()
    of_no_study = unused_uploads(board)  # these may be on someone's Data page
    Pins(board.store.home).list()  # damaged pins stop it here, and not halfway
    board.store.delete_study(name)
    Pins(board.store.home).remove_study(name)
    board.forget(name)
    _remove(unused_uploads(board) - of_no_study)


def delete_unused(board: JobBoard) -> None:
    board.require_idle()
    board.store.delete_unused()
    _remove(unused_uploads(board))


def delete_stale_uploads(board: JobBoard) -> None:
    """Those that were only previewed, a week ago or more."""
    oldest = time.time() - _UPLOAD_GRACE_SECONDS
    _remove({folder for folder in unused_uploads(board) if folder.stat().st_mtime < oldest})


def _remove(folders: set[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
