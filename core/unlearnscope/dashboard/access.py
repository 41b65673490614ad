"""The store and its studies, read once for as long as they stay as they are."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import streamlit as st

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.dashboard import serving
from unlearnscope.dashboard.memory import Memory
from unlearnscope.stages.results import WHOLE_STUDY, StudyResults
from unlearnscope.store import Store, StudyRecord, default_home

T = TypeVar("T")

_reads, _arrays, _studies, _fits, _built = Memory(2000), Memory(32), Memory(4), Memory(4000), Memory(200)
_written = Memory(2)


class CachedStore(Store):
    def summary(self, key: str) -> dict[str, Any] | None:
        return _reads.recall(self.edition(key), super().summary, key)

    def table(self, key: str, name: str) -> pd.DataFrame:
        return _reads.recall((self.edition(key), name), super().table, key, name).copy(deep=False)

    def arrays(self, key: str) -> dict[str, np.ndarray]:
        return _arrays.recall(self.edition(key), super().arrays, key)

    def studies(self) -> list[str]:
        return list(_reads.recall(self._revision(), super().studies))

    def study(self, name: str) -> StudyRecord:
        return _reads.recall((self._revision(), name), super().study, name)

    def edition(self, *keys: str) -> Hashable:
        """Keys alone would not do: training again, on another machine, gives a key another curve."""
        written = _written.recall(self._revision(), self.written)
        return self.home, *((key, written.get(key)) for key in keys)

    def _revision(self) -> Hashable:
        """Changes with every write, also one that is still in the log because its writer was killed."""
        path = self.database.path
        return path, _status(path), _status(path.with_name(f"{path.name}.wal"))


class CachedResults(StudyResults):
    def predictions(self, checkpoint: str, variant: Variant) -> Predictions | None:
        # The findings' key covers every stage of the run, and stays as it is when a job adds another.
        key = self.key(WHOLE_STUDY, "findings"), checkpoint, self.audit_slot(checkpoint, variant)
        return _fits.recall(key, super().predictions, checkpoint, variant)


def store() -> CachedStore:
    return _store_at(default_home())


def open_study(name: str) -> StudyResults:
    record = store().study(name)
    return _studies.recall(_identity(record), CachedResults, store(), record)


def cached(build: Callable[..., T], results: StudyResults, *arguments: Hashable) -> T:
    """`build(results, *arguments)`, kept until the study's stages change. Callers share the result."""
    key = build.__module__, build.__qualname__, _identity(results.record), arguments
    return _built.recall(key, build, results, *arguments)


def read_only() -> bool:
    """If so, no job starts and nothing is written."""
    # Another site can point its own name at loopback, and a proxy can pass on anyone. The Host shows both.
    asked_for = urlsplit(f"//{st.context.headers.get('Host', 'localhost')}").hostname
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
