"""Train a checkpoint and keep its weights in the home, after the trials that tune its method."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from safetensors import SafetensorError

from unlearnscope.errors import Diverged, RunStopped
from unlearnscope.lm.source import ModelSource
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages.allowed import Allowed
from unlearnscope.stages.fingerprints import weights_match
from unlearnscope.stages.kinds.answers import AnswersStage
from unlearnscope.stages.kinds.training_runs import TeachingRun, UnlearningRun, training_cost
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import ModelStage
from unlearnscope.stages.stored_study import WEIGHTS, StoredStudy
from unlearnscope.store import Place
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn import search
from unlearnscope.unlearn.methods import resolve


@dataclass(frozen=True)
class Weights:
    fingerprint: str
    kept_step: int
    training_steps: pd.DataFrame
    operations: int | None  # what training cost, if it was counted


@dataclass(eq=False)
class WeightsStage(ModelStage[Weights]):
    settings: Teaching | Unlearning

    name = WEIGHTS
    version = 2
    result = Weights
    masked = Allowed(figures="fingerprint kept_step operations", tables="training_steps")

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        return [] if isinstance(checkpoint.source, str) else [cls(run, checkpoint, checkpoint.source)]

    def label(self) -> str:
        verb = "Teaching" if isinstance(self.settings, Teaching) else "Unlearning with"
        return f"{verb} {self.checkpoint.name}"

    def cost(self) -> float:
        return training_cost(self.run, self.checkpoint, self.settings)

    def needs(self) -> Sequence[Place]:
        tuning = TrialStage.planned(self.run, self.checkpoint)
        return [*_taught_parent(self.checkpoint), *(trial.place for trial in tuning)]

    def inputs(self) -> Mapping[str, Any]:
        return self._training.inputs()

    def compute(self, advance: Advance) -> Weights:
        from unlearnscope.unlearn.cost import counted

        with counted() as cost:
            trainable, log, kept_step = self._training.train(advance)
        parent, folder = self.run.parent_source(self.checkpoint), self._folder
        partial_path = folder.with_suffix(".partial")
        shutil.rmtree(partial_path, ignore_errors=True)
        try:
            trainable.save(partial_path, self._parent_name(parent))
        except (OSError, SafetensorError) as error:
            shutil.rmtree(partial_path, ignore_errors=True)
            raise RunStopped(
                f"The weights of {self.checkpoint.name} could not be written to {folder}: {error}. If the "
                "disk is full, free some space and resume: finished stages are kept."
            ) from error
        shutil.rmtree(folder, ignore_errors=True)
        partial_path.rename(folder)
        return Weights(parent.followed_by(folder).fingerprint(), kept_step, log, cost.operations)

    def is_intact(self) -> bool:
        """A bundle carries no weights, and a file may have been damaged."""
        store = self.run.store
        if not (self._folder.is_dir() and (stored := store.summary(self.key))):
            return False
        source = self.run.parent_source(self.checkpoint).followed_by(self._folder)
        return weights_match(source, store.home, stored["fingerprint"])

    def _parent_name(self, parent: ModelSource) -> Path | str:
        """For an adapter's config. It is no absolute path where it need not be, so the weights may move."""
        given, folder = self.run.trained_from(self.checkpoint).given, (parent.folder, *parent.adapters)[-1]
        if not given:
            return f"../{folder.name}" if parent.adapters else folder
        return folder if "@" in given or Path(given).expanduser().is_dir() else given

    @property
    def _folder(self) -> Path:
        return self.run.store.weights_folder(self.key)

    @cached_property
    def _training(self) -> TeachingRun | UnlearningRun:
        run, settings = self.run, self.settings
        if isinstance(settings, Teaching):
            return TeachingRun(run, self.checkpoint, settings)
        if run.study.tune:
            best = search.best_trial(trials(run.results, self.checkpoint))
            settings = settings.model_copy(update=asdict(best.candidate))
        return UnlearningRun(run, self.checkpoint, settings)


@dataclass(frozen=True)
class TrialRun:
    trial: search.Trial
    training_steps: pd.DataFrame | None = None  # None if it diverged
    kept_step: int | None = None


@dataclass(eq=False)
class TrialStage(ModelStage[TrialRun]):
    """One trial of the tuning search. It keeps its readings and no weights; the best is trained again."""

    settings: Unlearning
    number: int

    name = "trial"
    version = 2
    result = TrialRun
    masked = Allowed(
        figures="learning_rate forgotten retained kept_step", maps="settings", tables="training_steps"
    )

    @classmethod
    def planned(cls, run: RunningStudy, checkpoint: Checkpoint) -> Sequence[Self]:
        if isinstance(settings := checkpoint.source, Unlearning) and run.study.tune:
            return [cls(run, checkpoint, settings, number) for number in range(run.study.tune.trials)]
        return []

    def part(self) -> int:
        return self.number

    def label(self) -> str:
        return f"Tuning {self.checkpoint.name}, trial {self.number + 1}"

    def cost(self) -> float:
        return training_cost(self.run, self.checkpoint, self.settings)

    def needs(self) -> Sequence[Place]:
        earlier = (self.place_at(self.checkpoint, number) for number in range(self.number))
        return [*_taught_parent(self.checkpoint), *earlier]

    def inputs(self) -> Mapping[str, Any]:
        return self._training.inputs()

    def compute(self, advance: Advance) -> TrialRun:
        try:
            _, log, kept_step = self._training.train(advance)
        except Diverged:
            return TrialRun(search.Trial(self._candidate, None, None))
        readings = log.set_index("step").loc[kept_step, ["forgotten", "retained"]]
        return TrialRun(search.Trial(self._candidate, *readings.tolist()), log, kept_step)

    @classmethod
    def write(cls, result: TrialRun) -> StageResult:
        trial = result.trial
        summary = {**asdict(trial.candidate), "forgotten": trial.forgotten, "retained": trial.retained}
        if result.training_steps is None:
            return StageResult(summary)
        return StageResult(
            summary | {"kept_step": result.kept_step}, {"training_steps": result.training_steps}
        )

    @classmethod
    def read(cls, stored: StageResult, study: StoredStudy) -> TrialRun:
        summary = stored.summary
        candidate = search.Candidate(summary["learning_rate"], summary["settings"])
        trial = search.Trial(candidate, summary["forgotten"], summary["retained"])
        return TrialRun(trial, stored.tables.get("training_steps"), summary.get("kept_step"))

    @cached_property
    def _candidate(self) -> search.Candidate:
        """The first is the entry as it stands. Each later one follows from those before it."""
        if self.number:
            return search.next_candidate(trials(self.run.results, self.checkpoint)[: self.number])
        method = resolve(self.settings)
        return search.Candidate(method.learning_rate, method.settings)

    @cached_property
    def _training(self) -> UnlearningRun:
        settings = self.settings.model_copy(update=asdict(self._candidate))
        return UnlearningRun(self.run, self.checkpoint, settings)


def trials(results: StoredStudy, checkpoint: Checkpoint) -> list[search.Trial]:
    """In order; none if the checkpoint was not tuned."""
    return [trial_run.trial for trial_run in results.read_all(TrialStage, checkpoint).values()]


def _taught_parent(checkpoint: Checkpoint) -> list[Place]:
    """Its answers show whether teaching took."""
    parent = checkpoint.parent
    return (
        [WeightsStage.place_at(parent), AnswersStage.place_at(parent)] if parent and not parent.given else []
    )
