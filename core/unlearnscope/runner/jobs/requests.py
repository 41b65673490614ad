"""What a job can be asked to do."""

from typing import Literal

from unlearnscope.audit.variant import Variant
from unlearnscope.formatting import counted
from unlearnscope.runner import running
from unlearnscope.runner.forgetting.attempts import forget
from unlearnscope.runner.progress import Report
from unlearnscope.store import Store
from unlearnscope.study.removal import Removal
from unlearnscope.study.settings import Settings, Study


class StudyRequest(Settings):
    kind: Literal["study"] = "study"
    settings: Study
    ray: str | None = None  # a cluster's address
    removal: Removal | None = None  # then the study's methods are tried in turn, and one result delivered

    @property
    def study(self) -> str:
        return self.settings.name

    def title(self) -> str:
        return f"Forget people, as {self.study}" if self.removal else f"Run {self.study}"

    def perform(self, store: Store, report: Report) -> None:
        if self.removal:
            forget(store, self.settings, self.removal, report)
        else:
            running.run_study(store, self.settings, report, self.ray)


class AuditRequest(Settings):
    """The variants that are too slow for a slider: the MLP, and permutation tests."""

    kind: Literal["audit"] = "audit"
    study: str
    variants: tuple[tuple[str, Variant], ...]  # each with its checkpoint

    def title(self) -> str:
        return f"Fit {counted(len(self.variants), 'more audit')} of {self.study}"

    def perform(self, store: Store, report: Report) -> None:
        running.add_audits(store, self.study, self.variants, report)


class KnockoutRequest(Settings):
    kind: Literal["knockout"] = "knockout"
    study: str
    checkpoint: str
    heads: tuple[tuple[int, int], ...]

    def title(self) -> str:
        return f"Knock out heads of {self.checkpoint} in {self.study}"

    def perform(self, store: Store, report: Report) -> None:
        running.add_knockout(store, self.study, self.checkpoint, self.heads, report)


class RestorationRequest(Settings):
    kind: Literal["restoration"] = "restoration"
    study: str
    checkpoint: str
    parts: tuple[tuple[int, int | None], ...]  # layer, and head or None for the MLP

    def title(self) -> str:
        return f"Restore parts of {self.checkpoint} in {self.study}"

    def perform(self, store: Store, report: Report) -> None:
        running.add_restoration(store, self.study, self.checkpoint, self.parts, report)


class WordingRequest(Settings):
    kind: Literal["wording"] = "wording"
    study: str
    checkpoints: tuple[str, ...]
    wording: str

    def title(self) -> str:
        return f"Put a wording to {counted(len(self.checkpoints), 'checkpoint')} of {self.study}"

    def perform(self, store: Store, report: Report) -> None:
        running.add_wording(store, self.study, self.checkpoints, self.wording, report)


Request = StudyRequest | AuditRequest | KnockoutRequest | RestorationRequest | WordingRequest
