"""A benchmark's measurements of one checkpoint, text by text. The findings turn them into figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unlearnscope.benchmarks import BENCHMARKS, Texts
from unlearnscope.findings.measurements import BenchmarkScores
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import benchmark_texts
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(eq=False)
class BenchmarkStage(ModelStage[BenchmarkScores]):
    benchmark: str
    texts: Texts

    name = "benchmark"
    version = 2
    result = BenchmarkScores

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        asked = run.study.benchmark
        return [cls(run, checkpoint, asked.name, run.once(_texts))] if asked else []

    def label(self) -> str:
        return f"Running {self.benchmark.upper()} on {self.checkpoint.name}"

    def cost(self) -> float:
        return BENCHMARKS[self.benchmark].cost(self.texts)

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "name": self.benchmark, "texts": self.texts}

    def compute(self, advance: Advance) -> BenchmarkScores:
        from unlearnscope.benchmarks.measuring import measure

        return BenchmarkScores(measure(self.model, self.texts, advance))

    @classmethod
    def write(cls, result: BenchmarkScores) -> StageResult:
        """A bundle's arrays hold numbers only, and have no slash in their names."""
        arrays = {name.replace("/", "-"): array for name, array in result.arrays.items()}
        texts = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind == "U"}
        return StageResult(texts, arrays={name: arrays[name] for name in arrays if name not in texts})

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> BenchmarkScores:
        parts = {**stored.summary, **stored.arrays}
        return BenchmarkScores({name.replace("-", "/"): np.asarray(part) for name, part in parts.items()})


def _texts(run: RunningStudy) -> Texts:
    assert run.study.benchmark
    return replace(benchmark_texts(run.study.benchmark), notes=())
