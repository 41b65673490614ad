"""Record a donor's activations, then run a receiver with them, with one model in memory at a time."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, count, takewhile
from typing import Any, TypeVar

import psutil
import torch
from torch import Tensor, nn

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.lm.architecture import present
from unlearnscope.lm.model import LanguageModel
from unlearnscope.lm.run.activations import Site, modules_at
from unlearnscope.lm.run.batching import in_batches
from unlearnscope.lm.run.prompts import Encoded, Prompter
from unlearnscope.lm.spans import Activations, Spans, record_spans, span_length
from unlearnscope.records import Advance, during

Result = TypeVar("Result")

Load = Callable[[], LanguageModel]
"""Gives a model, and may drop the one before: nothing here still holds that."""

ROOM_BYTES = 2**33  # of main memory at most, for recorded activations


class Incomparable(UserError):
    """Two models whose activations do not correspond, or cannot be read."""


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # among the facts
    receiver: LanguageModel
    spans: Spans  # of the receiver
    donated: Activations
    # The donor's output projections, if its heads are recorded: a matrix [heads x head width, width], a bias.
    projections: dict[int, tuple[Tensor, Tensor]]


def value_text(prompter: Prompter, fact: Fact) -> Encoded:
    """The fact up to the end of its value's first mention in the answer, with that alone scored."""
    text = prompter.encode(fact.passage)
    tokens = text.value_tokens(fact)
    if not (fact.answer and tokens):
        raise UserError(f"Patching needs answers, and the fact {fact.question[:60]!r} has none.")
    return Encoded(text.ids[: max(takewhile(tokens.__contains__, count(tokens[0]))) + 1], tokens[0])


def projection_weights(projection: Any) -> tuple[Tensor, Tensor]:
    matrix = projection.weight.T if isinstance(projection, nn.Linear) else projection.weight  # GPT-2's Conv1D
    return matrix, matrix.new_zeros(matrix.shape[1]) if projection.bias is None else projection.bias


class ModelPair:
    """If the facts' activations outgrow their room, both models are loaded again for each chunk of facts."""

    def __init__(
        self,
        load_donor: Load,
        load_receiver: Load,
        facts: Sequence[Fact],
        sites: Sequence[Site],
        every_token: bool = False,
    ) -> None:
        self._load_donor, self._load_receiver = load_donor, load_receiver
        self._facts, self._sites, self._every_token = facts, sites, every_token
        self._receiver: LanguageModel | None = None
        self._texts: list[Encoded] = []
        self._recorded: dict[int, Activations] = {}
        self._projections: dict[int, tuple[Tensor, Tensor]] = {}

    def each(
        self, rows: range, work: Callable[[Batch], Sequence[Result]], advance: Advance, backward: bool = False
    ) -> list[Result]:
        """One result per fact. `work` takes gradients if `backward`."""
        results: list[Result] = []
        while left := rows[len(results) :]:
            done = len(results) / len(rows)
            if left[0] not in self._recorded:
                self._record(left[0], during(advance, done, done))
            chunk = list(takewhile(self._recorded.__contains__, left))
            assert self._receiver is not None
            with torch.set_grad_enabled(backward):
                results += in_batches(
                    chunk,
                    lambda batch: work(self._batch(batch)),
                    size=lambda row: len(self._texts[row]),
                    order=lambda row: self._texts[row].ids,
                    budget=int(self._receiver.batch_tokens * (0.5 if backward else 1)),
                    advance=during(advance, done, done + len(chunk) / len(rows)),
                )
        return results

    def _batch(self, rows: list[int]) -> Batch:
        assert self._receiver is not None
        donated = {at: torch.cat([self._recorded[row][at] for row in rows]) for at in self._recorded[rows[0]]}
        spans = Spans(self._receiver, [self._texts[row] for row in rows], self._every_token)
        return Batch(rows, self._receiver, spans, donated, self._projections)

    def _record(self, first: int, advance: Advance) -> None:
        self._receiver, self._recorded, self._projections = None, {}, {}
        shape = self._record_donor(first, advance)
        self._receiver = receiver = self._load_receiver()
        if receiver.shape != shape:
            raise Incomparable(
                f"Patching needs two models of one shape, but one is a {shape} and the other a "
                f"{receiver.shape}. Give checkpoints that were trained from the same base."
            )
        if any(value_text(receiver.prompter, self._facts[row]) != self._texts[row] for row in self._recorded):
            raise Incomparable(
                "Patching needs two models that read the same tokens, and these have different tokenizers. "
                "Save the same tokenizer with both."
            )
        for layer, (matrix, bias) in self._projections.items():
            weight = receiver.architecture.projections[layer].weight
            self._projections[layer] = matrix.to(weight), bias.to(weight)

    def _record_donor(self, first: int, advance: Advance) -> str:
        """As many facts from `first` on as there is room for. Returns the donor's shape."""
        donor = self._load_donor()
        self._texts = [value_text(donor.prompter, fact) for fact in self._facts]
        texts, projections = self._texts[first:], donor.architecture.projections
        if "heads" in self._sites and not donor.architecture.heads:
            raise Incomparable("No attention heads were found in this model, so none can be restored.")
        if "layer" in self._sites and None in modules_at(donor.architecture, "layer"):
            raise Incomparable("Not all of its layers' states can be read, so their depth is not measured.")
        weights = {layer: projection_weights(projections[layer]) for layer in present(projections)}
        widest = max(donor.width, *(max(matrix.shape) for matrix, _ in weights.values()), 1)
        token_bytes = len(self._sites) * len(projections) * widest * donor.network.dtype.itemsize
        lengths = [span_length(text, self._every_token) for text in texts]
        room = min(ROOM_BYTES, psutil.virtual_memory().available // 4)
        fitting = bisect_right(list(accumulate(lengths)), room // token_bytes)
        recorded = in_batches(
            texts[: max(fitting, 1)],
            partial(record_spans, donor, sites=self._sites, every_token=self._every_token),
            size=len,
            order=lambda text: text.ids,
            budget=donor.batch_tokens,
            advance=advance,
        )
        self._recorded = dict(enumerate(recorded, first))
        if "heads" in self._sites:
            self._projections = {
                layer: (matrix.cpu(), bias.cpu()) for layer, (matrix, bias) in weights.items()
            }
        return donor.shape
