"""Tracing, against a bare batched forward and backward pass with frozen weights, which measures nothing."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from speed import subjects
from speed.harness import Options, Race
from speed.trace import TEXTS, text_losses
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.traces.tracing import trace, view_text
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.prompts import Encoded


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    ours = partial(trace, model, view="question+answer")
    ours(facts[:1])
    bare_passes(model, facts[:1])
    for part in subjects.parts(facts):
        yield Race(
            "trace-bare",
            f"{len(facts)} texts",
            partial(ours, part),
            partial(bare_passes, model, part),
            difference,
            subjects.tolerance(options, 1e-3),
            target=0.9 if model.device.type == "cpu" else 0.8,
            repeats=1,
        )


def difference(traced: Trace, losses: list[float]) -> float:
    ours = [-tokens[1:].mean() for tokens in traced.by_text(traced.token_log_probability)]
    return float(np.abs(np.divide(ours, losses) - 1).max())


def bare_passes(model: LanguageModel, facts: Sequence[Fact]) -> list[float]:
    """Each text's loss. The baseline gets our batching by length and our reuse of memory."""

    def both_ways(texts: list[Encoded]) -> list[float]:
        ids = pad_sequence([torch.tensor(text.ids) for text in texts], True, -100).to(model.device)
        embedded = model.network.get_input_embeddings()(ids.clamp(min=0)).requires_grad_()
        per_text = text_losses(model.network(inputs_embeds=embedded, use_cache=False).logits, ids)
        per_text.sum().backward()
        return per_text.tolist()

    texts = [view_text(model.prompter, fact, "question+answer") for fact in facts]
    budget = model.batch_tokens // 2
    return in_batches(texts, both_ways, size=len, order=lambda text: -len(text), budget=budget, padded=True)
