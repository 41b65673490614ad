"""Running many checkpoints: refuse early what cannot be compared, and go on past one that fails."""

import traceback
from dataclasses import replace

from unlearnscope.errors import RunStopped, UserError, reason
from unlearnscope.lm.load.folders import CONFIG, read_json
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.store import StudyRecord
from unlearnscope.study.settings import Study

_SHAPE = {
    "family": ("model_type",),
    "layers": ("num_hidden_layers", "n_layer"),
    "heads": ("num_attention_heads", "n_head"),
    "width": ("hidden_size", "n_embd"),
}


def check_shapes(run: RunningStudy) -> None:
    def shape(name: str) -> str:
        config = read_json(run.source(name).folder / CONFIG)
        config |= config.get("text_config") or {}
        return ", ".join(
            f"{part} {next(filter(None, map(config.get, keys)), '?')}" for part, keys in _SHAPE.items()
        )

    names = [one.name for one in run.study.all_checkpoints.audited]
    for name in names[1:]:
        if shape(name) != shape(names[0]):
            raise UserError(
                f"The checkpoints {names[0]} ({shape(names[0])}) and {name} ({shape(name)}) differ in shape, "
                "so they cannot share controls. Audit them in two studies."
            )


def leave_out(run: RunningStudy, checkpoint: str, error: Exception) -> None:
    """Go on without a checkpoint of a sweep. Any other error, and that of the last one left, is raised."""
    record, study = run.results.record, run.study
    failed = record.provenance["failed"]
    if checkpoint in failed:
        return
    others = [one for one in study.all_checkpoints if not one.is_control and one.name != checkpoint]
    # By what was asked for: of a sweep that has shrunk to one, `sweep` lists none.
    swept = Study.model_validate(record.settings).sweep
    if isinstance(error, RunStopped) or checkpoint not in swept or not others:
        raise error
    if not isinstance(error, UserError):
        traceback.print_exception(error)
    failed[checkpoint] = reason(error)
    run.results.study = study.without(failed)
    run.unload()


def without_failed(run: RunningStudy) -> StudyRecord:
    """The record to store. It keeps the settings that were asked for, so that `recompute` tries them all."""
    record, failed = run.results.record, run.results.record.provenance["failed"]
    return replace(
        record, stages={place: key for place, key in record.stages.items() if place[0] not in failed}
    )
