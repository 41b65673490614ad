"""A study that reads another one's stages, and changes them on the way."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.records import StageResult
from unlearnscope.stages.masking import paths
from unlearnscope.stages.masking.pseudonyms import Secret
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.stage import Place
from unlearnscope.store import StudyRecord


class StudyCopy(StudyResults):
    """A stage that it changes has a key of its own, so that no cache takes it for the real one."""

    def __init__(self, real: StudyResults, record: StudyRecord, origins: Mapping[Place, Place]) -> None:
        """`origins` has the real study's place for each of the record's."""
        super().__init__(real.store, record)
        self.real = real
        self._by_key = {record.stages[place]: origin for place, origin in origins.items()}
        self._real_names = {place[0]: origin[0] for place, origin in origins.items()}

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def changed_table(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def changed_stage(self, kind: str, stage: StageResult) -> StageResult:
        return replace(stage, summary=self.changed_summary(kind, dict(stage.summary)))

    def stage_summary(self, checkpoint: str, slot: str) -> dict[str, Any]:
        key = self.key(checkpoint, slot)
        if key not in self._summaries:
            real = self.real.stage_summary(*self._by_key[key])
            self._summaries[key] = self.changed_summary(slot.partition("/")[0], real)
        return super().stage_summary(checkpoint, slot)

    def table(self, checkpoint: str, slot: str, name: str) -> pd.DataFrame:
        return self.changed_table(name, self.real.table(*self._by_key[self.key(checkpoint, slot)], name))

    def array_shape(self, checkpoint: str, slot: str, name: str) -> tuple[int, ...]:
        return self.real.array_shape(*self._by_key[self.key(checkpoint, slot)], name)

    def load(self, keys: Iterable[str]) -> dict[str, StageResult]:
        origins = {key: self._by_key[key] for key in keys}
        real = self.real.load({self.real.key(*origin) for origin in origins.values()})
        return {
            key: self.changed_stage(slot.partition("/")[0], real[self.real.key(checkpoint, slot)])
            for key, (checkpoint, slot) in origins.items()
        }

    def predictions(self, checkpoint: str, variant: Variant) -> Predictions | None:
        return self.real.predictions(self._real_names[checkpoint], variant)


class PathlessStudy(StudyCopy):
    """Of facts that are nobody's secret."""

    def __init__(self, real: StudyResults) -> None:
        places = [*map(PurePath, paths.named_places(real.record.settings)), real.store.home / "weights"]
        self._folders = [str(one.parent) for one in places if one.is_absolute() and len(one.parts) > 2]
        stages = dict(real.record.stages)
        for place, key in real.record.stages.items():
            if self.changed_summary("", summary := real.stage_summary(*place)) != summary:
                stages[place] = Secret(real.store.home).digest("pathless stage", key)
        provenance = paths.notes_without_folders(dict(real.record.provenance), self._folders)
        provenance["models"] = {
            name: paths.without_folders(place) for name, place in real.record.provenance["models"].items()
        }
        settings = paths.relocated(real.record.settings, paths.without_folders)
        record = StudyRecord(real.name, settings, provenance, stages)
        super().__init__(real, record, {place: place for place in stages})

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        return dict(paths.notes_without_folders(summary, self._folders))
