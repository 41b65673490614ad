"""A finished study, as pages, exports and the command line all read it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from unlearnscope.audit.classifiers.validation import Predictions
from unlearnscope.audit.variant import Variant
from unlearnscope.findings.results import Findings
from unlearnscope.stages.kinds import audit
from unlearnscope.stages.kinds.unassigned import PredictionStage
from unlearnscope.stages.registry import stage_versions
from unlearnscope.stages.stored_study import StoredStudy, place_of
from unlearnscope.store import FINDINGS_PLACE, Place, Store, migration
from unlearnscope.study.checkpoints import Checkpoint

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
        predictions = [
            {"checkpoint": place.checkpoint, "stage": key, **self.stage_summary(*place)}
            for place, key in self.record.stages.items()
            if place.kind == PredictionStage.name
        ]
        return {
            "study": self.name,
            **provenance.as_json(),
            **findings,
            **({"predictions": predictions} if predictions else {}),
            "notes": list(filter(None, notes)),
            "outdated": self.outdated,
            "private": self.is_private,
        }

    def predictions(self, checkpoint: Checkpoint | None, variant: Variant) -> Predictions | None:
        """Stored if they are, and else fitted now. None for an MLP that no job has trained yet."""
        if variant.classifier == "mlp":  # a table reads them by the dozen
            self._read_ahead(place_of(checkpoint, audit.AuditStage.name))
        for permutations in (variant.permutations, self.study.audit.permutations, 0):
            if fit := audit.fitted(self, checkpoint, replace(variant, permutations=permutations)):
                return fit.predictions
        if variant.classifier == "mlp":
            return None
        return Predictions.fit(audit.feature_set(self, checkpoint, variant), self.assignment, variant.split)

    def _read_ahead(self, like: Place) -> None:
        """Every stage of that checkpoint and kind."""
        keys = (key for place, key in self.record.stages.items() if (place.checkpoint, place.kind) == like)
        if unread := set(keys) - self._stages.keys():
            self.fetch(unread)
