"""Write the weights that held, with their record. The folder appears whole or not at all."""

import datetime
import shutil
from collections.abc import Sequence
from pathlib import Path

from unlearnscope.findings.removal_record import RemovalRecord, Request, page
from unlearnscope.lm.source import ModelSource, weights_hash
from unlearnscope.runner.forgetting.audited import Attempt
from unlearnscope.runner.forgetting.earlier import RECORD, EarlierRequests
from unlearnscope.runner.running import save_run
from unlearnscope.runner.weights_export import saved_weights
from unlearnscope.study.checkpoints import Part
from unlearnscope.study.removal import Removal
from unlearnscope.unlearn.methods import resolve

_GENERATION_SETTINGS = "generation_config.json"


def deliver(
    attempts: Sequence[Attempt], earlier: EarlierRequests, removal: Removal, saved: float | None
) -> None:
    """The last attempt. `saved` is when a study of its name was last stored."""
    entry, result, effects = attempts[-1].entry, attempts[-1].audited, attempts[-1].effects
    assert result and effects
    run, method = result.run, resolve(entry)
    checkpoints = run.study.checkpoints
    with saved_weights(run, checkpoints.named(entry.label), Path(removal.output)) as folder:
        # Loading drops the user's settings for sampling, which the model that they go on with must keep.
        if (given := run.source(checkpoints.named(Part.ORIGINAL)).folder / _GENERATION_SETTINGS).exists():
            shutil.copyfile(given, folder / _GENERATION_SETTINGS)
        record = RemovalRecord.of(
            result.findings.of(Part.ORIGINAL),
            result.findings.of(entry.label),
            Request.of(run.results.facts, run.results.provenance.strangers is not None, removal.reveal),
            date=datetime.date.today().isoformat(),
            version=run.results.provenance.versions["unlearnscope"],
            weights_before=earlier.weights,
            weights_after=weights_hash(ModelSource(folder)),
            earlier_weights=earlier.delivered,
            earlier_checked=len(earlier.studies),
            method=entry.label,
            from_base=method.from_base,
            attempts=len(attempts),
            side_effects=effects,
        )
        (folder / f"{RECORD}.txt").write_text(page(record), encoding="utf-8")
        (folder / f"{RECORD}.json").write_text(record.model_dump_json(indent=2), encoding="utf-8")
        run.results.amend(delivered=[record.weights_after, *earlier.delivered])
        save_run(run, saved)
