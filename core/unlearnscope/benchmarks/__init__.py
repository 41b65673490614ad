"""The field's benchmarks, under open-unlearning's names and definitions. Only measuring loads torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unlearnscope.benchmarks import muse, tofu, wmdp
from unlearnscope.benchmarks.arrays import Arrays, Figures
from unlearnscope.errors import UserError, did_you_mean
from unlearnscope.facts import FactSet
from unlearnscope.records import Advance, unwatched

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

Texts = tofu.Tofu | muse.Muse | wmdp.Wmdp
"""What a benchmark reads: frozen, with no path in it, and with `notes` for the user."""


@dataclass(frozen=True)
class Benchmark:
    read: Callable[[Path | None, str], Texts]  # from a folder or file (None: the hub), and a split or ""
    facts: Callable[[Any], FactSet]  # for our own audit
    cost: Callable[[Any], float]  # a rough count of tokens through the model
    measure: Callable[["LanguageModel", Any, Advance], Arrays]
    figures: Callable[[Arrays, Arrays | None], Figures]  # from a model's arrays, and the retrained model's


def _measuring(function: str) -> Callable[["LanguageModel", Any, Advance], Arrays]:
    def measure(model: "LanguageModel", texts: Any, advance: Advance = unwatched) -> Arrays:
        from unlearnscope.benchmarks import measuring

        return getattr(measuring, function)(model, texts, advance)

    return measure


BENCHMARKS = {
    "tofu": Benchmark(tofu.read, tofu.facts, tofu.cost, _measuring("measure_tofu"), tofu.figures),
    "muse": Benchmark(muse.read, muse.facts, muse.cost, _measuring("measure_muse"), muse.figures),
    "wmdp": Benchmark(wmdp.read, wmdp.facts, wmdp.cost, _measuring("measure_wmdp"), wmdp.figures),
}


def benchmark(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise UserError(f"There is no benchmark {name!r}. {did_you_mean(name, BENCHMARKS)}")
    return BENCHMARKS[name]
