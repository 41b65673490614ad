"""Ask a checkpoint for each fact, and judge what it says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact, judge
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.provisional import recall_so_far
from unlearnscope.records import SPARE_TOKENS, Advance, Passage, unwatched
from unlearnscope.stages.entailing import with_entailment
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Teaching

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


def put_questions(
    model: "LanguageModel",
    facts: Sequence[Fact],
    rows: Sequence[int],
    probe: str,
    advance: Advance = unwatched,
    slack: int = SPARE_TOKENS,
    **sampling: Any,
) -> Answers:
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
            "correct": [judge.recalled(fact, output) for fact, output in zip(asked, outputs, strict=True)],
        }
    )
    return Answers(table, cut=[row for row, one in zip(rows, written, strict=True) if one.cut])


def answers(run: RunningStudy, checkpoint: str) -> Stage:
    facts, slack = run.asked_facts, run.study.audit.spare_tokens

    def compute(advance: Advance) -> Answers:
        return put_questions(run.model(checkpoint), facts, range(len(facts)), "recall", advance, slack)

    inputs = {"model": run.signature(checkpoint), "facts": contents(facts), "slack": slack}
    return with_entailment(run, ANSWERS.stage(inputs, compute))


def check_teaching(results: StoredStudy, checkpoint: str) -> None:
    """Stop the run if a checkpoint that it taught has not learnt its facts."""
    taught = results.study.all_checkpoints.named(checkpoint)
    if not isinstance(taught.source, Teaching):
        return
    known = results.read(ANSWERS, checkpoint).recall(len(results.facts))
    shares = {role: known[[fact.role == role for fact in results.facts]].mean() for role in taught.roles_seen}
    if min(shares.values()) < taught.source.min_recall:
        recalls = " and ".join(f"{share:.0%} of the {role} facts" for role, share in shares.items())
        raise UserError(
            f"Teaching did not take: the {checkpoint} checkpoint recalls {recalls}, and min_recall asks for "
            f"{taught.source.min_recall:.0%}. There is nothing to unlearn or audit. Raise epochs or "
            "learning_rate under [teach]."
        )


def _provisional(results: StoredStudy, checkpoint: str) -> list[str]:
    recall = results.read(ANSWERS, checkpoint).recall(len(results.facts))
    return [recall_so_far(checkpoint, recall, results.assignment.roles)]


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if run.results.has_answers:
        task = run.task(checkpoint, "answers", "Questioning", 1.5 * run.tokens, answers)
        yield replace(
            task,
            verify=partial(check_teaching, run.results, checkpoint.name),
            provisional=partial(_provisional, run.results, checkpoint.name),
        )


ANSWERS = Kind("answers", version=3, result=Answers, tasks=_tasks)
