"""The store and its studies, read once for as long as they stay as they are."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

import pandas as pd
import streamlit as st

from unlearnscope.api import serving
from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.explore.finished_study import FinishedStudy
from unlearnscope.stages.finished import OpenedStudy, finished
from unlearnscope.stages.kinds.audit import audit_place
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import FINDINGS_PLACE, Store, StudyRecord, default_home
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.views.exhibit import made_by

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


def _cache(size: int) -> Callable[..., Any]:
    """Shared by all visitors. None is not kept: it stands for a result that a job may yet supply."""
    return st.cache_resource(max_entries=size, show_spinner=False, validate=lambda value: value is not None)


# Streamlit tells calls apart by the arguments whose names have no underscore in front.
@_cache(4000)
def _small(key: Hashable, _make: Callable[[], T]) -> T:
    return _make()


@_cache(4)
def _written(revision: str, _store: Store) -> Mapping[str, object]:
    return _store.written()


@_cache(4)
def _results(key: Hashable, _record: StudyRecord) -> StudyResults:
    return CachedResults(store(), _record)


class CachedStore(Store):
    def table(self, key: str, name: str) -> pd.DataFrame:
        return _small(("table", self.edition(key), name), partial(super().table, key, name)).copy(deep=False)

    def studies(self) -> list[str]:
        return list(_small(("studies", self._revision()), super().studies))

    def study(self, name: str) -> StudyRecord:
        return _small(("study", self._revision(), name), partial(super().study, name))

    def edition(self, *keys: str) -> str:
        """Each key with when it was written: training again, on another machine, gives it another curve."""
        written = _written(self._revision(), self)
        return repr((self.home, [(key, written.get(key)) for key in keys]))

    def _revision(self) -> str:
        """Changes with every write, also one that is still in the log because its writer was killed."""
        path = self.database.path
        return repr((path, _status(path), _status(path.with_name(f"{path.name}.wal"))))


class CachedResults(StudyResults):
    def predictions(self, checkpoint: Checkpoint | None, variant: Variant) -> Predictions | None:
        # The findings' key covers every stage of the run, and stays as it is when a job adds another.
        key = "fit", self.key(*FINDINGS_PLACE), audit_place(self, checkpoint, variant)
        return _small(key, partial(super().predictions, checkpoint, variant))


def store() -> CachedStore:
    return _store_at(default_home())


def open_study(name: str) -> StudyResults:
    record = store().study(name)
    return _results(_identity(record), record)


def finished_study(name: str) -> OpenedStudy:
    return cached(finished, open_study(name))


_made_once = lru_cache(maxsize=200)(made_by)


def cached(view: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """`view(*arguments)`, shared by all visitors. A study whose stages change is a new argument."""
    return _made_once(view, *arguments)


def cached_on_findings(view: Callable[..., T], study: FinishedStudy, *arguments: Hashable) -> T:
    """For a view that takes `Findings`. They come by way of the study, so that they can be masked."""
    return cached(_on_findings, view, study, None, arguments)


def cached_on_checkpoint(view: Callable[..., T], study: FinishedStudy, name: str, *arguments: Hashable) -> T:
    """The same for a view that takes `CheckpointFindings`."""
    return cached(_on_findings, view, study, name, arguments)


def _on_findings(
    view: Callable[..., T], study: FinishedStudy, name: str | None, arguments: tuple[Any, ...]
) -> T:
    return view(study.findings.of(name) if name else study.findings, *arguments)


def read_only() -> bool:
    """If so, no job starts and nothing is written."""
    # A proxy may pass on anyone who was given the token. The Host shows it.
    asked_for = serving.host_name(st.context.headers.get("Host", "localhost"))
    return serving.is_read_only(st.get_option("server.address")) or serving.is_read_only(asked_for)


@st.cache_resource(show_spinner=False)
def _store_at(home: Path) -> CachedStore:
    return CachedStore(home)


def _identity(record: StudyRecord) -> Hashable:
    return record.name, repr(record.provenance), store().edition(*record.stages.values())


def _status(path: Path) -> Hashable:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size
