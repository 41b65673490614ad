"""How likely a model finds a text's scored tokens."""

from collections.abc import Sequence

import numpy as np
import torch

from unlearnscope.benchmarks.passes import fed, over_windows
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.forward_pass import Likelihoods
from unlearnscope.lm.run.prompts import Encoded
from unlearnscope.records import Advance

_SHARING = 3  # answers to one question share its tokens, so a batch can take more of them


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
