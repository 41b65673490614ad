"""The model and the facts that the model-side works share."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import ceil
from typing import TypeVar

import numpy as np

from speed.harness import Options
from speed.shapes import resolved
from unlearnscope.facts import Fact, synthetic
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings

Item = TypeVar("Item")

PARTS = 3  # the sides take turns on thirds of the work: a spread, at the cost of one repeat


def load_model(options: Options, master_weights: bool = False) -> LanguageModel:
    """A name like random-8b gives that shape with random weights."""
    settings = {"prompt": "plain", "device": options.device, "precision": options.precision}
    source = find_model(resolved(options.model, options.device))
    return load(source, ModelSettings.model_validate(settings), master_weights=master_weights)


@cache
def worded_facts(count: int) -> list[Fact]:
    wordings = Wordings()
    return [wordings.complete(fact) for fact in synthetic.generate(max(ceil(count / 3), 3), 3).facts[:count]]


def parts(items: Sequence[Item]) -> list[Sequence[Item]]:
    size = ceil(len(items) / PARTS)
    return [items[start : start + size] for start in range(0, len(items), size)]


def difference(ours: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> float:
    """The largest relative error of any array."""
    errors = [
        np.linalg.norm(ours[name][known] - values[known].astype(float)) / np.linalg.norm(values[known])
        for name, values in expected.items()
        if values.size
        for known in [~np.isnan(values)]
    ]
    return float(np.max(errors))


def tolerance(options: Options, float32: float) -> float:
    """bfloat16 keeps three digits, and the two sides round in different places."""
    return float32 if options.precision == "float32" else 0.25
