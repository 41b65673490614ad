"""Work that outlives the tab and the server: start it, watch it, cancel it, resume it."""

from unlearnscope.runner.jobs.board import Job, JobBoard
from unlearnscope.runner.jobs.requests import (
    AuditRequest,
    KnockoutRequest,
    Request,
    RestorationRequest,
    StudyRequest,
    WordingRequest,
)

__all__ = [
    "AuditRequest",
    "Job",
    "JobBoard",
    "KnockoutRequest",
    "Request",
    "RestorationRequest",
    "StudyRequest",
    "WordingRequest",
]
