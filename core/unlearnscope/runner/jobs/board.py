"""Jobs' state, in small files beside the store, so that watching one never waits for the database."""

import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from unlearnscope.errors import UserError
from unlearnscope.runner.jobs.requests import Request, StudyRequest
from unlearnscope.runner.running import is_taken
from unlearnscope.runner.study_names import with_free_names
from unlearnscope.store import Store, migration
from unlearnscope.store.atomic import write_atomically
from unlearnscope.store.claims import Claims
from unlearnscope.study.settings import Settings, Study

State = Literal["starting", "running", "done", "failed", "cancelled", "interrupted"]

_START_SECONDS = 60  # a process that has not taken its job by then never will


class Job(Settings):
    id: str
    request: Request = Field(discriminator="kind")
    created: float
    updated: float
    state: State = "starting"
    label: str = "Starting"
    done: float = 0.0
    seconds_left: float | None = None
    provisional: tuple[str, ...] = ()
    error: str | None = None
    pid: int | None = None

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def resumable(self) -> bool:
        return self.state in ("failed", "cancelled", "interrupted")

    def overview(self) -> dict[str, Any]:
        return {
            "title": self.request.title(),
            "study": self.request.study,
            **self.model_dump(exclude={"request"}),
        }


class JobBoard:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._folder = store.home / "jobs"

    def create(self, request: Request) -> Job:
        job = Job(id=secrets.token_hex(4), request=request, created=time.time(), updated=time.time())
        return self.update(job)

    def submit(self, request: Request) -> Job:
        """Start a job in a process of its own."""
        return self.detach(self.create(request))

    def detach(self, job: Job) -> Job:
        with self.log_path(job.id).open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "unlearnscope.runner.jobs.worker", str(self.store.home), job.id],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # torch's threads spin while they wait, which slows a job severalfold beside a busy dashboard.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
            )
        threading.Thread(target=self._reap, args=(process, job), daemon=True).start()
        return job

    def jobs(self) -> list[Job]:
        """Newest first, and without the damaged ones."""
        readable = []
        for job_id in self._ids():
            with suppress(UserError):
                readable.append(self.job(job_id))
        return sorted(readable, key=lambda job: -job.created)

    def damaged(self) -> dict[str, str]:
        """The jobs whose record cannot be read, each with what to do."""
        messages = {}
        for job_id in self._ids():
            try:
                self._read(job_id)
            except UserError as error:
                messages[job_id] = str(error)
        return messages

    def overviews(self) -> list[dict[str, Any]]:
        """The damaged ones come last, with the keys of any other."""
        blank = dict.fromkeys(Job.model_fields.keys() - {"request"})
        blank |= {"title": "Unknown", "study": None, "state": "damaged"}
        damaged = [blank | {"id": job_id, "error": error} for job_id, error in self.damaged().items()]
        return [job.overview() for job in self.jobs()] + damaged

    def job(self, job_id: str) -> Job:
        job = self._read(job_id)
        overdue = job.state == "starting" and time.time() - job.updated > _START_SECONDS
        if (job.state == "running" or overdue) and not self._has_process(job_id):
            last, job = job, self._read(job_id)  # it may have ended, or begun, meanwhile
            if job == last:
                return job.model_copy(update={"state": "interrupted", "seconds_left": None})
        return job

    def cancel(self, job_id: str) -> None:
        """The job stops after its current batch, and keeps the stages it finished."""
        job = self.job(job_id)
        if not job.active:
            raise UserError(f"The job {job_id} is {job.state}, so there is nothing to cancel.")
        self._cancel_path(job_id).touch()

    def is_cancelled(self, job_id: str) -> bool:
        return self._cancel_path(job_id).exists()

    def would_replace_newer(self, job: Job) -> bool:
        """Whether another study has taken the job's name since the job was made."""
        request = job.request
        return isinstance(request, StudyRequest) and is_taken(self.store, request.settings, job.created)

    def reopen(self, job_id: str, replace: bool = False) -> Job:
        """Make a stopped job ready to be worked on again. `replace` lets it replace a newer study."""
        job = self.job(job_id)
        if not job.resumable:
            raise UserError(
                f"The job {job_id} is {job.state}. Only a stopped, unfinished job can be resumed."
            )
        if not replace and self.would_replace_newer(job):
            raise UserError(
                f"A newer study is called {job.request.study}, and the job {job_id} would replace it. "
                "Pass --replace to allow that."
            )
        self._cancel_path(job_id).unlink(missing_ok=True)
        return self.update(job, state="starting", label="Starting", error=None)

    def update(self, job: Job, **changes: Any) -> Job:
        job = job.model_copy(update={**changes, "updated": time.time()})
        write_atomically(self._folder / job.id / "job.json", job.model_dump_json().encode())
        return job

    def forget(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            shutil.rmtree(self._folder / job.id, ignore_errors=True)

    def stages_of(self, job: Job) -> set[str]:
        """What an unfinished run rests on."""
        if not isinstance(job.request, StudyRequest):
            return set()
        if claimed := Claims(self.store.home).of(job.request.study):
            return claimed
        if (self.store.saved_at(job.request.study) or 0) > job.created:  # a later run has finished its work
            return set()
        return migration.unclaimed_stages(self.store.written(), job.created, job.updated)

    def with_free_names(self, studies: Sequence[Study], stem: str) -> list[Study]:
        """For the default name `stem`. A job keeps its name while it runs, or has work to go on from."""
        jobs = [job for job in self.jobs() if job.active or (job.resumable and self.stages_of(job))]
        unfinished = [job.request.settings for job in jobs if isinstance(job.request, StudyRequest)]
        return with_free_names(self.store, studies, stem, unfinished)

    def require_idle(self) -> None:
        """Before deleting stages: a running job may rest on any of them."""
        if busy := [
            *(job.id for job in self.jobs() if job.active),
            *filter(self._has_process, self.damaged()),
        ]:
            raise UserError(
                f"The job {busy[0]} is running. Let it finish, or cancel it, before deleting anything."
            )

    def lock(self, job_id: str) -> FileLock:
        return FileLock(self._folder / job_id / "lock")

    def spare_path(self, job_id: str) -> Path:
        return self._folder / job_id / "spare"

    def log_path(self, job_id: str) -> Path:
        return self._folder / job_id / "log.txt"

    def _reap(self, process: subprocess.Popen[bytes], job: Job) -> None:
        """A process that dies while it starts has taken no lock, so nothing else shows that it is gone."""
        process.wait()
        with suppress(UserError):
            if self._read(job.id).updated == job.updated:
                self.update(job, state="interrupted")

    def _ids(self) -> list[str]:
        return [path.parent.name for path in self._folder.glob("*/job.json")]

    def _has_process(self, job_id: str) -> bool:
        """The system frees a dead process's lock, however it died."""
        # Watchers take turns, or one would mistake another's look for the job's own hold.
        with (
            suppress(Timeout),
            FileLock(self._folder / "watching.lock"),
            self.lock(job_id).acquire(timeout=0),
        ):
            return False
        return True

    def _cancel_path(self, job_id: str) -> Path:
        return self._folder / job_id / "cancel"

    def _read(self, job_id: str) -> Job:
        path = self._folder / job_id / "job.json"
        if not (job_id.isalnum() and path.exists()):
            raise UserError(f"There is no job {job_id}. `unlearnscope jobs` lists them.")
        try:
            return Job.model_validate_json(path.read_bytes())
        except (ValidationError, OSError) as error:
            raise UserError(
                f"{path} is damaged, or from a newer release. Delete its folder, or upgrade. Finished stages "
                "are kept, and running the study again goes on from them."
            ) from error
