"""Forward passes that attend as open-unlearning's do, over texts of any length."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from torch import Tensor

from unlearnscope.benchmarks.tokens import last_tokens, padding_id
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.records import Advance

Result = TypeVar("Result")

LONGEST_WINDOW = 4096  # a backward pass over a context of 128,000 tokens would fit on no device


def windows(prompter: Prompter, text: Encoded) -> list[Encoded]:
    """Each scored token is scored in one window. After the first, it has half a window or more before it."""
    width = min(prompter.context_length or LONGEST_WINDOW, LONGEST_WINDOW)
    cut, start = [], text.start
    while start < len(text):
        stop = min(max(width, start + width // 2), len(text))
        ids = last_tokens(prompter, text.ids[:stop], width)
        cut.append(Encoded(ids, len(ids) - (stop - start)))
        start = stop
    return cut


def over_windows(
    model: LanguageModel,
    texts: Sequence[Encoded],
    work: Callable[[list[Encoded]], Sequence[Result]],
    budget: int,
    advance: Advance,
) -> list[list[Result]]:
    """For each text, the result of each of its windows."""
    cut = [windows(model.prompter, text) for text in texts]
    every = [window for pieces in cut for window in pieces]
    results = iter(
        in_batches(every, work, size=len, order=lambda window: window.ids, budget=budget, advance=advance)
    )
    return [list(islice(results, len(pieces))) for pieces in cut]


def fed(model: LanguageModel, texts: Sequence[Encoded], hide_padding: bool = True) -> tuple[Tensor, Tensor]:
    """The flattened states, and each text's slots in them. A last token predicts nothing, and is not fed."""
    packed = model.lay_out([text.ids for text in texts], last_token=False, packed=len(texts) > 1)
    shown = packed.ids != (padding_id(model.prompter) if hide_padding else -1)
    if packed.visible is not None:
        visible = packed.visible & shown[:, None]
        visible.diagonal(dim1=1, dim2=2).logical_or_(~visible.any(-1))  # a token must attend to something
        states = model.forward(replace(packed, visible=visible))
    else:  # the model's own mask keeps its sliding window
        states = model.forward(packed, shown=shown)
    return states.flatten(0, 1), packed.slots
