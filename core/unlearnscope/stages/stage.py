"""A stage is a function of its inputs: one rule for caching, resuming and sharing between studies."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unlearnscope.records import Advance, StageResult
from unlearnscope.store import ITEM_TABLES
from unlearnscope.study.checkpoints import Checkpoint

if TYPE_CHECKING:
    from unlearnscope.stages.running_study import RunningStudy
    from unlearnscope.stages.stored_study import StoredStudy

R = TypeVar("R")
Place = tuple[str, str]  # checkpoint, slot


@dataclass(frozen=True)
class Stage:
    kind: str
    inputs: Mapping[str, Any]  # settings and content, never paths
    compute: Callable[[Advance], StageResult]
    slot: str | None = None  # its place in a study, where the task could not know that in advance
    version: int = 1
    is_intact: Callable[[], bool] = lambda: True  # of what it keeps outside the database

    @cached_property
    def key(self) -> str:
        text = json.dumps([self.kind, self.version, self.inputs], sort_keys=True, default=_plain)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Task:
    """A stage in a plan."""

    checkpoint: str
    slot: str
    label: str
    cost: float  # a rough count of tokens through the model
    make: Callable[[], Stage]  # called when the tasks it needs are done, as its key depends on them
    # The stages it waits for, of those that the study has. None: every task before it.
    needs: tuple[Place, ...] | None = None
    verify: Callable[[], None] = lambda: None  # raises if its result should stop the run
    provisional: Callable[[], Iterable[str | None]] = tuple  # sentences to show once it is computed

    @property
    def group(self) -> str:
        """Tasks of one group go at the same pace."""
        return self.slot.partition("/")[0]


def by_fields(result: Any) -> StageResult:
    """A dataclass's DataFrames become tables, its arrays arrays, and the rest the summary."""
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    tables = {name: value for name, value in fields.items() if isinstance(value, pd.DataFrame)}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    summary = {name: value for name, value in fields.items() if name not in tables | arrays}
    return StageResult(summary, tables, arrays)


@dataclass(frozen=True)
class Kind(Generic[R]):
    name: str
    version: int  # raise it whenever the same inputs would give another result
    result: type[R]
    tasks: Callable[["RunningStudy", Checkpoint], Iterable[Task]] = lambda *_: ()  # in every run
    write: Callable[[R], StageResult] = by_fields
    read: Callable[[StageResult, "StoredStudy"], R] | None = None  # None: the inverse of `by_fields`

    def stage(self, inputs: Mapping[str, Any], compute: Callable[[Advance], R], **more: Any) -> Stage:
        return Stage(
            self.name, inputs, lambda advance: self.write(compute(advance)), version=self.version, **more
        )

    def read_back(self, stored: StageResult, study: "StoredStudy") -> R:
        if self.read:
            return self.read(stored, study)
        names = [field.name for field in dataclasses.fields(self.result)]  # type: ignore[arg-type]
        empty = {name: pd.DataFrame(columns=list(ITEM_TABLES[name])) for name in names if name in ITEM_TABLES}
        parts = {**empty, **stored.summary, **stored.tables, **stored.arrays}
        return self.result(**{name: parts[name] for name in names if name in parts})


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, np.ndarray):
        return value.tolist()
    # A keyword-only field counts where it is set, so that adding one leaves the stored stages valid.
    own = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return [content for field, content in own if not field.kw_only or content]
