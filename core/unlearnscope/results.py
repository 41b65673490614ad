"""A stored study, as pages, exports and the command line all read it. It loads no model."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.best import best
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.features.malto import malto
from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.values import value_figures
from unlearnscope.audit.variant import Recipe, Variant
from unlearnscope.errors import UserError
from unlearnscope.facts import ROLES, Fact
from unlearnscope.records import Prompt, View
from unlearnscope.store import WHOLE_STUDY, Store, StudyRecord
from unlearnscope.study.settings import Study
from unlearnscope.unlearn.search import Candidate, Trial

UNCHECKED = (
    "An older version computed this study, and did not check that the audit could have seen the facts. "
    "Run it again before you rely on a no-trace."
)


class StudyResults:
    """Stages are found by checkpoint and slot. The slots are listed in docs/architecture.md."""

    def __init__(self, store: Store, record: StudyRecord) -> None:
        self.store, self.record = store, record
        self.name = record.name
        self.study = Study.model_validate(record.settings)
        self._traces: dict[str, Trace] = {}
        self._summaries: dict[str, dict[str, Any]] = {}

    @staticmethod
    def open(store: Store, name: str) -> "StudyResults":
        return StudyResults(store, store.study(name))

    def enter(self, checkpoint: str, slot: str, key: str) -> None:
        """Give a stored stage its place in the record."""
        self.record.stages[checkpoint, slot] = key
        self._summaries.pop(key, None)  # weights that a bundle lacked are trained again under their old key

    def has(self, checkpoint: str, slot: str) -> bool:
        return (checkpoint, slot) in self.record.stages

    def key(self, checkpoint: str, slot: str) -> str:
        if not self.has(checkpoint, slot):
            raise UserError(f"The study {self.name} holds no {slot} for {checkpoint or 'itself'}.")
        return self.record.stages[checkpoint, slot]

    def stage_summary(self, checkpoint: str, slot: str) -> dict[str, Any]:
        key = self.key(checkpoint, slot)
        if key not in self._summaries:  # opening the database costs more than reading them all
            self._summaries |= self.store.summaries({*self.record.stages.values()} - {*self._summaries})
        return deepcopy(self._summaries.get(key, {}))

    def table(self, checkpoint: str, slot: str, name: str) -> pd.DataFrame:
        return self.store.table(self.key(checkpoint, slot), name)

    def summary(self) -> dict[str, Any]:
        """What `unlearnscope results STUDY --json` prints."""
        findings = self.stage_summary(WHOLE_STUDY, "findings")
        provenance = self.record.provenance
        notes = [*provenance["notes"], *findings.get("notes", ())]
        for checkpoint in findings.get("checkpoints", ()):
            checkpoint.setdefault("checks", None)
        if "prompt" not in findings:
            notes.append(UNCHECKED)
        return {"study": self.name, "prompt": None, **provenance, **findings, "notes": notes}

    @property
    def prompt(self) -> Prompt:
        """The one in which every checkpoint is asked."""
        settled = self.record.provenance.get("prompt")
        return Prompt(**settled["format"]) if settled else self.study.model.stated_prompt()

    @cached_property
    def facts(self) -> tuple[Fact, ...]:
        rows: Sequence[Any] = self.table(WHOLE_STUDY, "facts", "facts").to_dict("records")
        more = self.stage_summary(WHOLE_STUDY, "facts")
        aliases, running_text = more.get("aliases", {}), set(more.get("running_text", ()))
        return tuple(
            Fact(
                **{**row, "wrong_answers": tuple(row["wrong_answers"])},
                aliases=tuple(aliases.get(str(place), ())),
                asked=place not in running_text,
            )
            for place, row in enumerate(rows)
        )

    @cached_property
    def assignment(self) -> RoleAssignment:
        return RoleAssignment.of(self.facts, self.study.audit.folds, self.study.seed)

    @cached_property
    def has_answers(self) -> bool:
        return all(fact.answer for fact in self.facts)

    @property
    def views(self) -> tuple[View, ...]:
        return self.study.audit.views if self.has_answers else ("question",)

    def trace(self, checkpoint: str, view: View) -> Trace:
        key = self.key(checkpoint, f"trace/{view}")
        if key not in self._traces:
            self._traces[key] = Trace(**self.store.arrays(key))
        return self._traces[key]

    def shape(self, checkpoint: str) -> tuple[int, int]:
        """Layers, and heads in each."""
        _, layers, heads = self.trace(checkpoint, self.views[0]).gate_gradient.shape
        return layers, heads

    def trials(self, checkpoint: str) -> list[Trial]:
        """The tuning search's trials, in order; none if the checkpoint was not tuned."""
        slots = takewhile(partial(self.has, checkpoint), (f"trial/{number}" for number in count()))
        return [
            Trial(Candidate(one["learning_rate"], one["settings"]), one["forgotten"], one["retained"])
            for one in map(partial(self.stage_summary, checkpoint), slots)
        ]

    def value_figures(self, checkpoint: str) -> pd.DataFrame:
        return value_figures(self.table(checkpoint, "values", "candidates"), len(self.facts))

    def value_margin(self, checkpoint: str) -> np.ndarray | None:
        """None unless every fact could be set against wrong values: a gap would betray its role."""
        if not self.has(checkpoint, "values"):
            return None
        margin = self.value_figures(checkpoint).margin.to_numpy()
        return None if np.isnan(margin).any() else margin

    def headline(self, recipe: Recipe, view: View) -> Variant:
        """The variant that the study fixed in advance, and that verdicts rest on."""
        settings = self.study.audit
        return Variant(recipe, view, k=settings.k, permutations=settings.permutations)

    def feature_set(self, checkpoint: str, variant: Variant) -> FeatureSet:
        view = variant.view
        pooled = self.assignment.entity_level and variant.split == "identity"
        if variant.recipe == "text":
            from unlearnscope.audit.features.text_alone import text_alone  # scikit-learn is slow to import

            texts = [
                fact.question if view == "question" else f"{fact.question} {fact.answer}"
                for fact in self.facts
            ]
            return text_alone(texts, pooled)
        trace = self.trace(checkpoint, view)
        if variant.recipe == "malto":
            return malto(trace, variant.k, variant.families, variant.layers)
        base = self.trace("base", view) if self.has("base", f"trace/{view}") else None
        return best(trace, base, None if view == "question" else self.value_margin(checkpoint), pooled)

    design = feature_set
    cohort = property(lambda self: self.assignment)

    def audit_slot(self, checkpoint: str, variant: Variant) -> str:
        return variant.slot(*(self.shape(checkpoint) if variant.recipe == "malto" else (0, 0)))

    def stored_audit(self, checkpoint: str, variant: Variant) -> dict[str, Any] | None:
        """The scores of a variant that the run or a later job computed."""
        slot = self.audit_slot(checkpoint, variant)
        return self.stage_summary(checkpoint, slot) if self.has(checkpoint, slot) else None

    def predictions(self, checkpoint: str, variant: Variant) -> Predictions | None:
        """Stored if they are, and else fitted now. None for an MLP that no job has trained yet."""
        for permutations in (variant.permutations, self.study.audit.permutations, 0):
            slot = self.audit_slot(checkpoint, replace(variant, permutations=permutations))
            if self.has(checkpoint, slot):
                logits = self.table(checkpoint, slot, "predictions")[list(ROLES)]
                return Predictions(self.assignment, logits.to_numpy(np.float32).T)
        if variant.classifier == "mlp":
            return None
        return Predictions.fit(self.feature_set(checkpoint, variant), self.assignment, variant.split)
