"""Delete from the home so that nothing is left, sparing whatever a study or a stopped job still needs."""

import json
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.facts import FactFile, facts_of, read_facts
from unlearnscope.runner.jobs.board import Job, JobBoard
from unlearnscope.runner.jobs.requests import StudyRequest
from unlearnscope.store.claims import Claims
from unlearnscope.store.pins import Pins
from unlearnscope.store.uploads import upload_folders

_UPLOAD_GRACE_SECONDS = 7 * 24 * 3600
_STILL_HOLDS = "holds some of the same people or facts, and was kept. Delete it too to remove them."


def unused_uploads(board: JobBoard) -> set[Path]:
    if not (folders := upload_folders(board.store.home)):
        return set()
    jobs = [job for job in board.jobs() if job.state != "done"]
    return {*folders} - _uploads_named(board, board.store.studies(), jobs)


def delete_study(board: JobBoard, name: str) -> list[str]:
    """With its pins, jobs and uploads. Returns notes on where its facts still are.

    The study's rows go last and at once, so a deletion that was killed can be repeated.
    """
    store, claims = board.store, Claims(board.store.home)
    board.require_idle()
    own_jobs = _jobs_of(board, name)
    stages = {*store.study(name).stages.values()} if name in store.studies() or not own_jobs else set()
    Pins(store.home).list()  # damaged pins stop it here, and not halfway
    facts = store.questions_and_names(stages | claims.of(name))

    others = [other for other in store.studies() if other != name]
    stopped = [job for job in board.jobs() if job.resumable and job not in own_jobs]
    own_uploads = _uploads_named(board, [name] if stages else [], own_jobs)
    spare_uploads = {*upload_folders(store.home)} - _uploads_named(board, others, stopped)
    _remove(folder for folder in spare_uploads if folder in own_uploads or _mentions(folder, facts))
    compared = Pins(store.home).remove_study(name)
    claimed = {job.id: board.stages_of(job) for job in stopped}
    board.forget(job for job in own_jobs if not job.resumable)
    store.delete_study(name, spared={key for keys in claimed.values() for key in keys})
    board.forget(own_jobs)
    claims.drop(name)

    notes = []
    if compared:
        notes.append(f"Pinned views of other studies that compared with it were removed: {compared}.")
    for other in map(store.study, others):
        if facts & store.questions_and_names(other.stages.values()):
            notes.append(f"The study {other.name} {_STILL_HOLDS}")
        elif other.provenance.earlier_name == name:
            notes.append(
                f"An earlier run of that name was kept as {other.name}. Delete it too to remove its facts."
            )
    for job in stopped:
        uploaded = any(_mentions(folder, facts) for folder in _uploads_named(board, [], [job]))
        if uploaded or facts & store.questions_and_names(claimed[job.id]):
            notes.append(f"The unfinished run {job.request.study} {_STILL_HOLDS}")
    return list(dict.fromkeys(notes))


def delete_unused(board: JobBoard) -> None:
    board.require_idle()
    Claims(board.store.home).drop_all()
    board.store.delete_unused()
    _remove(unused_uploads(board))


def delete_stale_uploads(board: JobBoard) -> None:
    """Those that were only previewed, a week ago or more."""
    oldest = time.time() - _UPLOAD_GRACE_SECONDS
    _remove(folder for folder in unused_uploads(board) if folder.stat().st_mtime < oldest)


def _jobs_of(board: JobBoard, name: str) -> list[Job]:
    """Also the one that made the study under the name that it had before."""
    had = board.store.study(name).provenance.earlier_name if name in board.store.studies() else None
    made = board.store.saved_at(name) or 0

    def made_it(job: Job) -> bool:
        finished_run = isinstance(job.request, StudyRequest) and job.state == "done"
        return finished_run and job.request.study == had and job.created <= made

    return [job for job in board.jobs() if job.request.study == name or made_it(job)]


def _uploads_named(board: JobBoard, studies: Iterable[str], jobs: Iterable[Job]) -> set[Path]:
    settings = [board.store.study(name).settings for name in studies]
    named = json.dumps([*settings, *(job.request.model_dump(mode="json") for job in jobs)])
    return {folder for folder in upload_folders(board.store.home) if folder.name in named}


def _mentions(upload: Path, questions_and_names: Collection[str]) -> bool:
    """An upload that no study names may be an earlier copy of the deleted facts."""
    if not (file := next(filter(Path.is_file, upload.iterdir()), None)):  # a model is a folder
        return False
    with suppress(UserError):
        read = read_facts([FactFile(file)])
        facts = (*read.facts, *facts_of(read.unassigned))
        if any(text in questions_and_names for fact in facts for text in (fact.question, fact.name)):
            return True
    content = file.read_bytes()
    return any(text.encode() in content for text in questions_and_names)


def _remove(folders: Iterable[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
