"""A study's record, and its stages read back as typed values. It loads no model."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any

import pandas as pd

from unlearnscope.audit.roles import PairedAssignment, RoleAssignment
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.records import Prompt, StageResult, View
from unlearnscope.stages.facts import FACTS
from unlearnscope.stages.stage import Kind, Place, R
from unlearnscope.store import WHOLE_STUDY, Store, StudyRecord
from unlearnscope.study.settings import Study

_KEPT_BYTES = 2**30  # of arrays; a sweep's traces need not fit in memory together


class StoredStudy:
    """Stages are found by checkpoint and slot. The slots are listed in docs/commands.md."""

    def __init__(self, store: Store, record: StudyRecord) -> None:
        self.store, self.record = store, record
        self.name = record.name
        self.study = Study.model_validate(record.settings).without(record.provenance.get("failed", ()))
        self._summaries: dict[str, dict[str, Any]] = {}
        self._stages: dict[str, StageResult] = {}
        self._shapes: dict[tuple[str, str], tuple[int, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker on a cluster has its own way to the store."""
        return vars(self) | {"store": None, "_stages": {}}

    def enter(self, checkpoint: str, slot: str, key: str) -> None:
        """Give a stored stage its place in the record."""
        self.record.stages[checkpoint, slot] = key
        for memo in (self._summaries, self._stages):
            memo.pop(key, None)  # weights that a bundle lacked are trained again under their old key

    def has(self, checkpoint: str, slot: str) -> bool:
        return (checkpoint, slot) in self.record.stages

    def key(self, checkpoint: str, slot: str) -> str:
        if not self.has(checkpoint, slot):
            raise UserError(f"The study {self.name} holds no {slot} for {checkpoint or 'itself'}.")
        return self.record.stages[checkpoint, slot]

    def read(self, kind: Kind[R], checkpoint: str, part: object = None) -> R:
        """`part` tells a checkpoint's stages of one kind apart: the slot is KIND/PART."""
        return kind.read_back(self.stored(checkpoint, _slot(kind, part)), self)

    def read_all(self, kind: Kind[R], checkpoint: str) -> dict[str, R]:
        """By part."""
        slots = [slot.partition("/") for owner, slot in self.record.stages if owner == checkpoint]
        return {part: self.read(kind, checkpoint, part) for name, _, part in slots if name == kind.name}

    def stored(self, checkpoint: str, slot: str) -> StageResult:
        key = self.key(checkpoint, slot)
        return self._stages.get(key) or self.fetch([key])[key]

    def find(self, kind: Kind[R], checkpoint: str, part: object = None) -> R | None:
        """None if the study has no such stage."""
        return self.read(kind, checkpoint, part) if self.has(checkpoint, _slot(kind, part)) else None

    def fetch(self, keys: Iterable[str]) -> dict[str, StageResult]:
        """Read ahead, as opening the database costs more than reading many stages."""
        if (
            sum(array.nbytes for one in [*self._stages.values()] for array in one.arrays.values())
            > _KEPT_BYTES
        ):
            self._stages = {}
        self._stages |= (fetched := self.load(keys))
        return fetched

    def load(self, keys: Iterable[str]) -> dict[str, StageResult]:
        return self.store.get_many(list(keys))

    def bundled(self) -> Iterator[tuple[Place, str, StageResult]]:
        """Each stage that its bundle holds, with its place and its key."""
        stages = self.load(set(self.record.stages.values()))
        return ((place, key, stages[key]) for place, key in self.record.stages.items())

    @property
    def is_masked(self) -> bool:
        """Its people have pseudonyms, and its texts are left out."""
        return bool(self.record.provenance.get("masked"))

    @property
    def is_private(self) -> bool:
        """It holds facts from a user's files, which exports mask."""
        return bool(self.study.facts.files) and not self.is_masked

    def stage_summary(self, checkpoint: str, slot: str) -> dict[str, Any]:
        key = self.key(checkpoint, slot)
        if key not in self._summaries:
            self._summaries |= self.store.summaries({*self.record.stages.values()} - {*self._summaries})
        return deepcopy(self._summaries.get(key, {}))

    def table(self, checkpoint: str, slot: str, name: str) -> pd.DataFrame:
        return self.store.table(self.key(checkpoint, slot), name)

    def array_shape(self, checkpoint: str, slot: str, name: str) -> tuple[int, ...]:
        """Without loading the array."""
        if (array := (self.key(checkpoint, slot), name)) not in self._shapes:
            self._shapes[array] = self.store.array_shape(*array)
        return self._shapes[array]

    @property
    def prompt(self) -> Prompt:
        """The one in which every checkpoint is asked."""
        settled = self.record.provenance.get("prompt")
        return Prompt(**settled["format"]) if settled else self.study.model.stated_prompt()

    @cached_property
    def facts(self) -> tuple[Fact, ...]:
        return self.read(FACTS, WHOLE_STUDY).facts

    @cached_property
    def assignment(self) -> RoleAssignment:
        plain = RoleAssignment.of(self.facts, self.study.audit.folds, self.study.seed)
        strangers = self.record.provenance.get("strangers")
        return PairedAssignment.pairing(plain, self.facts, strangers["made_from"]) if strangers else plain

    @cached_property
    def has_answers(self) -> bool:
        return all(fact.answer for fact in self.facts)

    @property
    def views(self) -> tuple[View, ...]:
        return self.study.audit.views if self.has_answers else ("question",)


def _slot(kind: Kind[R], part: object) -> str:
    return kind.name if part is None else f"{kind.name}/{part}"
