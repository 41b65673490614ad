"""The field's benchmarks, under open-unlearning's names and definitions. Only `measuring` loads torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unlearnscope.benchmarks import muse, tofu, wmdp
from unlearnscope.benchmarks.arrays import Arrays, Figures
from unlearnscope.facts import FactSet

Texts = tofu.Tofu | muse.Muse | wmdp.Wmdp
"""What a benchmark reads: frozen, with no path in it, and with `notes` for the user."""


@dataclass(frozen=True)
class Suite:
    read: Callable[[Path | None, str], Texts]  # from a folder or file (None: the hub), and a split or ""
    facts: Callable[[Any], FactSet]  # for our own audit
    cost: Callable[[Any], float]  # a rough count of tokens through the model
    figures: Callable[[Arrays, Arrays | None], Figures]  # from a model's arrays, and the retrained model's
    attacked_tokens: int  # in the longest texts whose gradient is taken, roughly


BENCHMARKS = {
    "tofu": Suite(tofu.read, tofu.facts, tofu.cost, tofu.figures, 192),
    "muse": Suite(muse.read, muse.facts, muse.cost, muse.figures, 2304),
    "wmdp": Suite(wmdp.read, wmdp.facts, wmdp.cost, wmdp.figures, 0),
}
