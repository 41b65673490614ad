"""Recall with some heads silenced, beside recall with as many others silenced."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from unlearnscope.audit.traces.trace import Head
from unlearnscope.errors import UserError
from unlearnscope.records import Advance
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.kinds import trace
from unlearnscope.stages.kinds.answers import put_questions
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.study_facts import contents

RANDOM_KNOCKOUTS = 3


@dataclass(frozen=True)
class Knockout:
    chosen: Sequence[Head]
    random: Sequence[Sequence[Head]]
    answers: pd.DataFrame  # its probe is "chosen" or "random"


@dataclass(eq=False)
class KnockoutStage(ModelStage[Knockout]):
    heads: Sequence[Head]

    name = "knockout"
    version = 3
    result = Knockout
    masked = Allowed(counts="chosen random", tables="answers")
    in_every_run = False
    verb = "Knocking out heads in"

    def part(self) -> str:
        return heads_name(self.heads)

    def inputs(self) -> Mapping[str, Any]:
        trials, facts = self._trials(), contents(self.run.asked_facts)
        return {"model": self.signature, "facts": facts, "heads": trials, "slack": self.run.slack}

    def compute(self, advance: Advance) -> Knockout:
        import torch

        model, facts, trials, tables = self.model, self.run.asked_facts, self._trials(), []
        for number, silenced in enumerate(trials):
            gates = torch.ones(1, *trace.shape(self.run.results, self.checkpoint))
            gates[0, *torch.tensor(silenced).T] = 0
            with model.gated(gates):
                probe = "random" if number else "chosen"
                asked = put_questions(model, facts, range(len(facts)), probe, slack=self.run.slack)
            tables.append(asked.answers.assign(wording=max(number - 1, 0)))
            advance((number + 1) / len(trials))
        return Knockout(trials[0], trials[1:], pd.concat(tables))

    def _trials(self) -> list[list[Head]]:
        """The chosen heads, and then the random sets."""
        results = self.run.results
        chosen = sorted({(layer, head) for layer, head in self.heads})
        every = results.read(trace.TraceStage, self.checkpoint, results.views[0]).trace.heads
        others = [head for head in every if head not in chosen]
        if not chosen or len(chosen) + len(others) != len(every) or len(chosen) > len(others):
            layers, per_layer = len({layer for layer, _ in every}), trace.shape(results, self.checkpoint)[1]
            raise UserError(
                f"Choose between one and half of the heads, among {layers} layers of {per_layer}."
            )
        if not results.has_answers:
            raise UserError("Knocking out heads measures recall, and these facts have no answers.")
        draw = random.Random(self.run.study.seed)
        return [chosen, *(sorted(draw.sample(others, len(chosen))) for _ in range(RANDOM_KNOCKOUTS))]


def heads_name(heads: Sequence[Head]) -> str:
    """As in 0.3,9.1."""
    return ",".join(f"{layer}.{head}" for layer, head in sorted(set(map(tuple, heads))))
