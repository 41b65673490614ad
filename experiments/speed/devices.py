"""The trace, scores and depth's falls on the device, against the same weights in float32 on the CPU."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch

from speed import subjects
from speed.harness import Options, Race
from speed.patching import loaders
from unlearnscope.audit.patching.restoring import layer_falls
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel

TEXTS = 6


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS, least=2))
    # The weights go straight to main memory: a GPU may not hold them twice.
    moved = {
        id(weight): torch.nn.Parameter(weight.to("cpu", torch.float32))
        for weight in model.network.parameters()
    }
    on_cpu = LanguageModel(copy.deepcopy(model.network, moved).cpu(), model.prompter.tokenizer, "plain")
    yield Race(
        "devices",
        f"{len(facts)} texts",
        partial(readings, model, facts),
        partial(readings, on_cpu, facts),
        subjects.difference,
        subjects.tolerance(options, 5e-3),
        repeats=1,
    )


def readings(model: LanguageModel, facts: Sequence[Fact]) -> dict[str, np.ndarray]:
    scores = np.concatenate(model.log_probabilities([fact.passage for fact in facts]))
    traced = trace(model, facts, "question+answer").arrays()
    original, donor = loaders(model)
    return {**traced, "scores": scores, "falls": layer_falls(original, donor, facts)}
