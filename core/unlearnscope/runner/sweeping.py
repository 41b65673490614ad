"""Running many checkpoints: refuse early what cannot be compared, and go on past one that fails."""

import traceback

from unlearnscope.errors import RunStopped, UserError, reason
from unlearnscope.lm.folders import CONFIG, read_json
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.study.checkpoints import Checkpoint

_SHAPE = {
    "family": ("model_type",),
    "layers": ("num_hidden_layers", "n_layer"),
    "heads": ("num_attention_heads", "n_head"),
    "width": ("hidden_size", "n_embd"),
}


def check_shapes(run: RunningStudy) -> None:
    def shape(checkpoint: Checkpoint) -> str:
        config = read_json(run.source(checkpoint).folder / CONFIG)
        config |= config.get("text_config") or {}
        return ", ".join(
            f"{part} {next(filter(None, map(config.get, keys)), '?')}" for part, keys in _SHAPE.items()
        )

    audited = run.study.checkpoints.audited
    for other in audited[1:]:
        if shape(other) != shape(first := audited[0]):
            raise UserError(
                f"The checkpoints {first.name} ({shape(first)}) and {other.name} ({shape(other)}) differ in "
                "shape, so they cannot share controls. Audit them in two studies."
            )


def leave_out(run: RunningStudy, checkpoint: Checkpoint | None, error: Exception) -> None:
    """Go on without a checkpoint of a sweep. Any other error, and that of the last one left, is raised."""
    failed = run.results.provenance.failed
    if checkpoint and checkpoint.name in failed:
        return
    is_last = all(other.is_control or other == checkpoint for other in run.study.checkpoints)
    # By what was asked for: of a sweep that has shrunk to one, `sweep` lists none.
    swept = run.results.record.asked.sweep
    if isinstance(error, RunStopped) or not checkpoint or checkpoint.name not in swept or is_last:
        raise error
    if not isinstance(error, UserError):
        traceback.print_exception(error)
    run.results.amend(failed={**failed, checkpoint.name: reason(error)})
    run.unload()
