"""The people whom earlier requests removed from a model. Further unlearning may bring them back."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from unlearnscope.errors import UserError
from unlearnscope.lm.source import weights_hash
from unlearnscope.runner.forgetting.audited import Audited, audited
from unlearnscope.runner.progress import Progress, Report
from unlearnscope.runner.running import with_other_models
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.study.checkpoints import Part

RECORD = "removal-record"  # with .txt and .json, beside the weights


class _Lineage(BaseModel):
    weights_after: str
    earlier_weights: list[str]


def recorded_weights(record: Path) -> list[str]:
    """The hash of what its request delivered, and then of what earlier ones did."""
    if not record.exists():
        return []
    try:
        lineage = _Lineage.model_validate(json.loads(record.read_bytes()))
    except (OSError, ValueError) as error:
        raise UserError(
            f"{record} cannot be read as a record, so earlier requests on this model cannot be checked. "
            "Restore it, or move it away to go on without them."
        ) from error
    return [lineage.weights_after, *lineage.earlier_weights]


@dataclass(frozen=True)
class EarlierRequests:
    weights: str  # the hash of the model that this request is about
    delivered: list[str]  # the hash of what each earlier request delivered
    studies: list[StoredStudy]  # of those among them that this home still holds

    @classmethod
    def of(cls, run: RunningStudy) -> Self:
        """By the weights' hash, so the folder may have moved. Its record tells of those made elsewhere."""
        store, source = run.store, run.source(run.study.checkpoints.named(Part.ORIGINAL))
        records = [record for record in map(store.study, store.studies()) if not record.provenance.masked]
        by_weights = {
            record.provenance.delivered[0]: record for record in records if record.provenance.delivered
        }
        weights = weights_hash(source)
        known = by_weights.get(weights)
        delivered = (
            known.provenance.delivered if known else recorded_weights(source.folder / f"{RECORD}.json")
        )
        studies = [StoredStudy(store, by_weights[each]) for each in delivered if each in by_weights]
        kept = {(fact.question, fact.answer) for fact in run.results.facts if fact.role == "retain"}
        for study in studies:
            if again := sum(f.role == "forget" and (f.question, f.answer) in kept for f in study.facts):
                raise UserError(
                    f"The retain file holds {again} fact(s) that the request {study.name} removed from this "
                    "model, and training on them could bring them back. Delete those rows."
                )
        return cls(weights, delivered, studies)

    def leak(self, attempt: Audited, checkpoint: str, report: Report) -> str | None:
        """Each is audited by itself: people who are long gone would dilute a leak of the others."""
        run = attempt.run
        folder = run.source(run.study.checkpoints.named(checkpoint)).folder
        models = {"base": None, "original": None, "retrained": None, "audited": {checkpoint: str(folder)}}

        def labelled(progress: Progress) -> None:
            report(replace(progress, label=f"{progress.label}, for an earlier request"))

        for earlier in self.studies:
            study = earlier.study.model_copy(
                update={
                    "name": run.study.name,
                    "model": run.study.model.model_copy(update=models),
                    "unlearn": (),
                }
            )
            result = audited(with_other_models(earlier, study), labelled)
            if left := result.leak(checkpoint):
                return f"The people of the earlier request {earlier.name} are back. {left}"
        return None
