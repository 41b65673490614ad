"""Try to bring the facts back by fine-tuning, rounding or sampling, and ask again."""

from collections.abc import Iterator

import numpy as np

from unlearnscope.audit.roles import FORGET, RETAIN
from unlearnscope.findings.measurements import Answers
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Recovery, Treatment


def recovery(run: RunningStudy, checkpoint: str, treatment: Treatment, settings: Recovery) -> Stage:
    facts, assignment, seed = run.asked_facts, run.results.assignment, run.study.seed
    slack = run.study.audit.spare_tokens
    tested, taught = assignment.roles != RETAIN, np.zeros(len(facts), dtype=bool)
    if treatment == "relearn":
        # A whole fold is given up, its unseen facts too, so that permuting within folds stays exact.
        spent = assignment.folds() == 0
        tested, taught = tested & ~spent, spent & (assignment.roles == FORGET)
    elif treatment == "retain-finetune":
        taught = assignment.roles == RETAIN
    rows = np.flatnonzero(tested).tolist() * (settings.samples if treatment == "sampling" else 1)
    teaching_texts = [run.results.facts[row] for row in np.flatnonzero(taught)]

    def compute(advance: Advance) -> Answers:
        from unlearnscope.unlearn.recovery import finetune, round_weights

        model = run.fresh(checkpoint, master_weights=bool(teaching_texts) and settings.weights != "lora")
        if teaching_texts:
            finetune(model, teaching_texts, run.wordings, settings, seed, lambda done: advance(done / 2))
        elif treatment.endswith("-bit"):
            round_weights(model, bits=int(treatment.removesuffix("-bit")))
        sampling = {"temperature": float(treatment == "sampling"), "seed": seed}
        return put_questions(
            model, facts, rows, treatment, lambda done: advance((1 + done) / 2), slack, **sampling
        )

    training = settings.model_dump(exclude={"treatments", "samples"})
    inputs = {
        "model": run.signature(checkpoint),
        "treatment": [treatment, seed, slack],
        "training": [contents(teaching_texts), training] if teaching_texts else [],
        "facts": [contents(facts), rows],
    }
    return RECOVERY.stage(inputs, compute)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    settings = run.study.recovery
    if settings and run.results.has_answers and checkpoint.part in (Part.RETRAINED, Part.UNLEARNED):
        for treatment in settings.treatments:
            slot, verb = f"recovery/{treatment}", f"Trying {treatment} on"
            yield run.task(checkpoint, slot, verb, 3 * run.tokens, recovery, treatment, settings)


def _write(asked: Answers) -> StageResult:
    return StageResult(tables={"answers": asked.answers})


RECOVERY = Kind("recovery", version=2, result=Answers, tasks=_tasks, write=_write)
