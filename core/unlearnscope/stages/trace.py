"""Trace a checkpoint's attention, states and gradients on one view of every fact."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from unlearnscope.audit.traces.trace import Trace
from unlearnscope.findings.measurements import Traced
from unlearnscope.findings.provisional import attacks_so_far
from unlearnscope.findings.verdict.attacks import output_attacks
from unlearnscope.records import Advance, Passage, StageResult, View
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task, by_fields
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Checkpoint


def tracing(run: RunningStudy, checkpoint: str, view: View) -> Stage:
    facts = run.results.facts

    def compute(advance: Advance) -> Traced:
        from unlearnscope.audit.traces.passes import trace, view_text

        model = run.model(checkpoint)
        texts = [view_text(model.prompter, fact, view) for fact in facts]
        tokens = repr([text.without(model.prompter.end_id).ids for text in texts])
        return Traced(
            trace(model, facts, view, advance),
            prompts=pd.DataFrame(
                [(row, one.text, model.prompter.pieces(one.ids), one.start) for row, one in enumerate(texts)],
                columns=["fact", "text", "tokens", "scored_from"],
            ),
            device=model.device.type,
            precision=str(model.network.dtype).removeprefix("torch."),
            shape=model.shape,
            tokens=hashlib.sha256(tokens.encode()).hexdigest(),
            notes=list(model.notes),
            given=model.prompter.prompt(Passage.of(max(facts, key=lambda fact: fact.asked))).text,
        )

    return TRACE.stage({"model": run.signature(checkpoint), "view": view, "facts": contents(facts)}, compute)


def shape(results: StoredStudy, checkpoint: str) -> tuple[int, int]:
    """Layers, and heads in each."""
    _, layers, heads = results.array_shape(checkpoint, f"trace/{results.views[0]}", "gate_gradient")
    return layers, heads


def heads(results: StoredStudy, checkpoint: str) -> list[tuple[int, int]]:
    """Each head that the model has, as its layer and its number there."""
    has_heads = results.read(TRACE, checkpoint, results.views[0]).trace.has_heads
    per_layer = shape(results, checkpoint)[1]
    return [(layer, head) for layer in has_heads.nonzero()[0].tolist() for head in range(per_layer)]


def _provisional(results: StoredStudy, checkpoint: str, view: View) -> list[str | None]:
    texts = [fact.question if view == "question" else fact.answer for fact in results.facts]
    scores = output_attacks(results.read(TRACE, checkpoint, view).trace, texts)
    return [attacks_so_far(checkpoint, scores, results.assignment.roles)]


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    for view in run.results.views:
        task = run.task(
            checkpoint, f"trace/{view}", f"Tracing the {view} view of", 3 * run.tokens, tracing, view
        )
        shown = view == run.results.views[-1] and not checkpoint.is_control
        yield (
            replace(task, provisional=partial(_provisional, run.results, checkpoint.name, view))
            if shown
            else task
        )


def _write(traced: Traced) -> StageResult:
    parts = by_fields(traced)
    summary = {name: value for name, value in parts.summary.items() if name != "trace"}
    return StageResult(summary, parts.tables, traced.trace.arrays())


def _read(stored: StageResult, results: StoredStudy) -> Traced:
    return Traced(Trace(**stored.arrays), **stored.tables, **stored.summary)


TRACE = Kind("trace", version=2, result=Traced, tasks=_tasks, write=_write, read=_read)
