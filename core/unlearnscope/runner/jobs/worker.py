"""Work on one job in this process."""

import os
import sys
from contextlib import suppress
from dataclasses import asdict

from unlearnscope.errors import RunStopped, UserError, reason
from unlearnscope.runner.jobs.board import Job, JobBoard
from unlearnscope.runner.progress import Progress, Report
from unlearnscope.store import Store
from unlearnscope.store.atomic import write_atomically

_PATIENCE_SECONDS = 3600  # once there is work to lose, a job waits long for a store that is held open
_SPARE_BYTES = 65_536  # given up at the end, so that a job can record that the disk is full


class Cancelled(RunStopped):
    pass


def work(board: JobBoard, job: Job, report: Report = lambda _: None) -> None:
    """Record the job's progress and its end. Errors are recorded, and raised again."""
    store = Store(board.store.home)
    last, spare = Progress("Starting", 0), board.spare_path(job.id)

    def watch(progress: Progress) -> None:
        nonlocal job, last
        if board.is_cancelled(job.id):
            raise Cancelled(
                f"Cancelled. Finished stages are kept: `unlearnscope jobs resume {job.id}` goes on."
            )
        job, last = board.update(job, **asdict(progress)), progress
        report(progress)

    def end(**changes: object) -> None:
        spare.unlink(missing_ok=True)
        board.update(job, seconds_left=None, **changes)

    with board.lock(job.id):
        job = board.update(job, state="running", pid=os.getpid())
        try:
            write_atomically(spare, bytes(_SPARE_BYTES))
            with store.database.writing():  # fail now, not after the first hour of work
                store.database.patience = _PATIENCE_SECONDS
            store.database.on_wait = lambda: watch(
                Progress("Waiting: another program holds the store", last.done)
            )
            job.request.perform(store, watch)
        except (Cancelled, KeyboardInterrupt):
            end(state="cancelled")
            raise
        except Exception as error:
            with suppress(UserError):  # a full disk must not hide the error that it caused
                end(state="failed", error=reason(error))
            raise
        end(state="done", label="Done", done=1.0, provisional=())


if __name__ == "__main__":
    home, job_id = sys.argv[1:]
    own_board = JobBoard(Store(home))
    with suppress(UserError):
        work(own_board, own_board.job(job_id))
