"""A study's record, and its stages read back as typed values. It loads no model."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any, Protocol, TypeVar

import pandas as pd

from unlearnscope.audit.roles import PairedAssignment, RoleAssignment
from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, UnassignedRow
from unlearnscope.records import Prompt, StageResult, View
from unlearnscope.stages.study_facts import stored_facts, stored_unassigned
from unlearnscope.store import (
    FACTS_PLACE,
    UNASSIGNED_PLACE,
    WHOLE_STUDY,
    Place,
    Provenance,
    Store,
    StudyRecord,
)
from unlearnscope.study.checkpoints import Checkpoint

Result = TypeVar("Result", covariant=True)

WEIGHTS = "weights"  # the kind of stage that trains a checkpoint

_KEPT_BYTES = 2**30  # of arrays; a sweep's traces need not fit in memory together


class Readable(Protocol[Result]):
    """A stage's class, as far as reading its result goes."""

    @property
    def name(self) -> str: ...

    def read(self, stored: StageResult, study: "StoredStudy") -> Result: ...


def place_of(checkpoint: Checkpoint | None, kind: str, part: object = None) -> Place:
    owner = checkpoint.name if checkpoint else WHOLE_STUDY
    return Place(owner, kind if part is None else f"{kind}/{part}")


class StoredStudy:
    def __init__(self, store: Store, record: StudyRecord) -> None:
        self.store, self.record = store, record
        self.name = record.name
        self.study = record.asked.without(record.provenance.failed)
        self._summaries: dict[str, dict[str, Any]] = {}
        self._stages: dict[str, StageResult] = {}
        self._shapes: dict[tuple[str, str], tuple[int, ...]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker on a cluster has its own way to the store."""
        return vars(self) | {"store": None, "_stages": {}}

    def read(self, kind: Readable[Result], checkpoint: Checkpoint | None, part: object = None) -> Result:
        """No checkpoint stands for the whole study. `part` is that of the stage."""
        return kind.read(self.stored(*place_of(checkpoint, kind.name, part)), self)

    def find(
        self, kind: Readable[Result], checkpoint: Checkpoint | None, part: object = None
    ) -> Result | None:
        """None if the study has no such stage."""
        return self.read(kind, checkpoint, part) if self.has(*place_of(checkpoint, kind.name, part)) else None

    def read_all(self, kind: Readable[Result], checkpoint: Checkpoint) -> dict[str, Result]:
        """By part, in the order they ran."""
        wanted = place_of(checkpoint, kind.name)
        parts = [place.part for place in self.record.stages if (place.checkpoint, place.kind) == wanted]
        return {part: self.read(kind, checkpoint, part) for part in parts}

    @property
    def provenance(self) -> Provenance:
        return self.record.provenance

    @property
    def is_masked(self) -> bool:
        """Its people have pseudonyms, and its texts are left out."""
        return self.provenance.masked

    @property
    def is_private(self) -> bool:
        """It holds facts from a user's files, which exports mask."""
        return bool(self.study.facts.files) and not self.is_masked

    @property
    def prompt(self) -> Prompt:
        """The one in which every checkpoint is asked."""
        chosen = self.provenance.prompt
        return chosen.format if chosen else self.study.model.stated_prompt()

    @cached_property
    def facts(self) -> tuple[Fact, ...]:
        return stored_facts(self.stored(*FACTS_PLACE))

    @cached_property
    def unassigned(self) -> tuple[UnassignedRow, ...]:
        return stored_unassigned(self.stored(*UNASSIGNED_PLACE)) if self.has(*UNASSIGNED_PLACE) else ()

    @cached_property
    def assignment(self) -> RoleAssignment:
        plain = RoleAssignment.of(self.facts, self.study.audit.folds, self.study.seed)
        strangers = self.provenance.strangers
        return PairedAssignment.pairing(plain, self.facts, strangers.made_from) if strangers else plain

    @cached_property
    def has_answers(self) -> bool:
        return all(fact.answer for fact in self.facts)

    @property
    def views(self) -> tuple[View, ...]:
        return self.study.audit.views if self.has_answers else ("question",)

    # What a run changes.

    def enter(self, place: Place, key: str) -> None:
        """Give a stored stage its place in the record."""
        self.record.stages[place] = key
        for memo in (self._summaries, self._stages):
            memo.pop(key, None)  # weights that a bundle lacked are trained again under their old key

    def amend(self, **provenance: Any) -> None:
        self.record = self.record.amended(**provenance)
        self.study = self.record.asked.without(self.provenance.failed)

    # Stages as the store holds them, by checkpoint and slot. The slots are listed in docs/commands.md.

    def has(self, checkpoint: str, slot: str) -> bool:
        return (checkpoint, slot) in self.record.stages

    def key(self, checkpoint: str, slot: str) -> str:
        if not self.has(checkpoint, slot):
            raise UserError(f"The study {self.name} holds no {slot} for {checkpoint or 'itself'}.")
        return self.record.stages[Place(checkpoint, slot)]

    def stored(self, checkpoint: str, slot: str) -> StageResult:
        key = self.key(checkpoint, slot)
        return self._stages.get(key) or self.fetch([key])[key]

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

    def fetch(self, keys: Iterable[str]) -> dict[str, StageResult]:
        """Read ahead, as opening the database costs more than reading many stages."""
        kept = [*self._stages.values()]  # a copy, as the dashboard's threads share a study
        if sum(array.nbytes for stage in kept for array in stage.arrays.values()) > _KEPT_BYTES:
            self._stages = {}
        self._stages |= (fetched := self.load(keys))
        return fetched

    def load(self, keys: Iterable[str]) -> dict[str, StageResult]:
        return self.store.get_many(list(keys))

    def bundled(self) -> Iterator[tuple[Place, str, StageResult]]:
        """Each stage that its bundle holds, with its place and its key."""
        stages = self.load(set(self.record.stages.values()))
        return ((place, key, stages[key]) for place, key in self.record.stages.items())
