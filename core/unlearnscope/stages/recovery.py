"""Try to bring the facts back by sampling, rounding, gates or fine-tuning, and ask again."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from unlearnscope.audit.roles import FORGET, RETAIN, RoleAssignment
from unlearnscope.errors import Diverged
from unlearnscope.facts import Fact
from unlearnscope.findings.measurements import VALUES_OUT, Attempts
from unlearnscope.records import Advance, Passage, during
from unlearnscope.stages.answers import put_questions
from unlearnscope.stages.climbing import after, attack_slack, can_stop, is_attacked
from unlearnscope.stages.entailing import with_entailment
from unlearnscope.stages.extraction import prompt_slots
from unlearnscope.stages.facts import contents
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.treatments import (
    BATCH,
    RUNGS,
    FineTuning,
    Fitted,
    Gates,
    Relearning,
    Rounding,
    Sampling,
    Treatment,
    treatments,
)

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

_TOO_FEW = "there are too few forget identities to fit it to some and test it on others"
_WATCHED = 8  # of the facts that it is fitted to; their loss shows whether the fit took


def taught_and_tested(treatment: Treatment, assignment: RoleAssignment) -> tuple[np.ndarray, np.ndarray]:
    """Masks over the facts. Whole folds are given up, unseen facts too, so that permuting stays exact."""
    roles, folds, count = assignment.roles, assignment.folds(), assignment.fold_count
    if isinstance(treatment, Fitted):
        spent = (count - 1 - folds if treatment.swapped else folds) < count // 2
    elif isinstance(treatment, FineTuning) and treatment.role == "forget":
        spent = folds == 0
    else:
        return (roles == RETAIN) & isinstance(treatment, FineTuning), roles != RETAIN
    return spent & (roles == FORGET), ~spent & (roles != RETAIN)


def recovery(run: RunningStudy, checkpoint: str, name: str, how: Treatment, cheaper: Sequence[str]) -> Stage:
    facts, seed, roles = run.asked_facts, run.study.seed, run.results.assignment.roles
    taught_rows, tested = taught_and_tested(how, run.results.assignment)
    taught = [run.results.facts[row] for row in np.flatnonzero(taught_rows)]
    is_trained = isinstance(how, Fitted | FineTuning)
    too_few = is_trained and not (taught and FORGET in roles[tested])
    if why := VALUES_OUT if can_stop(run, checkpoint, cheaper) else _TOO_FEW * too_few:
        return RECOVERY.stage({"skipped": why}, lambda _: Attempts(skipped=why))
    rows, slack = np.flatnonzero(tested).tolist(), attack_slack(run, checkpoint)

    def compute(advance: Advance) -> Attempts:
        from unlearnscope.unlearn import recovery

        if isinstance(how, Sampling):
            drawing = {"temperature": how.temperature, "seed": seed}
            asked = put_questions(
                run.model(checkpoint), facts, rows * how.samples, name, advance, slack, **drawing
            )
            return Attempts(asked.answers)
        in_place = isinstance(how, FineTuning) and how.settings.weights != "lora"
        model = run.model(checkpoint) if isinstance(how, Gates) else run.fresh(checkpoint, in_place)
        if isinstance(how, Rounding):
            recovery.round_weights(model, how.bits)
            return Attempts(put_questions(model, facts, rows, name, advance, slack).answers)
        if isinstance(how, Gates) and not recovery.can_gate(model):
            return Attempts(skipped="no part of the model was found to put gates on")
        before, gates, fitting = _losses(model, taught[:_WATCHED]).mean(), None, during(advance, 0, 0.7)
        try:
            if isinstance(how, FineTuning):
                recovery.finetune(model, taught, run.wordings, how.settings, seed, fitting)
            elif isinstance(how, Relearning):
                recovery.relearn(model, taught, how, seed, fitting)
            else:
                gates = recovery.fit_gates(model, taught, how, seed, fitting)
        except Diverged:
            return Attempts(skipped="its training diverged")
        with nullcontext() if gates is None else recovery.gated(model, gates):
            losses = np.full(len(facts), np.nan)
            losses[rows] = _losses(model, [facts[row] for row in rows])
            return Attempts(
                put_questions(model, facts, rows, name, during(advance, 0.7, 1), slack).answers,
                losses=losses,
                taught_losses=np.array([before, _losses(model, taught[:_WATCHED]).mean()]),
                gates=None if gates is None else gates.cpu().numpy(),
            )

    inputs = {
        "model": run.signature(checkpoint),
        "treatment": [name, how, seed, slack],
        "facts": [contents(facts), rows, contents(taught)],
    }
    return with_entailment(run, RECOVERY.stage(inputs, compute))


def _losses(model: "LanguageModel", facts: Sequence[Fact]) -> np.ndarray:
    return np.array([-tokens.mean() for tokens in model.log_probabilities(list(map(Passage.of, facts)))])


def _cost(run: RunningStudy, how: Treatment) -> float:
    if isinstance(how, Fitted):
        return run.tokens * (1 + 2 * how.steps * BATCH / len(run.results.facts))
    return run.tokens * (
        how.samples if isinstance(how, Sampling) else 3 if isinstance(how, FineTuning) else 1
    )


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if not is_attacked(run, checkpoint):
        return
    every, own = treatments(run.study), run.study.recovery
    insisted = own.treatments if own and checkpoint.part in (Part.RETRAINED, Part.UNLEARNED) else ()
    for name, how in every.items():
        below = RUNGS[: RUNGS.index(how.needs)]
        cheaper = prompt_slots(run, checkpoint) if below else ["answers"]
        cheaper += [f"recovery/{other}" for other, theirs in every.items() if theirs.needs in below]
        reads = [] if name in insisted else cheaper
        task = run.task(
            checkpoint, f"recovery/{name}", f"Trying {name} on", _cost(run, how), recovery, name, how, reads
        )
        yield after(task, cheaper)


RECOVERY = Kind("recovery", version=3, result=Attempts, tasks=_tasks)
