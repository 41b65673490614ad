"""Write one of a study's checkpoints as a folder that plain transformers loads."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unlearnscope.errors import UserError
from unlearnscope.stages.results import StudyResults
from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.study.checkpoints import Checkpoint


def export_weights(results: StudyResults, checkpoint: str | None, folder: Path) -> list[Path]:
    """In float32, with any adapter merged."""
    if checkpoint is None:
        raise UserError(f"Say which --checkpoint to export: {', '.join(results.study.checkpoints.names)}.")
    results.study.checkpoints.named(checkpoint)
    check_is_free(folder)
    run = RunningStudy(results)
    with saved_weights(run, run.measured(checkpoint), folder):
        pass
    return sorted(folder.iterdir())


def check_is_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in the way. Name a new or an empty folder.")


@contextmanager
def saved_weights(run: RunningStudy, checkpoint: Checkpoint, folder: Path) -> Iterator[Path]:
    """Gives a temporary folder that holds them. It becomes `folder` if the block succeeds."""
    from unlearnscope.lm.load.loading import load
    from unlearnscope.lm.load.saving import save_model

    check_is_free(folder)
    exact = {"prompt": "plain", "device": "cpu", "precision": "float32"}
    model = load(run.source(checkpoint), run.study.model.model_copy(update=exact))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        save_model(model.network, model.prompter.tokenizer, saved := Path(temporary, "model"))
        yield saved
        if folder.exists():
            shutil.copymode(folder, saved)
        saved.replace(folder)
