"""A study that reads another one's stages, and changes them on the way."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.records import StageResult
from unlearnscope.stages import local_paths
from unlearnscope.stages.masking.pseudonyms import Secret
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Place, Provenance, StudyRecord
from unlearnscope.study.checkpoints import Checkpoint


class StudyCopy(StudyResults):
    """A stage that it changes has a key of its own, so that no cache takes it for the real one."""

    def __init__(self, real: StudyResults, record: StudyRecord, origins: Mapping[Place, Place]) -> None:
        """`origins` has the real study's place for each of the record's."""
        super().__init__(real.store, record)
        self.real = real
        self._by_key = {record.stages[place]: origin for place, origin in origins.items()}
        self._real_names = {place.checkpoint: origin.checkpoint for place, origin in origins.items()}

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def changed_table(self, kind: str, name: str, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def changed_stage(self, kind: str, stage: StageResult) -> StageResult:
        return replace(stage, summary=self.changed_summary(kind, dict(stage.summary)))

    def stage_summary(self, checkpoint: str, slot: str) -> dict[str, Any]:
        key = self.key(checkpoint, slot)
        if key not in self._summaries:
            origin = self._by_key[key]
            self._summaries[key] = self.changed_summary(origin.kind, self.real.stage_summary(*origin))
        return super().stage_summary(checkpoint, slot)

    def table(self, checkpoint: str, slot: str, name: str) -> pd.DataFrame:
        origin = self._by_key[self.key(checkpoint, slot)]
        return self.changed_table(origin.kind, name, self.real.table(*origin, name))

    def array_shape(self, checkpoint: str, slot: str, name: str) -> tuple[int, ...]:
        return self.real.array_shape(*self._by_key[self.key(checkpoint, slot)], name)

    def load(self, keys: Iterable[str]) -> dict[str, StageResult]:
        origins = {key: self._by_key[key] for key in keys}
        real = self.real.load({self.real.key(*origin) for origin in origins.values()})
        return {
            key: self.changed_stage(origin.kind, real[self.real.key(*origin)])
            for key, origin in origins.items()
        }

    def predictions(self, checkpoint: Checkpoint | None, variant: Variant) -> Predictions | None:
        real = checkpoint and self.real.study.checkpoints.named(self._real_names[checkpoint.name])
        return self.real.predictions(real, variant)


class PathlessStudy(StudyCopy):
    """Of facts that are nobody's secret."""

    def __init__(self, real: StudyResults) -> None:
        places = [*map(PurePath, local_paths.named_places(real.record.settings)), real.store.home / "weights"]
        self._folders = [str(path.parent) for path in places if path.is_absolute() and len(path.parts) > 2]
        stages = dict(real.record.stages)
        for place, key in real.record.stages.items():
            if self.changed_summary("", summary := real.stage_summary(*place)) != summary:
                stages[place] = Secret(real.store.home).digest("pathless stage", key)
        provenance = local_paths.notes_without_folders(real.provenance.as_json(), self._folders)
        provenance["models"] = {
            name: local_paths.without_folders(place) for name, place in real.provenance.models.items()
        }
        settings = local_paths.relocated(real.record.settings, local_paths.without_folders)
        record = StudyRecord(real.name, settings, Provenance.model_validate(provenance), stages)
        super().__init__(real, record, {place: place for place in stages})

    def changed_summary(self, kind: str, summary: dict[str, Any]) -> dict[str, Any]:
        return dict(local_paths.notes_without_folders(summary, self._folders))
