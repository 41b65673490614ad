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
from unlearnscope.findings.results import CheckpointFindings, Findings
from unlearnscope.records import View
from unlearnscope.stages import audit, order, trace, trial, values
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import WHOLE_STUDY, Store
from unlearnscope.study.checkpoints import CONTROLS
from unlearnscope.unlearn.search import Trial

UNCHECKED = (
    "An older version computed this study, and did not check that the audit could have seen the facts. "
    "Run it again, with `unlearnscope recompute`, before you rely on a no-trace."
)
UNATTACKED = "This older audit did not try to get the facts out by today's attacks."
OUTDATED = (
    "An older version computed this study, and this one would compute parts of it differently. "
    "`unlearnscope recompute` brings it up to date, and keeps the stages that still hold."
)
MASKED_NOTE = "People have pseudonyms, and their values, texts and tokens are masked."


def _in_todays_terms(checkpoint: dict[str, Any]) -> dict[str, Any]:
    own = checkpoint | {name: None for name in CheckpointFindings.model_fields if name not in checkpoint}
    if own["extraction"] is None and own["verdict"] == "no-trace" and own["name"] not in CONTROLS:
        own["sentence"] = f"{own['sentence']} {UNATTACKED}"
    return own


class StudyResults(StoredStudy):
    @staticmethod
    def open(store: Store, name: str) -> "StudyResults":
        return StudyResults(store, store.study(name))

    @cached_property
    def findings(self) -> Findings:
        return Findings.model_validate(self.summary())

    @property
    def outdated(self) -> list[str]:
        """The kinds of stage that this version computes otherwise than the one that ran the study."""
        ran = self.record.provenance.get("stage_versions", {"findings": 0})
        return [kind for kind, version in ran.items() if version < order.VERSIONS.get(kind, 0)]

    def summary(self) -> dict[str, Any]:
        """What `unlearnscope results STUDY --json` prints. What an older version did not measure is None."""
        findings, provenance = self.stage_summary(WHOLE_STUDY, "findings"), self.record.provenance
        failed = provenance.get("failed", {})
        notes = [*[MASKED_NOTE] * self.is_masked, *provenance["notes"], *findings.get("notes", ())]
        notes += [f"{name} was left out: {why}" for name, why in failed.items()]
        if "checkpoints" in findings:
            findings = {**findings, "checkpoints": list(map(_in_todays_terms, findings["checkpoints"]))}
        if self.outdated:
            notes.append(OUTDATED if "prompt" in findings else UNCHECKED)
        more = {"notes": notes, "failed": failed, "outdated": self.outdated, "private": self.is_private}
        return {"study": self.name, "prompt": None, "sweep": None, **provenance, **findings, **more}

    def trace(self, checkpoint: str, view: View) -> Trace:
        return self.read(trace.TRACE, checkpoint, view).trace

    def shape(self, checkpoint: str) -> tuple[int, int]:
        """Layers, and heads in each."""
        return trace.shape(self, checkpoint)

    def heads(self, checkpoint: str) -> list[tuple[int, int]]:
        return trace.heads(self, checkpoint)

    def trials(self, checkpoint: str) -> list[Trial]:
        return trial.trials(self, checkpoint)

    def value_figures(self, checkpoint: str) -> pd.DataFrame:
        return value_figures(self.read(values.VALUES, checkpoint).candidates, len(self.facts))

    def value_margin(self, checkpoint: str) -> np.ndarray | None:
        return values.margin(self, checkpoint)

    def headline(self, recipe: Recipe, view: View) -> Variant:
        return audit.headline(self.study, recipe, view)

    def feature_set(self, checkpoint: str, variant: Variant) -> FeatureSet:
        return audit.feature_set(self, checkpoint, variant)

    design = feature_set
    cohort = property(lambda self: self.assignment)

    def audit_slot(self, checkpoint: str, variant: Variant) -> str:
        return audit.slot(self, checkpoint, variant)

    def stored_audit(self, checkpoint: str, variant: Variant) -> dict[str, Any] | None:
        """The scores of a variant that the run or a later job computed."""
        slot = self.audit_slot(checkpoint, variant)
        return self.stage_summary(checkpoint, slot) if self.has(checkpoint, slot) else None

    def predictions(self, checkpoint: str, variant: Variant) -> Predictions | None:
        """Stored if they are, and else fitted now. None for an MLP that no job has trained yet."""
        for permutations in (variant.permutations, self.study.audit.permutations, 0):
            if found := audit.fitted(self, checkpoint, replace(variant, permutations=permutations)):
                return found.predictions
        if variant.classifier == "mlp":
            return None
        return Predictions.fit(self.feature_set(checkpoint, variant), self.assignment, variant.split)
