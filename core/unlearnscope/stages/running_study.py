"""A study while it runs: where its checkpoints' weights are, what names them, and the one in memory."""

import ctypes
import gc
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar

from unlearnscope.errors import RunStopped, UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.folders import CONFIG, read_json
from unlearnscope.lm.source import ModelSource, find_model
from unlearnscope.stages import fingerprints
from unlearnscope.stages.local_paths import check_has_files
from unlearnscope.stages.memory_needs import check_before_loading, given_ancestor, rough_tokens
from unlearnscope.stages.stored_study import WEIGHTS, StoredStudy, place_of
from unlearnscope.stages.study_facts import study_wordings
from unlearnscope.store import Place, Store
from unlearnscope.store.claims import Claims
from unlearnscope.study.checkpoints import Checkpoint, Part
from unlearnscope.study.settings import Study, Unlearning
from unlearnscope.unlearn.methods import METHODS
from unlearnscope.unlearn.texts import reworded

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel

T = TypeVar("T")
# Models with these settings have a version of their own, so that raising it spares all others' results.
_OWN_VERSION = re.compile(r'"longrope"|"long_factor"|(?:experts|attention_chunk_size)": [1-9]')


class RunningStudy:
    def __init__(
        self,
        results: StoredStudy,
        given: Mapping[str, tuple[ModelSource, str]] | None = None,
        *,
        is_stored: bool = False,  # the store holds the study, and this run adds stages to it
    ) -> None:
        self.results, self.is_stored = results, is_stored
        self.given = dict(given or {})  # the models found so far, by hub name or folder, with fingerprints
        self.unchecked_tokens = 0  # of the longest text, until memory has been checked for the whole study
        self._loaded: dict[Checkpoint, LanguageModel] = {}
        self._states_at_load: dict[Checkpoint, fingerprints.FileStates] = {}
        self._read_by_stage: set[Checkpoint] = set()
        self._derived: dict[Callable[..., Any], Any] = {}

    @property
    def study(self) -> Study:
        return self.results.study

    @property
    def store(self) -> Store:
        return self.results.store

    @property
    def slack(self) -> int:
        """How many tokens an answer may run past the length of the true one."""
        return self.study.audit.spare_tokens

    @cached_property
    def tokens(self) -> float:
        """Roughly, in all the facts: the unit of a stage's cost."""
        return sum(rough_tokens(fact.question + fact.answer) for fact in self.results.facts)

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
        return [
            reworded(fact, draw.choice(questions)) for fact, questions in zip(facts, held_out, strict=True)
        ]

    def once(self, derive: Callable[["RunningStudy"], T]) -> T:
        """What is the same for every checkpoint is worked out once."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    def claim(self, key: str) -> None:
        """Until the study is stored, only this keeps its stages from being deleted as unused."""
        if not self.is_stored:
            Claims(self.store.home).add(self.study.name, key)

    def enter(self, place: Place, key: str) -> None:
        self.results.enter(place, key)
        if self.is_stored:
            self.store.link(self.results.name, *place, key)

    # Weights.

    def source(self, checkpoint: Checkpoint) -> ModelSource:
        if checkpoint.given:
            return self._find(checkpoint.given)[0]
        folder = self.store.weights_folder(self.results.key(*place_of(checkpoint, WEIGHTS)))
        if not folder.is_dir():
            raise UserError(
                f"The weights of {checkpoint.name} are not in this home: bundles carry none. "
                "Run the study here first."
            )
        return self.parent_source(checkpoint).followed_by(folder)

    def parent_source(self, trained: Checkpoint) -> ModelSource:
        return self.source(self.trained_from(trained))

    def trained_from(self, trained: Checkpoint) -> Checkpoint:
        """The model that its adapter, if it is one, lies on."""
        method = METHODS.get(trained.source.method) if isinstance(trained.source, Unlearning) else None
        assert trained.parent
        return self.study.checkpoints.named(Part.BASE) if method and method.from_base else trained.parent

    def fingerprint(self, checkpoint: Checkpoint) -> str:
        if checkpoint.given:
            return self._find(checkpoint.given)[1]
        return self.results.stage_summary(*place_of(checkpoint, WEIGHTS))["fingerprint"]

    def signature(self, checkpoint: Checkpoint) -> Mapping[str, Any]:
        """All that decides what the checkpoint computes."""
        config = json.dumps(read_json(self.source(given_ancestor(checkpoint)).folder / CONFIG))
        return {
            "weights": self.fingerprint(checkpoint),
            "prompt": self.results.prompt,
            "precision": self.study.model.number_format,
            **({"engine": 2} if _OWN_VERSION.search(config) else {}),
        }

    def measured(self, name: str) -> Checkpoint:
        """The checkpoint that a user names for more work. Its weights must be those that were measured."""
        check_has_files(self.study)
        checkpoint = self.study.checkpoints.named(name)
        recompute = f"unlearnscope recompute {shlex.quote(self.results.name)}"
        if checkpoint.given:
            measured = self.results.provenance.fingerprints.get(name)
            if measured and measured != self.fingerprint(checkpoint):
                raise UserError(
                    f"The files of {checkpoint.given} have changed since they were audited. To audit them as "
                    f"they are now, run: {recompute}"
                )
        elif not self._matches_fingerprint(checkpoint):
            raise UserError(
                f"The weights of {name} in this home are damaged. To train them again, run: {recompute}"
            )
        return checkpoint

    def _matches_fingerprint(self, checkpoint: Checkpoint) -> bool:
        source, home = self.source(checkpoint), self.store.home
        return fingerprints.weights_match(source, home, self.fingerprint(checkpoint))

    def _find(self, name: str) -> tuple[ModelSource, str]:
        if name not in self.given:
            source = find_model(name, tokenizer_from=tokenizer_lenders(self.study, name))
            self.given[name] = source, fingerprints.remembered_fingerprint(source, self.store.home)
        return self.given[name]

    # Models in memory.

    def model(self, checkpoint: Checkpoint) -> "LanguageModel":
        """To read from. It stays loaded until another is asked for."""
        if checkpoint not in self._loaded:
            model = self.fresh(checkpoint)
            self._loaded[checkpoint] = model
        self._read_by_stage.add(checkpoint)
        return self._loaded[checkpoint].prompted(self.results.prompt)

    def fresh(self, checkpoint: Checkpoint, master_weights: bool = False) -> "LanguageModel":
        """A copy that may be changed."""
        from unlearnscope.lm.load.loading import load

        self.unload()
        self._require_untouched()  # a stage may load one checkpoint twice
        try:
            self._states_at_load[checkpoint] = fingerprints.file_states(self.source(checkpoint))
        except OSError:
            raise _changed(checkpoint) from None
        self._read_by_stage.add(checkpoint)
        if not self._matches_fingerprint(checkpoint):
            raise _changed(checkpoint)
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
        with suppress(OSError):  # glibc keeps freed activations, where large weights do not fit
            ctypes.CDLL("libc.so.6").malloc_trim(0)

    @contextmanager
    def watching_files(self) -> Iterator[None]:
        """Raises if a model's files change while a stage reads them, so that it gives no result."""
        self._read_by_stage = set()
        try:
            yield
        except Exception as error:
            if not isinstance(error, RunStopped):
                self._require_untouched()  # the true cause, if a half-written file was read
            raise
        self._require_untouched()

    def _require_untouched(self) -> None:
        """Loaded weights stay mapped to their files, so a later write can still change them."""
        for checkpoint in self._read_by_stage:
            if not fingerprints.is_untouched(self.source(checkpoint), self._states_at_load[checkpoint]):
                raise _changed(checkpoint)


def tokenizer_lenders(study: Study, model: str) -> list[str]:
    """Where a tokenizer is sought for a model that was saved without one."""
    lenders = study.checkpoints.playing(Part.ORIGINAL, Part.BASE, Part.UNLEARNED)
    return [lender.given for lender in lenders if lender.given and lender.given != model]


def _changed(checkpoint: Checkpoint) -> UserError:
    return UserError(
        f"The files of {checkpoint.name} changed while they were in use, so nothing read from them since was "
        "stored. If a trainer still writes there, wait for it or use a copy. Then run this again."
    )
