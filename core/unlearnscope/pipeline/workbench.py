"""A study's checkpoints: where their weights are, what names them, and the one that is in memory."""

import gc
from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any

from unlearnscope.errors import UserError
from unlearnscope.facts import Fact
from unlearnscope.facts.templates import Wordings
from unlearnscope.lm.source import ModelSource, find_model
from unlearnscope.pipeline.fingerprints import remembered_fingerprint
from unlearnscope.pipeline.inputs import study_wordings
from unlearnscope.results import StudyResults
from unlearnscope.study.settings import CONTROLS
from unlearnscope.unlearn.texts import reworded

if TYPE_CHECKING:
    from unlearnscope.lm.model import LanguageModel


class Workbench:
    def __init__(
        self, results: StudyResults, given: Mapping[str, tuple[ModelSource, str]] | None = None
    ) -> None:
        self.results, self.study, self.store = results, results.study, results.store
        self.given = dict(given or {})  # the models found so far, by name, with their fingerprints
        self._loaded: dict[str, LanguageModel] = {}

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
        return "base" if checkpoint in CONTROLS else "original"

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

    def signature(self, checkpoint: str) -> dict[str, Any]:
        """All that decides what the checkpoint computes."""
        return {
            "weights": self.fingerprint(checkpoint),
            "prompt": self.results.prompt,
            "precision": self.study.model.number_format,
        }

    def model(self, checkpoint: str) -> "LanguageModel":
        """To read from. It stays loaded until another is asked for."""
        if checkpoint not in self._loaded:
            model = self.fresh(checkpoint)
            self._loaded[checkpoint] = model
        return self._loaded[checkpoint].prompted(self.results.prompt)

    def fresh(self, checkpoint: str, master_weights: bool = False) -> "LanguageModel":
        """A copy that may be changed."""
        from unlearnscope.lm.loading import load

        self.unload()
        # The study's prompt may bring a chat template that this checkpoint lacks.
        settings = self.study.model.model_copy(update={"prompt": "plain"})
        model = load(self.source(checkpoint), settings, master_weights=master_weights)
        return model.prompted(self.results.prompt)

    def unload(self) -> None:
        self._loaded.clear()
        gc.collect()  # networks hold reference cycles, and two large ones may not fit

    def _find(self, name: str) -> tuple[ModelSource, str]:
        if name not in self.given:
            models = self.study.model
            others = [other for other in (models.original, models.base, models.audited) if other]
            source = find_model(name, tokenizer_from=[other for other in others if other != name])
            self.given[name] = source, remembered_fingerprint(source, self.store.home)
        return self.given[name]
