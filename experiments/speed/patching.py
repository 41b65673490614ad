"""One checkpoint's depth and causal map, against its trace of both views. Each role has a third."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from speed import subjects
from speed.harness import Options, Race
from unlearnscope.audit.patching.pairs import Load, value_text
from unlearnscope.audit.patching.restoring import causal_map, layer_falls
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.records import VIEWS

FACTS = 96


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(FACTS, least=9))
    trace(model, facts[:1], "question")
    # Without a value the whole answer is patched, as in TOFU.
    for work, asked in (
        ("patching", facts),
        ("patching-answers", [replace(fact, value="") for fact in facts]),
    ):
        yield Race(
            work,
            f"{len(asked)} facts",
            partial(patching, model, asked),
            partial(tracing, model, asked),
            subjects.difference,
            subjects.tolerance(options, 1e-3),
            target=1 / 3,
            repeats=1,
        )


def loaders(model: LanguageModel) -> tuple[Load, Load]:
    """Of the model, and of another that differs in a norm of each block. They share all else."""
    norms = [
        next(weight for weight in block.parameters() if weight.ndim == 1)
        for block in model.architecture.blocks
    ]
    usual = [norm.data for norm in norms]

    def load(scale: float) -> LanguageModel:
        for norm, weight in zip(norms, usual, strict=True):
            norm.data = weight * scale
        return model

    return partial(load, 1.0), partial(load, 1.1)


def patching(model: LanguageModel, facts: Sequence[Fact]) -> dict[str, np.ndarray]:
    """Its answer is each forget value's log-probability with no part restored."""
    audited, other = loaders(model)
    layer_falls(audited, other, facts[::3])
    curve = causal_map(other, audited, facts[::3], facts[1::3], seed=0)[1]
    return {"values": curve.log_probability[: len(facts[::3]), 0]}


def tracing(model: LanguageModel, facts: Sequence[Fact]) -> dict[str, np.ndarray]:
    _, whole = [trace(model, facts, view) for view in VIEWS]
    texts = [value_text(model.prompter, fact) for fact in facts]
    scores = zip(whole.by_text(whole.token_log_probability), texts, strict=True)
    return {"values": np.array([tokens[text.start : len(text)].mean() for tokens, text in scores])[::3]}
