"""Put one question to a study's checkpoints, in this process."""

from collections.abc import Callable, Iterator

from unlearnscope.errors import UserError
from unlearnscope.findings.explore.live_readings import Answer, Gates
from unlearnscope.records import SPARE_TOKENS
from unlearnscope.runner.asking.models import LoadedModels, check_askable, given_source, missing_download
from unlearnscope.runner.asking.requests import AskAnswer, passage_of, stored_row
from unlearnscope.stages.finished import OpenedStudy


def answers(
    study: OpenedStudy, question: str, checkpoint: str | None, gates: Gates, announce: Callable[[str], None]
) -> Iterator[Answer]:
    """Of the checkpoint, or of each that has weights. One model is in memory at a time."""
    check_askable(study.results)
    every = study.settings.checkpoints
    names = list(filter(study.has_weights, every.names)) if checkpoint is None else [checkpoint]
    row = stored_row(study.facts, question)
    fact = None if row is None else study.facts[row]
    slack = study.settings.audit.spare_tokens if fact and fact.answer else SPARE_TOKENS
    for name in names:
        if not study.has_weights(every.named(name).name):
            raise UserError(no_weights([name]))
        if missing := missing_download(study.settings, name):
            announce(f"Downloading {missing} from the Hugging Face hub.")
            given_source(study.settings, name, offline=False)
        model = LoadedModels().get(study.results, name)
        from unlearnscope.runner.asking import engine  # after the refusals, which need not wait for torch

        passage = passage_of(question, fact)
        yield engine.answer(
            model, AskAnswer(study=study.name, checkpoint=name, passage=passage, gates=gates, slack=slack)
        )
        del model
    if checkpoint is None and (lacking := [name for name in every.names if name not in names]):
        announce(no_weights(lacking))


def no_weights(names: list[str]) -> str:
    return (
        f"The weights of {', '.join(names)} are not in this home, as the study came without them. "
        "Run the study here to ask them."
    )
