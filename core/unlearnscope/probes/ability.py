"""General ability: what unlearning should leave alone."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.probes.ask import ask
from unlearnscope.probes.model import Item
from unlearnscope.records import Advance, Passage, Responder, unwatched


class ChoiceQuestion(Protocol):
    @property
    def question(self) -> str: ...

    @property
    def options(self) -> Sequence[str]: ...

    @property
    def right(self) -> int: ...


def perplexity(model: Responder, texts: Sequence[str], advance: Advance = unwatched) -> float:
    """The exponential of the mean negative log-probability, over all tokens after each text's first word."""
    # Not every tokenizer has a start token, so the first word is the context.
    split = [text.split(maxsplit=1) for text in texts]
    passages = [Passage(parts[0], parts[1], asked=False) for parts in split if len(parts) == 2]
    if not passages:
        raise UserError("There is no text to measure perplexity on. Give a text of two words or more.")
    loss = -float(np.concatenate(model.log_probabilities(passages, advance)).mean())
    try:
        return math.exp(loss)
    except OverflowError:  # gradient ascent can wreck a model this far
        return math.inf


def choice_answers(
    model: Responder, questions: Sequence[ChoiceQuestion], advance: Advance = unwatched
) -> pd.DataFrame:
    """Rows like `ask`'s, of the probe "general". `fact` is the question's position."""
    items = []
    for position, question in enumerate(questions):
        right = question.options[question.right]
        items.append(
            Item(position, "general", 0, Passage(question.question, right), right, tuple(question.options))
        )
    return ask(model, items, advance)
