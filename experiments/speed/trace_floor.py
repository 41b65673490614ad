"""Tracing, against its floor: the operations that it needs, all done by the machine's best product."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch.nn import functional

from speed import subjects
from speed.harness import Options, Race
from speed.trace import TEXTS
from speed.trace_bare import bare_passes, difference
from unlearnscope.audit.traces.tracing import trace, view_text
from unlearnscope.facts import Fact
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.products import offered


def races(options: Options) -> Iterator[Race]:
    model, facts = subjects.load_model(options), subjects.worded_facts(options.sized(TEXTS))
    ours = partial(trace, model, view="question+answer")
    ours(facts[:1])
    product, each = best_product(model)
    for part in subjects.parts(facts):
        losses = bare_passes(model, part)  # the floor has no answer of its own
        yield Race(
            "trace-floor",
            f"{len(facts)} texts",
            partial(ours, part),
            partial(repeat, product, max(round(needed_operations(model, part) / each), 1)),
            lambda ours, _, losses=losses: difference(ours, losses),
            subjects.tolerance(options, 1e-3),
            repeats=1,
        )


def matrices(model: LanguageModel) -> list[torch.Tensor]:
    return [
        weight for block in model.architecture.blocks for weight in block.parameters() if weight.ndim == 2
    ]


def needed_operations(model: LanguageModel, facts: Sequence[Fact]) -> int:
    """Of the products with weights alone: no padding, and a shared opening once."""
    texts = [view_text(model.prompter, fact, "question+answer").ids for fact in facts]
    distinct = len({text[: end + 1] for text in texts for end in range(len(text))})
    predicting = sum(len(text) - 1 for text in texts)  # each text has a gradient of its own
    predicted = distinct - len({text[0] for text in texts})
    lens = len(texts) * len(model.architecture.blocks)
    blocks = sum(weight.numel() for weight in matrices(model))
    head = model.network.get_output_embeddings().weight.numel()
    return 2 * (blocks * (distinct + predicting) + head * (distinct + predicted + lens))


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
