"""The model and the facts that the model-side works share."""

from collections.abc import Sequence
from math import ceil
from typing import TypeVar

from speed.harness import Options
from unlearnscope.facts import Fact, synthetic
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.loading import load
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings

Item = TypeVar("Item")

PARTS = 3  # the sides take turns on thirds of the work: a spread, at the cost of one repeat


def load_model(options: Options) -> LanguageModel:
    settings = {"prompt": "plain", "device": options.device, "precision": options.precision}
    return load(find_model(options.model), ModelSettings.model_validate(settings))


def worded_facts(count: int) -> list[Fact]:
    wordings = Wordings()
    return [wordings.complete(fact) for fact in synthetic.generate(max(ceil(count / 3), 3), 3).facts[:count]]


def parts(items: Sequence[Item]) -> list[Sequence[Item]]:
    size = ceil(len(items) / PARTS)
    return [items[start : start + size] for start in range(0, len(items), size)]


def tolerance(options: Options, float32: float) -> float:
    """bfloat16 keeps three digits, and the two sides round in different places."""
    return float32 if options.precision == "float32" else 0.25
