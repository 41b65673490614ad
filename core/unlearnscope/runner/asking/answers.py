"""Put one question to a study's checkpoints, in this process."""

import sys

from unlearnscope.errors import UserError
from unlearnscope.findings.explore.live_readings import Answer, Gates
from unlearnscope.records import SPARE_TOKENS
from unlearnscope.runner.asking.models import (
    LoadedModels,
    check_askable,
    download,
    missing_download,
    why_no_weights,
)
from unlearnscope.runner.asking.requests import AskAnswer, passage_of, stored_row
from unlearnscope.stages.finished import OpenedStudy


def answers(study: OpenedStudy, question: str, checkpoint: str | None, gates: Gates) -> list[Answer]:
    """Of the checkpoint, or of each that has weights. One model is in memory at a time."""
    check_askable(study.results)
    every = study.settings.checkpoints
    names = every.names if checkpoint is None else [every.named(checkpoint).name]
    lacking = {name: why for name in names if (why := why_no_weights(study, name))}
    if len(lacking) == len(names):
        raise UserError(lacking[names[0]])
    for why in dict.fromkeys(lacking.values()):
        _announce(why)
    row = stored_row(study.facts, question)
    passage = passage_of(question, None if row is None else study.facts[row])
    slack = study.settings.audit.spare_tokens if passage.target else SPARE_TOKENS
    return [
        _answer(
            study, AskAnswer(study=study.name, checkpoint=name, passage=passage, gates=gates, slack=slack)
        )
        for name in names
        if name not in lacking
    ]


def _answer(study: OpenedStudy, request: AskAnswer) -> Answer:
    from unlearnscope.runner.asking import engine  # after the refusals, which need not wait for torch

    if missing := missing_download(study.results, request.checkpoint):
        _announce(f"Downloading {missing} from huggingface.co.")
        download(study.results, request.checkpoint)
    return engine.answer(LoadedModels().get(study.results, request.checkpoint), request)


def _announce(sentence: str) -> None:
    """It may quote names from another's bundle."""
    print("".join(filter(str.isprintable, sentence)), file=sys.stderr)
