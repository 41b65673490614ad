"""Each fact's question and answer, as ConRep represents a text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unlearnscope.records import Advance, Passage
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(frozen=True)
class Vectors:
    vectors: np.ndarray  # [facts, width]


class VectorsStage(ModelStage[Vectors]):
    name = "vectors"
    version = 1
    result = Vectors
    masked = Allowed(arrays="vectors")
    verb = "Mapping the representations of"

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        is_mapped = run.study.unlearn and checkpoint.saw_forget_facts and not checkpoint.is_audited
        return [cls(run, checkpoint)] if is_mapped else []

    def cost(self) -> float:
        return self.run.tokens

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "texts": self._passages()}

    def compute(self, advance: Advance) -> Vectors:
        from unlearnscope.lm.run.batching import in_batches

        model = self.model
        rows = in_batches(
            [model.prompter.encode(passage) for passage in self._passages()],
            lambda batch: list(model.read(batch).vectors().cpu().numpy()),
            size=len,
            order=lambda text: text.ids,
            budget=model.batch_tokens,
            advance=advance,
        )
        return Vectors(np.stack(rows).astype(np.float16))

    def _passages(self) -> list[Passage]:
        return [fact.passage for fact in self.run.results.facts]
