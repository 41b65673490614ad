"""Train a checkpoint, and keep its weights in the home."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

import pandas as pd
from safetensors import SafetensorError

from unlearnscope.errors import RunStopped
from unlearnscope.records import Advance
from unlearnscope.stages import training_runs
from unlearnscope.stages.fingerprints import weights_match
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Kind, Stage, Task
from unlearnscope.stages.trial import trials
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn import search


@dataclass(frozen=True)
class Weights:
    fingerprint: str
    kept_step: int
    training_steps: pd.DataFrame
    operations: int | None = None  # what training cost; older versions did not count


def teaching(run: RunningStudy, checkpoint: str, settings: Teaching) -> Stage:
    return _weights(run, checkpoint, training_runs.teaching_run(run, checkpoint, settings))


def unlearning(run: RunningStudy, settings: Unlearning) -> Stage:
    return _weights(run, settings.label, training_runs.unlearning_run(run, settings))


def tuned_unlearning(run: RunningStudy, entry: Unlearning) -> Stage:
    best = search.best_trial(trials(run.results, entry.label))
    return unlearning(run, entry.model_copy(update=asdict(best.candidate)))


def _weights(run: RunningStudy, checkpoint: str, training: training_runs.TrainingRun) -> Stage:
    inputs, train = training

    def compute(advance: Advance) -> Weights:
        from unlearnscope.unlearn.cost import counted

        with counted() as cost:
            trainable, log, kept_step = train(advance)
        partial_path = folder.with_suffix(".partial")
        shutil.rmtree(partial_path, ignore_errors=True)
        try:
            trainable.save(partial_path, (parent.folder, *parent.adapters)[-1])
        except (OSError, SafetensorError) as error:
            shutil.rmtree(partial_path, ignore_errors=True)
            raise RunStopped(
                f"The weights of {checkpoint} could not be written to {folder}: {error}. If the disk is "
                "full, free some space and resume: finished stages are kept."
            ) from error
        shutil.rmtree(folder, ignore_errors=True)
        partial_path.rename(folder)
        return Weights(parent.followed_by(folder).fingerprint(), kept_step, log, cost.operations)

    def is_intact() -> bool:
        """A bundle carries no weights, and a file may have been damaged."""
        stored = run.store.summary(stage.key) if folder.is_dir() else None
        return stored is not None and weights_match(
            parent.followed_by(folder), run.store.home, stored["fingerprint"]
        )

    stage = WEIGHTS.stage(inputs, compute, is_intact=is_intact)
    parent, folder = run.source(run.parent(checkpoint)), run.store.weights_folder(stage.key)
    return stage


def _tasks(run: RunningStudy, checkpoint: Checkpoint) -> Iterator[Task]:
    name, settings, tune = checkpoint.name, checkpoint.source, run.study.tune
    if isinstance(settings, str):
        return
    if isinstance(settings, Teaching):
        label, make, tried = f"Teaching {name}", partial(teaching, run, name, settings), 0
    else:
        label, tried = f"Unlearning with {name}", tune.trials if tune else 0
        make = partial(tuned_unlearning if tune else unlearning, run, settings)
    yield Task(
        name,
        "weights",
        label,
        training_runs.cost(run, checkpoint),
        make,
        training_runs.needs(checkpoint, tried),
    )


WEIGHTS = Kind("weights", version=2, result=Weights, tasks=_tasks)
