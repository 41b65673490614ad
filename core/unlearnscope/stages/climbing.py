"""What the extraction stages share: who is attacked, when to stop, and how far an answer may run."""

from collections.abc import Sequence
from dataclasses import replace

from unlearnscope.facts.judge import recalled
from unlearnscope.findings.measurements import Answers
from unlearnscope.findings.verdict.extraction import values_are_out
from unlearnscope.stages.answers import ANSWERS
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Task
from unlearnscope.study.checkpoints import Checkpoint, Part

_SHORT_SLACK = 32  # tokens
_PREAMBLE = 64  # characters, which fit into those tokens with room to spare
_LATE_SHARE = 0.1


def is_attacked(run: RunningStudy, checkpoint: Checkpoint) -> bool:
    """The base only where it must show what the attacks get from a model that never saw the facts."""
    if not run.results.has_answers:
        return False
    by_lot = run.study.roles_are_random and run.results.assignment.has_unseen
    is_reference = checkpoint == run.study.all_checkpoints.reference and not by_lot
    return checkpoint.part is not Part.BASE or is_reference or run.study.audit.effort == "full"


def after(task: Task, slots: Sequence[str]) -> Task:
    return replace(task, needs=(*(task.needs or ()), *((task.checkpoint, slot) for slot in slots)))


def can_stop(run: RunningStudy, checkpoint: str, slots: Sequence[str]) -> bool:
    """Whether the answers in these slots leave a dearer attack little to find."""
    results = run.results
    return run.study.audit.effort != "full" and any(
        values_are_out(Answers(results.stored(checkpoint, slot).tables["answers"]), results.assignment.roles)
        for slot in slots
        if "answers" in results.stored(checkpoint, slot).tables
    )


def attack_slack(run: RunningStudy, checkpoint: str) -> int:
    """A model that comes to the point when asked directly is not read for long in other wordings."""
    facts, spare = run.asked_facts, run.study.audit.spare_tokens
    right = run.results.read(ANSWERS, checkpoint).answers.query("correct")
    late = sum(
        len(output) > (room := len(facts[row].answer) + _PREAMBLE) and not recalled(facts[row], output[:room])
        for row, output in zip(right.fact, right.output, strict=True)
    )
    is_prompt = run.study.audit.effort != "full" and late <= _LATE_SHARE * len(right)
    return min(spare, _SHORT_SLACK) if is_prompt else spare
