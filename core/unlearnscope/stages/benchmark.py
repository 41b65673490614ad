"""A benchmark's measurements of one checkpoint, text by text. The findings turn them into figures."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unlearnscope.benchmarks import BENCHMARKS, Texts
from unlearnscope.findings.measurements import BenchmarkScores
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.facts import benchmark_texts
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint


def benchmark(run: RunningStudy, checkpoint: str, name: str, texts: Texts) -> Stage:
    def compute(advance: Advance) -> BenchmarkScores:
        return BenchmarkScores(BENCHMARKS[name].measure(run.model(checkpoint), texts, advance))

    return BENCHMARK.stage({"model": run.signature(checkpoint), "name": name, "texts": texts}, compute)


def _texts(run: RunningStudy) -> Texts:
    assert run.study.benchmark
    return replace(benchmark_texts(run.study.benchmark), notes=())


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if asked := run.study.benchmark:
        texts, verb = run.once(_texts), f"Running {asked.name.upper()} on"
        cost = BENCHMARKS[asked.name].cost(texts)
        yield run.task(checkpoint, "benchmark", verb, cost, benchmark, asked.name, texts)


def _write(scores: BenchmarkScores) -> StageResult:
    """A bundle's arrays hold numbers only, and have no slash in their names."""
    named = {name.replace("/", "-"): one for name, one in scores.arrays.items()}
    written = {name: one.tolist() for name, one in named.items() if one.dtype.kind == "U"}
    return StageResult(written, arrays={name: one for name, one in named.items() if name not in written})


def _read(stored: StageResult, results: object) -> BenchmarkScores:
    parts = {**stored.summary, **stored.arrays}
    return BenchmarkScores({name.replace("-", "/"): np.asarray(one) for name, one in parts.items()})


BENCHMARK = Kind("benchmark", version=2, result=BenchmarkScores, tasks=_tasks, write=_write, read=_read)
