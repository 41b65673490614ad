"""Perplexity on general text, which shows damage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unlearnscope.facts import templates
from unlearnscope.records import Advance, Passage
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(frozen=True)
class Perplexity:
    perplexity: float


def perplexity(run: RunningStudy, checkpoint: str) -> Stage:
    texts = [Passage("", text, asked=False) for text in templates.general_text()]

    def compute(advance: Advance) -> Perplexity:
        loss = -float(np.concatenate(run.model(checkpoint).log_probabilities(texts, advance)).mean())
        return Perplexity(float(np.exp(min(loss, 700))))  # beyond that, a float overflows

    return PERPLEXITY.stage({"model": run.signature(checkpoint), "texts": texts}, compute)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    yield run.task(checkpoint, "perplexity", "Reading general text with", 600, perplexity)


PERPLEXITY = Kind("perplexity", version=1, result=Perplexity, tasks=_tasks)
