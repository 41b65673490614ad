"""Keep the checkpoints that were last asked in memory, as far as a budget allows."""

import gc
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from unlearnscope.errors import UserError
from unlearnscope.lm.source import ModelSource, NotDownloaded, find_model
from unlearnscope.stages import fingerprints
from unlearnscope.stages.finished import OpenedStudy
from unlearnscope.stages.local_paths import check_has_files
from unlearnscope.stages.memory_needs import given_ancestor
from unlearnscope.stages.running_study import RunningStudy, tokenizer_lenders
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.settings import Study

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

BUDGET_VARIABLE = "UNLEARNSCOPE_ASK_GB"
_MAIN_SHARE, _GPU_SHARE = 0.6, 0.9  # of all the memory, unless the variable says otherwise
_PLANNED_TOKENS = 256  # of a question with its answer


def check_askable(results: StoredStudy) -> None:
    if results.is_masked:
        raise UserError(
            f"The study {results.name} is masked. It holds neither its facts nor its models, so nothing can "
            "be asked. Ask in the home where it ran."
        )
    check_has_files(results.study)


def given_source(study: Study, checkpoint: str) -> tuple[str, ModelSource]:
    """The name and the files of the checkpoint, or of the model that it was trained from."""
    name = given_ancestor(study.checkpoints.named(checkpoint)).given
    assert name
    return name, find_model(name, tokenizer_lenders(study, name), offline=True)


def missing_download(results: StoredStudy, checkpoint: str) -> str | None:
    """The hub name of a model that it needs, and that is not on this machine as it was audited."""
    try:
        name, source = given_source(results.study, checkpoint)
    except NotDownloaded as missing:
        return missing.name
    audited = results.provenance.fingerprints.get(_ancestor(results, checkpoint))
    if not audited or Path(name).expanduser().is_dir():
        return None
    # Another program may have fetched only some of its files.
    return None if fingerprints.weights_match(source, results.store.home, audited) else name


def download(results: StoredStudy, checkpoint: str) -> None:
    """Raises if the hub's model is no longer the one that was audited."""
    run, name = RunningStudy(results), _ancestor(results, checkpoint)
    run.source(run.measured(name))


def _ancestor(results: StoredStudy, checkpoint: str) -> str:
    return given_ancestor(results.study.checkpoints.named(checkpoint)).name


def why_no_weights(study: OpenedStudy, checkpoint: str) -> str:
    """Empty if they are here, or can be downloaded."""
    if not study.has_weights(checkpoint):
        return f"The weights of {checkpoint} are not in this home. Run the study here to ask it."
    try:
        missing_download(study.results, checkpoint)
    except UserError as error:
        return f"The weights of {checkpoint} cannot be read. {error}"
    return ""


@dataclass(frozen=True)
class _Held:
    model: "LanguageModel"
    source: ModelSource
    states: fingerprints.FileStates
    weights_bytes: int


class LoadedModels:
    """Known by their weights, so that studies share them, and a study that was run again gets its own."""

    def __init__(self) -> None:
        self._held: dict[tuple[object, ...], _Held] = {}  # the least recently used first

    def get(
        self, results: StoredStudy, name: str, on_load: Callable[[], None] = lambda: None
    ) -> "LanguageModel":
        """With the study's prompt. It downloads nothing."""
        check_askable(results)
        settings = results.study.model
        given, source = given_source(results.study, name)
        fingerprint = fingerprints.remembered_fingerprint(source, results.store.home)
        run = RunningStudy(results, {given: (source, fingerprint)})
        checkpoint = run.measured(name)
        key = run.fingerprint(checkpoint), settings.number_format, settings.device, settings.trust_remote_code
        # Loaded weights stay mapped to their files, so a later write can change them.
        self._held = {
            other: held
            for other, held in self._held.items()
            if fingerprints.is_untouched(held.source, held.states)
        }
        if key not in self._held:
            on_load()
            source = run.source(checkpoint)
            size, states = self._make_room(name, source, results.study), fingerprints.file_states(source)
            self._held[key] = _Held(run.fresh(checkpoint), source, states, size)
        self._held[key] = self._held.pop(key)
        return self._held[key].model.prompted(results.prompt)

    def _make_room(self, name: str, source: ModelSource, study: Study) -> int:
        """Gives the bytes of its weights."""
        import torch

        from unlearnscope.lm import memory
        from unlearnscope.lm.devices import pick_device

        footprint = memory.footprint_of(source, study.model)
        memory.check_merging(source, footprint)
        needed = footprint.audit(study.model.precision, _PLANNED_TOKENS, texts=1)
        share = _GPU_SHARE if pick_device(study.model.device).type == "cuda" else _MAIN_SHARE
        budget = _stated_budget() or int(share * memory.room_for(study.model))
        if needed.total > budget:
            raise UserError(
                f"Asking {name} needs about {decimal(needed.total)} of memory, and the budget is "
                f"{decimal(budget)}. If the machine has room, set {BUDGET_VARIABLE} to a larger number of "
                "gigabytes and start unlearnscope again."
            )
        while needed.total + sum(held.weights_bytes for held in self._held.values()) > budget:
            del self._held[next(iter(self._held))]
        gc.collect()  # networks hold reference cycles
        torch.cuda.empty_cache()
        return needed.weights


def _stated_budget() -> int | None:
    if not (stated := os.environ.get(BUDGET_VARIABLE)):
        return None
    try:
        if (budget := int(float(stated) * 1e9)) > 0:
            return budget
    except (ValueError, OverflowError):
        pass
    raise UserError(f"{BUDGET_VARIABLE} is {stated!r}. Set it to a number of gigabytes, such as 8.")
