"""A stage on its way to a worker, with the stored results that it reads: workers never open the database."""

import io
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.pipeline.stage import Stage
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.records import Advance, StageResult
from unlearnscope.results import StudyResults
from unlearnscope.store import Store, StudyRecord


class CarriedStore(Store):
    """The home's folders and a few stages, with no database."""

    def __init__(self, home: Path, stages: Mapping[str, StageResult]) -> None:
        self.home, self._stages = home, stages

    def summaries(self, keys: Iterable[str]) -> dict[str, dict[str, Any]]:
        return {key: dict(self._stages[key].summary) for key in keys if key in self._stages}

    def table(self, key: str, name: str) -> pd.DataFrame:
        return self._stages[key].tables[name]

    def arrays(self, key: str) -> dict[str, np.ndarray]:
        return dict(self._stages[key].arrays)


@dataclass(frozen=True)
class Parcel:
    record: StudyRecord
    stages: Mapping[str, StageResult]
    compute: bytes

    @staticmethod
    def of(stage: Stage, bench: Workbench, stages: Mapping[str, StageResult], pickler: Any) -> "Parcel":
        """`pickler` is a class that can pickle closures."""
        names = {id(part): name for name, part in _parts(bench).items()}

        class Packer(pickler):
            def persistent_id(self, value: Any) -> str | None:
                return names.get(id(value))

        Packer(packed := io.BytesIO()).dump(stage.compute)
        return Parcel(bench.results.record, stages, packed.getvalue())

    def open(self, bench: Workbench) -> Callable[[Advance], StageResult]:
        """The computation, bound to the worker's own bench, which may already hold the model."""
        bench.results = StudyResults(CarriedStore(bench.store.home, self.stages), self.record)

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return _parts(bench)[name]

        return Unpacker(io.BytesIO(self.compute)).load()


def _parts(bench: Workbench) -> dict[str, Any]:
    return {"bench": bench, "results": bench.results, "store": bench.results.store}
