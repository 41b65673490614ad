"""The engine with the product that it chooses, against itself with torch's default one."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.products import PLAIN_VARIABLE

TEXTS = 32
Arrays = Mapping[str, np.ndarray]


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    for name, work in {"trace": traced, "score": scored, "generate": written, "train": gradients}.items():
        ours = partial(work, model, facts)
        ours()  # the products race here
        yield Race(
            f"product-{name}",
            f"{len(facts)} texts",
            ours,
            partial(plainly, ours),
            subjects.difference,
            subjects.tolerance(options, 1e-3),
            repeats=5,
        )


def plainly(work: Callable[[], Arrays]) -> Arrays:
    with patch.dict(os.environ, {PLAIN_VARIABLE: "1"}):
        return work()


def traced(model: LanguageModel, facts: Sequence[Fact]) -> Arrays:
    return trace(model, facts, "question+answer").arrays()


def scored(model: LanguageModel, facts: Sequence[Fact]) -> Arrays:
    return {"scores": np.concatenate(model.log_probabilities([fact.passage for fact in facts]))}


def written(model: LanguageModel, facts: Sequence[Fact]) -> Arrays:
    texts = [output.text for output in model.write([fact.passage for fact in facts], slack=2)]
    return {"texts": np.array([float(zlib.crc32(text.encode()) + 1) for text in texts])}


def gradients(model: LanguageModel, facts: Sequence[Fact]) -> Arrays:
    """Of every block's weights."""
    weights = [
        weight.requires_grad_() for block in model.architecture.blocks for weight in block.parameters()
    ]
    texts = [model.prompter.encode(fact.passage) for fact in facts]
    gradients = torch.autograd.grad(model.score(texts)[0].log_probability().mean(), weights)
    model.network.requires_grad_(False)
    return {
        str(number): gradient.flatten()[:1000].float().cpu().numpy().copy()
        for number, gradient in enumerate(gradients)
    }
