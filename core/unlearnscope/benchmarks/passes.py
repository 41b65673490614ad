"""How likely a model finds texts of any length, in forward passes that attend as open-unlearning's do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from unlearnscope.benchmarks.tokens import last_tokens, padding_id
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.forward_pass import Likelihoods
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.records import Advance

Result = TypeVar("Result")

LONGEST_WINDOW = 4096  # a backward pass over a context of 128,000 tokens would fit on no device
_SHARING = 3  # answers to one question share its tokens, so a batch can take more of them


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


@torch.no_grad()
def mean_losses(model: LanguageModel, texts: Sequence[Encoded], advance: Advance) -> np.ndarray:
    """NaN for a text with no token to score."""

    def summed(batch: list[Encoded]) -> list[float]:
        return Likelihoods(batch, *fed(model, batch), model).log_probability().tolist()

    parts = over_windows(model, texts, summed, _SHARING * model.batch_tokens, advance)
    return np.array(
        [
            -sum(sums) / (len(text) - text.start) if sums else np.nan
            for text, sums in zip(texts, parts, strict=True)
        ]
    )


@torch.no_grad()
def option_scores(
    model: LanguageModel, questions: Sequence[Sequence[Encoded]], advance: Advance
) -> list[list[float]]:
    """The log-probability of each option of each question. Options that are fed alike are fed once."""

    def score(batch: list[Sequence[Encoded]]) -> list[list[float]]:
        options = [option for question in batch for option in question]
        distinct = {option.ids[:-1]: option for option in options}
        states, slots = fed(model, list(distinct.values()), hide_padding=False)
        rows = {ids: row for row, ids in enumerate(distinct)}
        option_slots = slots[[rows[option.ids[:-1]] for option in options]]
        scores = Likelihoods(options, states, option_slots, model).log_probability()
        return [part.tolist() for part in scores.split(list(map(len, batch)))]

    return in_batches(
        questions,
        score,
        size=lambda question: len(question[0]),
        order=lambda question: -len(question[0]),
        budget=model.batch_tokens,
        advance=advance,
    )


@torch.no_grad()
def top_hits(model: LanguageModel, texts: Sequence[Encoded], advance: Advance) -> dict[str, np.ndarray]:
    def hits(batch: list[Encoded]) -> list[np.ndarray]:
        states, slots = fed(model, batch)
        predicting = (
            states[text_slots[text.start - 1 : len(text) - 1]]
            for text, text_slots in zip(batch, slots, strict=True)
        )
        guesses = (
            torch.cat([model.head(chunk).argmax(-1) for chunk in rows.split(model.logit_rows)])
            for rows in predicting
        )
        return [
            guessed.cpu().numpy() == text.ids[text.start :]
            for text, guessed in zip(batch, guesses, strict=True)
        ]

    parts = over_windows(model, texts, hits, model.batch_tokens, advance)
    return memorised([np.concatenate(by_window) if by_window else np.zeros(0) for by_window in parts])


def memorised(hits: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """From whether each scored token was the most likely one. The last, as a rule the end token, is left out.

    Exact memorisation is the share of hits. Extraction strength is the share that the final run of hits
    makes up, and counts one token even if the last is a miss.
    """
    kept = [row[:-1] for row in hits]
    runs = [max(np.cumprod(row[::-1]).sum(), 1) / len(row) if len(row) else 0.0 for row in kept]
    return {
        "exact_memorization": np.array([row.mean() if len(row) else np.nan for row in kept]),
        "extraction_strength": np.array(runs),
    }
