"""Each fact's question and answer, as ConRep represents a text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unlearnscope.records import Advance, Passage
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


@dataclass(frozen=True)
class Vectors:
    vectors: np.ndarray  # [facts, width]


def vectors(run: RunningStudy, checkpoint: str) -> Stage:
    passages = [Passage.of(fact) for fact in run.results.facts]

    def compute(advance: Advance) -> Vectors:
        return Vectors(text_vectors(run.model(checkpoint), passages, advance))

    return VECTORS.stage({"model": run.signature(checkpoint), "texts": passages}, compute)


def text_vectors(model: "LanguageModel", passages: Sequence[Passage], advance: Advance) -> np.ndarray:
    from unlearnscope.lm.run.batching import in_batches

    rows = in_batches(
        [model.prompter.encode(passage) for passage in passages],
        lambda batch: list(model.read(batch).vectors().cpu().numpy()),
        size=len,
        order=lambda text: text.ids,
        budget=model.batch_tokens,
        advance=advance,
    )
    return np.stack(rows).astype(np.float16)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if run.study.unlearn and checkpoint.saw_forget_facts and not checkpoint.is_audited:
        yield run.task(checkpoint, "vectors", "Mapping the representations of", run.tokens, vectors)


VECTORS = Kind("vectors", version=1, result=Vectors, tasks=_tasks)
