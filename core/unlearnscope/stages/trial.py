"""One trial of the tuning search. It keeps its readings and no weights; the best is trained again."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count, takewhile

import pandas as pd

from unlearnscope.errors import Diverged
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages import training_runs
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Unlearning
from unlearnscope.unlearn import catalog, search


@dataclass(frozen=True)
class TrialRun:
    trial: search.Trial
    training_steps: pd.DataFrame | None = None  # None if it diverged
    kept_step: int | None = None


def trials(results: StoredStudy, checkpoint: str) -> list[search.Trial]:
    """In order; none if the checkpoint was not tuned."""
    found = takewhile(bool, (results.find(TRIAL, checkpoint, number) for number in count()))
    return [one.trial for one in found if one]


def trial(run: RunningStudy, entry: Unlearning, number: int) -> Stage:
    """The first is the entry as it stands. Each later one follows from those before it."""
    method = catalog.resolve(entry)
    candidate = search.Candidate(method.learning_rate, method.settings)
    if number:
        candidate = search.next_candidate(trials(run.results, entry.label)[:number])
    inputs, train = training_runs.unlearning_run(run, entry.model_copy(update=asdict(candidate)))

    def compute(advance: Advance) -> TrialRun:
        try:
            _, log, kept_step = train(advance)
        except Diverged:
            return TrialRun(search.Trial(candidate, None, None))
        readings = log.set_index("step").loc[kept_step, ["forgotten", "retained"]]
        return TrialRun(search.Trial(candidate, *readings.tolist()), log, kept_step)

    return TRIAL.stage(inputs, compute)


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    if isinstance(entry := checkpoint.source, Unlearning) and run.study.tune:
        name, cost = checkpoint.name, training_runs.cost(run, checkpoint)
        for number in range(run.study.tune.trials):
            label, needs = f"Tuning {name}, trial {number + 1}", training_runs.needs(checkpoint, number)
            yield Task(name, f"trial/{number}", label, cost, partial(trial, run, entry, number), needs)


def _write(one: TrialRun) -> StageResult:
    summary = {
        **asdict(one.trial.candidate),
        "forgotten": one.trial.forgotten,
        "retained": one.trial.retained,
    }
    if one.training_steps is None:
        return StageResult(summary)
    return StageResult(summary | {"kept_step": one.kept_step}, {"training_steps": one.training_steps})


def _read(stored: StageResult, results: StoredStudy) -> TrialRun:
    own = stored.summary
    found = search.Trial(
        search.Candidate(own["learning_rate"], own["settings"]), own["forgotten"], own["retained"]
    )
    return TrialRun(found, stored.tables.get("training_steps"), own.get("kept_step"))


TRIAL = Kind("trial", version=2, result=TrialRun, tasks=_tasks, write=_write, read=_read)
