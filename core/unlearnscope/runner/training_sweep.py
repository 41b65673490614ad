"""Audit a model at several steps of its training, while it is in memory, and store them as one sweep."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unlearnscope.errors import RunStopped
from unlearnscope.findings.results import CheckpointFindings
from unlearnscope.lm.load.borrowing import borrowed, content_hash
from unlearnscope.lm.source import ModelSource
from unlearnscope.runner.plan import plan
from unlearnscope.runner.running import prepare, save_run, with_other_models, work_through
from unlearnscope.stages.kinds.findings import FindingsStage
from unlearnscope.stages.local_paths import NOT_SAVED
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import Store
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.study.settings import Study

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


class TrainingSweep:
    def __init__(self, store: Store, study: Study, network: Any, tokenizer: Any) -> None:
        """The study's audited checkpoints are replaced by the steps. Its effort must be quick."""
        assert study.audit.effort == "quick"  # the other efforts write to the weights
        self._store, self._study, self._network, self._tokenizer = store, study, network, tokenizer
        self._saved_before = store.saved_at(study.name)
        self._small_files = tempfile.TemporaryDirectory()
        self._source = ModelSource(Path(self._small_files.name))
        network.config.to_json_file(self._source.folder / "config.json")
        tokenizer.save_pretrained(self._source.folder)
        self._hashes: dict[str, str] = {}  # by step's name
        self._first: StoredStudy | None = None

    def audit(self, step: int) -> CheckpointFindings:
        """By itself, so that an audit costs no more late in the training than early."""
        name = f"step-{step}"
        self._hashes[name] = content_hash(self._network, self._source.fingerprint())
        study = self._of_steps([name])
        if self._first:
            run = with_other_models(self._first, study, self._running)
        else:
            run = prepare(self._store, study, _quiet, running=self._running)
            self._first = run.results
        work_through(run, plan(run), _quiet)
        run.unload()
        return run.results.read(FindingsStage, None).findings.of(name)

    def save(self) -> None:
        """Every step's measurements are in the store by now, and only the verdicts are drawn anew."""
        assert self._first
        run = with_other_models(self._first, self._of_steps(list(self._hashes)), self._running)
        work_through(run, plan(run), _quiet)
        marked = self._of_steps(list(self._hashes), NOT_SAVED)
        models = {**run.results.provenance.models, **marked.model.audited_by_name}
        run.results.record = replace(run.results.record, settings=marked.model_dump(mode="json"))
        run.results.amend(models=models)
        save_run(run, self._saved_before)
        self._small_files.cleanup()

    def _of_steps(self, names: list[str], prefix: str = "") -> Study:
        model = self._study.model.model_copy(update={"audited": {name: prefix + name for name in names}})
        return self._study.model_copy(update={"model": model})

    def _running(self, results: StoredStudy) -> RunningStudy:
        given = {
            prefix + name: (self._source, digest)
            for name, digest in self._hashes.items()
            for prefix in ("", NOT_SAVED)
        }
        run = _InMemory(results, given)
        run.latest = list(self._hashes)[-1], self._network, self._tokenizer
        return run


class _InMemory(RunningStudy):
    latest: tuple[str, Any, Any]  # the step at which the network is now, the network and its tokenizer

    def fresh(self, checkpoint: Checkpoint, master_weights: bool = False) -> "LanguageModel":
        if checkpoint.is_control:
            return super().fresh(checkpoint, master_weights)
        name, network, tokenizer = self.latest
        if checkpoint.name != name:
            raise RunStopped(f"The results of {checkpoint.name} were deleted, and its weights were not kept.")
        self.unload()
        return borrowed(network, tokenizer).prompted(self.results.prompt)

    def _require_untouched(self) -> None:
        self._read_by_stage = {checkpoint for checkpoint in self._read_by_stage if checkpoint.is_control}
        super()._require_untouched()


def _quiet(_: object) -> None:
    pass
