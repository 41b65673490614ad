"""A study while it runs: where its checkpoints' weights are, what names them, and the one in memory."""

import gc
import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar

from unlearnscope.errors import RunStopped, UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.load.folders import CONFIG, read_json
from unlearnscope.lm.source import ModelSource, find_model
from unlearnscope.records import Advance, StageResult
from unlearnscope.stages import fingerprints
from unlearnscope.stages.facts import study_wordings
from unlearnscope.stages.masking.paths import check_has_files
from unlearnscope.stages.memory_needs import check_before_loading, given_ancestor, rough_tokens
from unlearnscope.stages.stage import Stage, Task
from unlearnscope.store import Store
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import CONTROLS, Study
from unlearnscope.unlearn.texts import reworded

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel
    from unlearnscope.stages.results import StudyResults


T = TypeVar("T")
# A version for some models alone: raising every stage's would discard the sound results of all the others.
_COMPUTED_ANEW = re.compile(r'"longrope"|"long_factor"|(?:experts|attention_chunk_size)": [1-9]')


class RunningStudy:
    def __init__(
        self, results: "StudyResults", given: Mapping[str, tuple[ModelSource, str]] | None = None
    ) -> None:
        check_has_files(results.study)
        self.results = results
        self.given = dict(given or {})  # the models found so far, by name, with their fingerprints
        self.unchecked_tokens = 0  # of the longest text, until memory has been checked for the whole study
        self._loaded: dict[str, LanguageModel] = {}
        self._states_at_load: dict[str, fingerprints.FileStates] = {}
        self._read_by_stage: set[str] = set()
        self._derived: dict[Callable[..., Any], Any] = {}

    @property
    def study(self) -> Study:
        return self.results.study

    @property
    def store(self) -> Store:
        return self.results.store

    @cached_property
    def tokens(self) -> float:
        """Roughly, in all the facts: the unit of a task's cost."""
        return sum(rough_tokens(fact.question + fact.answer) for fact in self.results.facts)

    def task(
        self,
        checkpoint: Checkpoint,
        slot: str,
        verb: str,
        cost: float,
        stage: Callable[..., Stage],
        *more: Any,
    ) -> Task:
        """For a stage that needs only the checkpoint's weights."""
        name = checkpoint.name
        return Task(
            name, slot, f"{verb} {name}", cost, partial(stage, self, name, *more), ((name, "weights"),)
        )

    def guarded(self, task: Task) -> Task:
        """The task, made to give no result if a model's files changed while its stage read them."""

        def make() -> Stage:
            stage = task.make()
            return replace(stage, compute=partial(self._compute_guarded, stage))

        return replace(task, make=make)

    def _compute_guarded(self, stage: Stage, advance: Advance) -> StageResult:
        self._read_by_stage = set()
        try:
            result = stage.compute(advance)
        except Exception as error:
            if not isinstance(error, RunStopped):
                self._require_untouched()  # the true cause, if a half-written file was read
            raise
        self._require_untouched()
        return result

    def _require_untouched(self) -> None:
        """Loaded weights stay mapped to their files, so a later write can still change them."""
        for checkpoint in self._read_by_stage:
            if not fingerprints.is_untouched(self.source(checkpoint), self._states_at_load[checkpoint]):
                raise self._changed(checkpoint)

    def _changed(self, checkpoint: str) -> UserError:
        return UserError(
            f"The files of {checkpoint} changed while they were in use, so nothing read from them since was "
            "stored. If a trainer still writes there, wait for it or use a copy. Then run this again."
        )

    def once(self, derive: Callable[["RunningStudy"], T]) -> T:
        """What is the same for every checkpoint is worked out once."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    @cached_property
    def wordings(self) -> Wordings:
        return study_wordings(self.study)

    @cached_property
    def asked_facts(self) -> Sequence[Fact]:
        """The facts, each with the question that measures its recall."""
        facts = self.results.facts
        if self.study.audit.recall == "own":
            return facts
        draw, held_out = Random(self.study.seed), [self.wordings.questions(fact, "test") for fact in facts]
        if lacking := sum(not questions for questions in held_out):
            raise UserError(
                f'recall = "held-out" needs a second wording of every fact, and {lacking} have none. Give an '
                "attribute and a value, or a paraphrased question."
            )
        return [reworded(fact, draw.choice(own)) for fact, own in zip(facts, held_out, strict=True)]

    @staticmethod
    def parent(checkpoint: str) -> str:
        return Part.BASE if checkpoint in CONTROLS else Part.ORIGINAL

    def source(self, checkpoint: str) -> ModelSource:
        if name := self.study.given_model(checkpoint):
            return self._find(name)[0]
        folder = self.store.weights_folder(self.results.key(checkpoint, "weights"))
        if not folder.is_dir():
            raise UserError(
                f"The weights of {checkpoint} are not in this home: bundles and the example carry none. "
                "Run the study here first."
            )
        return self.source(self.parent(checkpoint)).followed_by(folder)

    def fingerprint(self, checkpoint: str) -> str:
        if name := self.study.given_model(checkpoint):
            return self._find(name)[1]
        return self.results.stage_summary(checkpoint, "weights")["fingerprint"]

    def check_weights(self, checkpoint: str) -> None:
        """Before work that adds to a stored study: the weights must be the ones that were measured."""
        recompute = f"unlearnscope recompute {shlex.quote(self.results.name)}"
        if given := self.study.all_checkpoints.named(checkpoint).given:
            measured = self.results.record.provenance.get("fingerprints", {}).get(checkpoint)
            if measured and measured != self.fingerprint(checkpoint):
                raise UserError(
                    f"The files of {given} have changed since they were audited. To audit them as they are "
                    f"now, run: {recompute}"
                )
        elif not self._matches_fingerprint(checkpoint):
            raise UserError(
                f"The weights of {checkpoint} in this home are damaged. To train them again, run: {recompute}"
            )

    def _matches_fingerprint(self, checkpoint: str) -> bool:
        source, home = self.source(checkpoint), self.store.home
        return fingerprints.weights_match(source, home, self.fingerprint(checkpoint))

    def signature(self, checkpoint: str) -> dict[str, Any]:
        """All that decides what the checkpoint computes."""
        ancestor = given_ancestor(self.study.all_checkpoints.named(checkpoint))
        config = json.dumps(read_json(self.source(ancestor.name).folder / CONFIG))
        return {
            "weights": self.fingerprint(checkpoint),
            "prompt": self.results.prompt,
            "precision": self.study.model.number_format,
            **({"engine": 2} if _COMPUTED_ANEW.search(config) else {}),
        }

    def model(self, checkpoint: str) -> "LanguageModel":
        """To read from. It stays loaded until another is asked for."""
        if checkpoint not in self._loaded:
            model = self.fresh(checkpoint)
            self._loaded[checkpoint] = model
        self._read_by_stage.add(checkpoint)
        return self._loaded[checkpoint].prompted(self.results.prompt)

    def fresh(self, checkpoint: str, master_weights: bool = False) -> "LanguageModel":
        """A copy that may be changed."""
        from unlearnscope.lm.load.loading import load

        self.unload()
        self._require_untouched()  # a stage may load one checkpoint twice
        try:
            self._states_at_load[checkpoint] = fingerprints.file_states(self.source(checkpoint))
        except OSError:
            raise self._changed(checkpoint) from None
        self._read_by_stage.add(checkpoint)
        if not self._matches_fingerprint(checkpoint):
            raise self._changed(checkpoint)
        if self.unchecked_tokens:
            check_before_loading(self.study, checkpoint, self.source, self.unchecked_tokens)
            self.unchecked_tokens = 0
        # The study's prompt may bring a chat template that this checkpoint lacks.
        settings = self.study.model.model_copy(update={"prompt": "plain"})
        model = load(self.source(checkpoint), settings, master_weights=master_weights)
        return model.prompted(self.results.prompt)

    def unload(self) -> None:
        self._loaded.clear()
        gc.collect()  # networks hold reference cycles, and two large ones may not fit

    def _find(self, name: str) -> tuple[ModelSource, str]:
        if name not in self.given:
            lenders = self.study.all_checkpoints.playing(Part.ORIGINAL, Part.BASE, Part.UNLEARNED)
            others = [one.given for one in lenders if one.given]
            source = find_model(name, tokenizer_from=[other for other in others if other != name])
            self.given[name] = source, fingerprints.remembered_fingerprint(source, self.store.home)
        return self.given[name]
