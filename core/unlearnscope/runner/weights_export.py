"""Write one of a study's checkpoints as a folder that plain transformers loads."""

import shutil
import tempfile
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.load.saving import save_model
from unlearnscope.runner.destinations import check_destinations
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy


def export_weights(results: StudyResults, checkpoint: str | None, folder: Path) -> list[Path]:
    """In float32, with any adapter merged."""
    if checkpoint is None:
        raise UserError(f"Say which --checkpoint to export: {', '.join(results.study.checkpoints.names)}.")
    results.study.checkpoints.named(checkpoint)
    check_destinations(results.store, [folder])
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in the way. Name a new or an empty folder.")
    run = RunningStudy(results)
    source = run.source(run.measured(checkpoint))
    exact = {"prompt": "plain", "device": "cpu", "precision": "float32"}
    model = load(source, results.study.model.model_copy(update=exact))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        save_model(model.network, model.prompter.tokenizer, saved := Path(temporary, "model"))
        if folder.exists():
            shutil.copymode(folder, saved)
        saved.replace(folder)
    return sorted(folder.iterdir())
