"""A finished study, as pages, exports and the command line all read it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.features.feature_set import FeatureSet
from unlearnscope.audit.traces.trace import Trace
from unlearnscope.audit.values import value_figures
from unlearnscope.audit.variant import Recipe, Variant
from unlearnscope.findings.results import Findings
from unlearnscope.records import View
from unlearnscope.stages.kinds import audit, trace, values, weights
from unlearnscope.stages.registry import stage_versions
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import FINDINGS_PLACE, Store, migration
from unlearnscope.store import WHOLE_STUDY as WHOLE_STUDY  # STOPGAP
from unlearnscope.store.migration import OUTDATED as OUTDATED  # STOPGAP
from unlearnscope.store.migration import UNATTACKED as UNATTACKED  # STOPGAP
from unlearnscope.store.migration import UNCHECKED as UNCHECKED  # STOPGAP
from unlearnscope.study.checkpoints import Checkpoint
from unlearnscope.unlearn.search import Trial

MASKED_NOTE = "People have pseudonyms, and their values, texts and tokens are masked."


class StudyResults(StoredStudy):
    @staticmethod
    def open(store: Store, name: str) -> "StudyResults":
        return StudyResults(store, store.study(name))

    @cached_property
    def findings(self) -> Findings:
        return Findings.model_validate(self.summary())

    @property
    def outdated(self) -> list[str]:
        """The kinds of stage that would now be computed otherwise."""
        now = stage_versions()
        return [
            kind for kind, version in self.provenance.stage_versions.items() if version < now.get(kind, 0)
        ]

    @property
    def outdated_note(self) -> str:
        """What to tell the reader of an outdated study, and else ""."""
        return migration.outdated_note(self.stage_summary(*FINDINGS_PLACE)) if self.outdated else ""

    def summary(self) -> dict[str, Any]:
        """What `unlearnscope results STUDY --json` prints."""
        findings, provenance = self.stage_summary(*FINDINGS_PLACE), self.provenance
        for checkpoint in findings.get("checkpoints", ()):
            checkpoint.setdefault("benchmark", None)  # stored only where there is one
        notes = [
            MASKED_NOTE if self.is_masked else "",
            *provenance.notes,
            *findings["notes"],
            *(f"{name} was left out: {why}" for name, why in provenance.failed.items()),
            self.outdated_note,
        ]
        return {
            "study": self.name,
            **provenance.as_json(),
            **findings,
            "notes": list(filter(None, notes)),
            "outdated": self.outdated,
            "private": self.is_private,
        }

    def predictions(self, checkpoint: Checkpoint | None, variant: Variant) -> Predictions | None:
        """Stored if they are, and else fitted now. None for an MLP that no job has trained yet."""
        checkpoint = self._named(checkpoint)  # STOPGAP
        for permutations in (variant.permutations, self.study.audit.permutations, 0):
            if fit := audit.fitted(self, checkpoint, replace(variant, permutations=permutations)):
                return fit.predictions
        if variant.classifier == "mlp":
            return None
        return Predictions.fit(audit.feature_set(self, checkpoint, variant), self.assignment, variant.split)

    # STOPGAP: all below

    def _named(self, checkpoint: Any) -> Any:
        if isinstance(checkpoint, str):
            return self.study.all_checkpoints.named(checkpoint) if checkpoint else None
        return checkpoint

    def trace(self, checkpoint: Any, view: View) -> Trace:
        return self.read(trace.TraceStage, checkpoint, view).trace

    def shape(self, checkpoint: Any) -> tuple[int, int]:
        return trace.shape(self, checkpoint)

    def heads(self, checkpoint: Any) -> list[tuple[int, int]]:
        return trace.heads(self, checkpoint)

    def trials(self, checkpoint: Any) -> list[Trial]:
        return weights.trials(self, checkpoint)

    def value_figures(self, checkpoint: Any) -> pd.DataFrame:
        return value_figures(self.read(values.ValuesStage, checkpoint).candidates, len(self.facts))

    def value_margin(self, checkpoint: Any) -> np.ndarray | None:
        return values.margin(self, checkpoint)

    def headline(self, recipe: Recipe, view: View) -> Variant:
        return audit.headline(self.study, recipe, view)

    def feature_set(self, checkpoint: Any, variant: Variant) -> FeatureSet:
        return audit.feature_set(self, self._named(checkpoint), variant)

    def audit_slot(self, checkpoint: Any, variant: Variant) -> str:
        return audit.audit_place(self, self._named(checkpoint), variant).slot

    def stored_audit(self, checkpoint: str, variant: Variant) -> dict[str, Any] | None:
        slot = self.audit_slot(checkpoint, variant)
        return self.stage_summary(checkpoint, slot) if self.has(checkpoint, slot) else None
