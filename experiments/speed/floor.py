"""Each kind of pass against its floor: the operations that it needs, at the machine's best product."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import ne
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn import functional

from speed import subjects
from speed.harness import Options, Race
from speed.trace import TEXTS
from speed.trace_bare import bare_passes, difference
from unlearnscope.audit.traces.tracing import trace
from unlearnscope.benchmarks.passes import mean_losses
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.packing import Ids
from unlearnscope.lm.run.products import offered
from unlearnscope.records import unwatched

_TARGET, _SLACK = 0.8, 8

# Ours, the operations that it needs, and how far its answer is from transformers'. The floor has no answer.
Work = tuple[Callable[[], Any], int, Callable[[Any], float]]


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    product, each = best_product(model)
    for name, prepare in {"trace": tracing, "score": scoring, "write": writing}.items():
        ours, needed, apart = prepare(model, facts)
        ours()  # the products race here
        yield Race(
            f"{name}-floor",
            f"{len(facts)} texts",
            ours,
            partial(repeat, product, max(round(needed / each), 1)),
            lambda found, _, apart=apart: apart(found),
            subjects.tolerance(options, 1e-3),
            target=_TARGET,
        )


def tracing(model: LanguageModel, facts: Sequence[Fact]) -> Work:
    texts = [model.prompter.encode(fact.passage).ids for fact in facts]
    distinct = distinct_tokens(texts)
    predicting = sum(len(text) - 1 for text in texts)  # each text has a gradient of its own
    predicted = distinct - len({text[0] for text in texts})
    lens = len(texts) * len(model.architecture.blocks)
    return (
        partial(trace, model, facts, "question+answer"),
        operations(model, distinct + predicting, distinct + predicted + lens),
        partial(difference, losses=bare_passes(model, facts)),
    )


def scoring(model: LanguageModel, facts: Sequence[Fact]) -> Work:
    texts = [model.prompter.encode(fact.passage).wholly_scored() for fact in facts]
    fed, losses = distinct_tokens([text.ids[:-1] for text in texts]), bare_passes(model, facts)
    return (
        partial(mean_losses, model, texts, unwatched),
        operations(model, fed, fed),
        lambda found: float(np.abs(found / losses - 1).max()),
    )


def writing(model: LanguageModel, facts: Sequence[Fact]) -> Work:
    passages, chosen = [fact.passage for fact in facts], []
    ours = partial(model.write, passages, _SLACK)
    with patch.object(model, "can_pack", return_value=False):
        expected = ours()
    head = model.network.get_output_embeddings()
    with head.register_forward_hook(lambda _, __, logits: chosen.append(logits.shape[-2])):
        ours()
    opened = distinct_tokens([model.prompter.prompt(passage).ids for passage in passages])
    return (
        ours,
        operations(model, opened + sum(chosen) - len(passages), sum(chosen)),
        lambda found: float(np.mean(list(map(ne, found, expected)))),
    )


def distinct_tokens(texts: Sequence[Ids]) -> int:
    """No padding, and a shared opening once."""
    return len({text[: end + 1] for text in texts for end in range(len(text))})


def operations(model: LanguageModel, through_blocks: int, through_head: int) -> int:
    """Of so many tokens' products with the weights. Attention and all else count as nothing."""
    head = model.network.get_output_embeddings().weight.numel()
    return 2 * (through_blocks * sum(weight.numel() for weight in matrices(model)) + through_head * head)


def matrices(model: LanguageModel) -> list[torch.Tensor]:
    return [
        weight for block in model.architecture.blocks for weight in block.parameters() if weight.ndim == 2
    ]


def best_product(model: LanguageModel) -> tuple[Callable[[], torch.Tensor], int]:
    """The most operations a second, of any product on any of the blocks' shapes; and a call's operations."""
    rows, calls = model.batch_tokens // 2, []
    for weight in {weight.shape: weight for weight in matrices(model)}.values():
        for laid_out in (weight, weight.T):
            operands = torch.randn(rows, laid_out.shape[1]).to(weight), laid_out, None
            products = offered(*operands) if weight.is_cpu else [functional.linear]
            calls += [(partial(product, *operands), 2 * rows * weight.numel()) for product in products]

    def seconds(call: Callable[[], torch.Tensor]) -> float:
        started = time.perf_counter()
        call()[0, 0].item()  # waits for a GPU
        return time.perf_counter() - started

    rounds = [[each / seconds(call) for call, each in calls] for _ in range(9)]
    return calls[int(torch.tensor(rounds).quantile(0.75, 0).argmax())]


def repeat(call: Callable[[], object], times: int) -> None:
    for _ in range(times):
        call()
