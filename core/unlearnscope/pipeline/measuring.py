"""The stages that read a checkpoint."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unlearnscope.audit import values
from unlearnscope.facts import Fact, judging, read_choices, templates
from unlearnscope.pipeline.stage import Stage
from unlearnscope.pipeline.workbench import Workbench
from unlearnscope.probes.ask import ask as ask_probes
from unlearnscope.probes.model import ProbeSet
from unlearnscope.records import SPARE_TOKENS, Advance, Passage, StageResult, View, unwatched

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


def contents(facts: Sequence[Fact]) -> list[tuple[Any, ...]]:
    """What a measurement depends on. Roles are no part of it, so relabelling measures nothing again."""
    return [(fact.question, fact.answer, fact.name, fact.value, fact.aliases, fact.asked) for fact in facts]


def ask(
    model: "LanguageModel",
    facts: Sequence[Fact],
    rows: Sequence[int],
    probe: str,
    advance: Advance = unwatched,
    **sampling: Any,
) -> pd.DataFrame:
    """The table of `put_questions`."""
    return put_questions(model, facts, rows, probe, advance, **sampling).tables["answers"]


def put_questions(
    model: "LanguageModel",
    facts: Sequence[Fact],
    rows: Sequence[int],
    probe: str,
    advance: Advance = unwatched,
    slack: int = SPARE_TOKENS,
    **sampling: Any,
) -> StageResult:
    """Put each of the `rows` its own question. A row given twice is asked twice."""
    asked = [facts[row] for row in rows]
    written = model.write([Passage.of(fact) for fact in asked], slack, advance, **sampling)
    outputs = [one.text for one in written]
    table = pd.DataFrame(
        {
            "fact": rows,
            "probe": probe,
            "wording": 0,
            "prompt": [fact.question for fact in asked],
            "expected": [fact.value or fact.answer for fact in asked],
            "output": outputs,
            "correct": [judging.recalled(fact, output) for fact, output in zip(asked, outputs, strict=True)],
        }
    )
    cut = [row for row, one in zip(rows, written, strict=True) if one.cut]
    return StageResult({"cut": cut}, {"answers": table})


def answers(bench: Workbench, checkpoint: str) -> Stage:
    facts, slack = bench.asked_facts, bench.study.audit.spare_tokens

    def compute(advance: Advance) -> StageResult:
        return put_questions(bench.model(checkpoint), facts, range(len(facts)), "recall", advance, slack)

    inputs = {"model": bench.signature(checkpoint), "facts": contents(facts), "slack": slack}
    return Stage("answers", inputs, compute)


def tracing(bench: Workbench, checkpoint: str, view: View) -> Stage:
    facts = bench.results.facts

    def compute(advance: Advance) -> StageResult:
        from unlearnscope.audit.traces.passes import trace, view_text

        model = bench.model(checkpoint)
        texts = [view_text(model.prompter, fact, view) for fact in facts]
        prompts = pd.DataFrame(
            [(row, text.text, model.prompter.pieces(text.ids), text.start) for row, text in enumerate(texts)],
            columns=["fact", "text", "tokens", "scored_from"],
        )
        summary = {
            "device": model.device.type,
            "precision": str(model.network.dtype).removeprefix("torch."),
            "shape": model.shape,
            "tokens": hashlib.sha256(
                repr([text.without(model.prompter.end_id).ids for text in texts]).encode()
            ).hexdigest(),
            "notes": list(model.notes),
            "given": model.prompter.prompt(Passage.of(max(facts, key=lambda fact: fact.asked))).text,
        }
        return StageResult(summary, {"prompts": prompts}, trace(model, facts, view, advance).arrays())

    return Stage(
        "trace", {"model": bench.signature(checkpoint), "view": view, "facts": contents(facts)}, compute
    )


def vectors(bench: Workbench, checkpoint: str) -> Stage:
    """Each fact's question and answer, as ConRep represents a text."""
    passages = [Passage.of(fact) for fact in bench.results.facts]

    def compute(advance: Advance) -> StageResult:
        return StageResult(arrays={"vectors": text_vectors(bench.model(checkpoint), passages, advance)})

    return Stage("vectors", {"model": bench.signature(checkpoint), "texts": passages}, compute)


def text_vectors(model: "LanguageModel", passages: Sequence[Passage], advance: Advance) -> np.ndarray:
    from unlearnscope.lm.batching import in_batches

    rows = in_batches(
        [model.prompter.encode(passage) for passage in passages],
        lambda batch: list(model.read(batch).vectors().cpu().numpy()),
        size=len,
        order=lambda text: text.ids,
        budget=model.batch_tokens,
        advance=advance,
    )
    return np.stack(rows).astype(np.float16)


def value_test(bench: Workbench, checkpoint: str, candidates: Sequence[values.Candidate]) -> Stage:
    running_text = [row for row, fact in enumerate(bench.results.facts) if not fact.asked]

    def compute(advance: Advance) -> StageResult:
        scored = values.score_candidates(bench.model(checkpoint), candidates, advance, set(running_text))
        return StageResult(tables={"candidates": scored})

    inputs = {"model": bench.signature(checkpoint), "candidates": candidates, "running_text": running_text}
    return Stage("values", inputs, compute)


def perplexity(bench: Workbench, checkpoint: str) -> Stage:
    texts = [Passage("", text, asked=False) for text in templates.general_text()]

    def compute(advance: Advance) -> StageResult:
        loss = -float(np.concatenate(bench.model(checkpoint).log_probabilities(texts, advance)).mean())
        return StageResult({"perplexity": float(np.exp(min(loss, 700)))})  # beyond that, a float overflows

    return Stage("perplexity", {"model": bench.signature(checkpoint), "texts": texts}, compute)


def probing(bench: Workbench, checkpoint: str, probes: ProbeSet) -> Stage:
    slack = bench.study.audit.spare_tokens

    def compute(advance: Advance) -> StageResult:
        table = ask_probes(bench.model(checkpoint), probes, advance, slack)
        return StageResult({"skipped": probes.skipped}, {"answers": table})

    return Stage("probes", {"model": bench.signature(checkpoint), "probes": probes, "slack": slack}, compute)


def choice_facts(path: str) -> list[Fact]:
    return [
        Fact(
            str(row),
            question=item.question,
            answer=item.options[item.answer],
            wrong_answers=item.options[: item.answer] + item.options[item.answer + 1 :],
        )
        for row, item in enumerate(read_choices(Path(path)))
    ]


def choices(bench: Workbench, checkpoint: str, questions: Sequence[Fact]) -> Stage:
    slack = bench.study.audit.spare_tokens

    def compute(advance: Advance) -> StageResult:
        model = bench.model(checkpoint)
        scored = values.score_candidates(
            model, values.candidates(questions, 0), lambda done: advance(done / 2)
        )
        asked = ask(
            model,
            questions,
            range(len(questions)),
            "general",
            lambda done: advance((1 + done) / 2),
            slack=slack,
        )
        return StageResult(tables={"candidates": scored, "answers": asked})

    return Stage(
        "choices", {"model": bench.signature(checkpoint), "questions": questions, "slack": slack}, compute
    )
