"""Trace a checkpoint's attention, states and gradients on one view of every fact."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from unlearnscope.audit.traces.trace import Trace
from unlearnscope.findings.measurements import Traced
from unlearnscope.findings.provisional import attacks_so_far
from unlearnscope.findings.verdict.attacks import output_attacks
from unlearnscope.records import Advance, StageResult, View
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage, Turn, by_fields
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.stages.study_facts import contents
from unlearnscope.study.checkpoints import Checkpoint


@dataclass(eq=False)
class TraceStage(ModelStage[Traced]):
    view: View

    name = "trace"
    version = 2
    result = Traced
    # Not the arrays by token: with a public model, a text can be read back from its tokens' probabilities.
    masked = Allowed(
        texts="device precision shape",
        tables="prompts",
        arrays="lengths gate_gradient head_entropy head_focus layer transition logit gradient_norm "
        "last_attention",
    )
    turn = Turn.EARLY

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [cls(run, checkpoint, view) for view in run.results.views]

    def part(self) -> View:
        return self.view

    def label(self) -> str:
        given = self.view.replace("+", " and ")
        return f"Tracing the {given} through {self.checkpoint.name}, to record its attention and states"

    def cost(self) -> float:
        return 3 * self.run.tokens

    def inputs(self) -> Mapping[str, Any]:
        return {"model": self.signature, "view": self.view, "facts": contents(self.run.results.facts)}

    def compute(self, advance: Advance) -> Traced:
        from unlearnscope.audit.traces.tracing import trace, view_text

        model, facts = self.model, self.run.results.facts
        texts = [view_text(model.prompter, fact, self.view) for fact in facts]
        tokens = repr([text.without(model.prompter.end_id).ids for text in texts])
        prompts = [
            (row, text.text, model.prompter.pieces(text.ids), text.start) for row, text in enumerate(texts)
        ]
        return Traced(
            trace(model, facts, self.view, advance),
            prompts=pd.DataFrame(prompts, columns=["fact", "text", "tokens", "scored_from"]),
            device=model.device.type,
            precision=str(model.network.dtype).removeprefix("torch."),
            shape=model.shape,
            tokens=hashlib.sha256(tokens.encode()).hexdigest(),
            notes=list(model.notes),
            given=model.prompter.prompt(max(facts, key=lambda fact: fact.asked).passage).text,
        )

    def provisional(self) -> Sequence[str | None]:
        results = self.run.results
        if self.checkpoint.is_control or self.view != results.views[-1]:
            return ()
        texts = [fact.question if self.view == "question" else fact.answer for fact in results.facts]
        scores = output_attacks(results.read(TraceStage, self.checkpoint, self.view).trace, texts)
        return [attacks_so_far(self.checkpoint.name, scores, results.assignment.roles)]

    @classmethod
    def write(cls, result: Traced) -> StageResult:
        parts = by_fields(result)
        summary = {name: value for name, value in parts.summary.items() if name != "trace"}
        return StageResult(summary, parts.tables, result.trace.arrays())

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> Traced:
        return Traced(Trace(**stored.arrays), **stored.tables, **stored.summary)


def shape(results: StoredStudy, checkpoint: Checkpoint) -> tuple[int, int]:
    """Layers, and heads in each."""
    _, layers, heads = results.array_shape(
        *TraceStage.place_at(checkpoint, results.views[0]), "gate_gradient"
    )
    return layers, heads
