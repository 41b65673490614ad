"""Recall and loss on a small sample, so that a large audit has something to show early."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unlearnscope.findings.provisional import attacks_so_far, recall_so_far
from unlearnscope.records import Advance, Passage
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint

FROM_FACTS = 400  # a smaller study's own answers come soon enough
_PER_ROLE = 16


@dataclass(frozen=True)
class FirstLook:
    rows: np.ndarray  # among the facts
    recalled: np.ndarray
    log_probability: np.ndarray  # of the answer, a token


def first_look(run: RunningStudy, checkpoint: str) -> Stage:
    roles, slack = run.results.assignment.roles, run.study.audit.spare_tokens
    draw = np.random.default_rng(run.study.seed)
    rows = np.concatenate([draw.permutation(np.flatnonzero(roles == role))[:_PER_ROLE] for role in range(3)])
    facts = [run.asked_facts[row] for row in rows]

    def compute(advance: Advance) -> FirstLook:
        model = run.model(checkpoint)
        asked = put_questions(model, facts, range(len(facts)), "recall", advance, slack)
        scored = model.log_probabilities([Passage.of(fact) for fact in facts])
        return FirstLook(rows, asked.recall(len(facts)), np.array([tokens.mean() for tokens in scored]))

    return FIRST_LOOK.stage(
        {"model": run.signature(checkpoint), "facts": [contents(facts), rows], "slack": slack}, compute
    )


def _provisional(run: RunningStudy, checkpoint: str) -> list[str | None]:
    found = run.results.read(FIRST_LOOK, checkpoint)
    roles = run.results.assignment.roles[found.rows]
    return [
        recall_so_far(checkpoint, found.recalled, roles),
        attacks_so_far(checkpoint, {"loss": found.log_probability}, roles),
    ]


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if (
        checkpoint in run.study.all_checkpoints.audited[:1]
        and run.results.has_answers
        and len(run.results.facts) >= FROM_FACTS
    ):
        cost = 2 * run.tokens * 3 * _PER_ROLE / len(run.results.facts)
        task = run.task(checkpoint, "first-look", "A first look at", cost, first_look)
        yield replace(task, provisional=partial(_provisional, run, checkpoint.name))


FIRST_LOOK = Kind("first-look", version=2, result=FirstLook, tasks=_tasks)
